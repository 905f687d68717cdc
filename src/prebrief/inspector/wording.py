"""How numbers, times and long texts are printed. Each function is a filter of the templates."""

import json
import re
import shlex
from datetime import datetime, tzinfo

from markupsafe import Markup

# Not strftime's, which follow the process's locale.
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def number(value: float) -> str:
    return f"{value:,.0f}"


def compact(value: float) -> str:
    for mark, size in (("M", 1e6), ("k", 1e3)):
        if value >= size:
            return f"{value / size:.3g}{mark}" if value < 999.5 * size else f"{value / size:,.0f}{mark}"
    return f"{value:.3g}"


def size(value: int) -> str:
    return count(value, "byte") if value < 1000 else f"{compact(value)}B"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def signed(value: int) -> str:
    return f"{value:+,}".replace("-", "−") if value else "0"


def percent(share: float) -> str:
    return f"{share:.0%}"


def count(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms" if seconds >= 0.01 else f"{round(1000 * seconds, 1):g} ms"
    return f"{seconds:.3g} s" if seconds < 120 else span(seconds)


def span(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return count(round(seconds / size), unit)


def day(at: float | datetime, zone: tzinfo, year: bool = True) -> str:
    local = _local(at, zone)
    return f"{local.day} {_MONTHS[local.month - 1]}" + (f" {local.year}" if year else "")


def clock(at: float | datetime, zone: tzinfo, seconds: bool = False) -> str:
    return _local(at, zone).strftime("%H:%M:%S" if seconds else "%H:%M")


def when(at: float | datetime, zone: tzinfo) -> str:
    return f"{day(at, zone)}, {clock(at, zone)}"


def opening(text: str | None, length: int) -> str:
    line = " ".join((text or "")[: 4 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def _local(at: float | datetime, zone: tzinfo) -> datetime:
    return at.astimezone(zone) if isinstance(at, datetime) else datetime.fromtimestamp(at, zone)


def marked(text: str, words: str) -> Markup:
    """With each of the words marked, in any case."""
    pattern = "|".join(map(re.escape, sorted(words.split(), key=len, reverse=True)))
    pieces = re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
    return Markup().join(Markup("<mark>{}</mark>").format(each) if at % 2 else each for at, each in enumerate(pieces))


def plainly(reason: str) -> str:
    """An earlier release wrote of tiers in its receipts."""
    return re.sub(
        r"^tier \d, and |(?i:tier 1)(?= (?:takes|needs))",
        lambda found: "" if "," in found[0] else "what cannot be left out",
        reason,
    )


def quoted(word: str) -> str:
    """For a command that a reader will paste."""
    return shlex.quote(word)
