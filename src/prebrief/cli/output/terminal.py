"""Make text safe for a terminal, and write output that programs read."""

import re
import sys
from typing import Any

# Control codes, the marks that reverse the direction of text, and lone surrogates.
_ACTS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Whatever a terminal would act on is spelled out."""
    return _ACTS.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object, most: int = 200) -> str:
    words = " ".join(str(text).lstrip()[: most * 4].split())
    return plain(words if len(words) <= most else f"{words[: most - 3]}...")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def emit(*values: Any) -> None:
    """A line of JSON for each pydantic model or piece of plain data, in UTF-8 whatever the locale."""
    import json

    for value in values:
        if hasattr(value, "model_dump_json"):
            line = value.model_dump_json()
        else:
            line = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        if not line.isascii():
            # JSON allows these raw, but they act on terminals, and some readers split lines at them.
            line = _ACTS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
        _write(f"{line}\n")


def verbatim(text: str) -> None:
    """Unaltered for a pipe or a file, and harmless for a terminal."""
    _write(plain(text) if sys.stdout.isatty() else text)


def _write(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
