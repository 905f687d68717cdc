"""Tell how a text file was saved. Settings and imported files share these rules."""

import codecs
import re
from typing import IO

_CHUNK = 1 << 20
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ACCENTED = "À-ÖØ-öø-ÿ"
# What other code pages look like when they are read as Windows-1252: whole words of accented letters
# (Cyrillic, Greek, CJK), and signs or capitals inside a word (Central European, Turkish, Mac, DOS).
_NOT_WESTERN = re.compile(
    f"\ufffd|[{_ACCENTED}]{{4}}|(?=[\x80-\uffff]*[{_ACCENTED}ƒ])[^\\s\x00-\x7f‘’“”«»…¡¿–—]{{4}}"
    "|[a-z][ƒ†‡ˆ‰‚„¡¢¤¥¦§¨¬¯±³¸¹¼¾¿][a-z]|[a-z]{2}[ŠŒŽŸ]|(?<![A-Za-z])[ŽŸ](?![A-Za-z])"
)


class UnclearEncodingError(ValueError):
    """The bytes are not text, or could be read in several ways."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


def detect_encoding(stream: IO[bytes]) -> str:
    """The codec for a whole seekable stream. Text in UTF-8 may still begin with U+FEFF."""
    head = stream.read(4096)
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), None) or _wide_without_mark(head)
    if marked and marked != "utf-8":
        return marked
    line = first_undecodable_line(stream, "utf-8")
    if line is None:
        return "utf-8"
    stream.seek(0)
    while chunk := stream.read(_CHUNK):
        if chunk.isascii():
            continue
        if marked or _is_partly_utf8(chunk):
            raise UnclearEncodingError("the file is UTF-8, but this line is damaged or in another encoding", line)
        if _NOT_WESTERN.search(chunk.decode("cp1252", "replace")):
            raise UnclearEncodingError(f"the file is not UTF-8, UTF-16 or Windows-1252{_hint(chunk)}", line)
    return "cp1252"


def first_undecodable_line(stream: IO[bytes], encoding: str) -> int | None:
    stream.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        while chunk := stream.read(_CHUNK):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(error.encoding, "replace").count("\n")
    except UnicodeError:
        return line
    return None


def _wide_without_mark(head: bytes) -> str | None:
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) * 8 < len(head) or min(even, odd) * 4 >= max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _is_partly_utf8(chunk: bytes) -> bool:
    """Other encodings form valid UTF-8 only by chance, so a line that is all UTF-8 shows a mixture."""
    text = chunk.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) - broken >= broken:
        return True
    return any(not line.isascii() and "\ufffd" not in line for line in text.split("\n"))


def _hint(chunk: bytes) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(chunk[:65536]).best()
    return f" (it may be {best.encoding})" if best else ""
