"""Read times as files spell them. The order of day and month is decided once for a whole file."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

from dateutil import parser

from prebrief.importers.document import Document, quoted

NUMERIC_DATE = r"\d{1,4}(?:\u200f?[./-] ?|年|년 ?)\d{1,2}(?:\u200f?[./-] ?|月|월 ?)\d{1,4}[.日일]?"
# Phones with a 12-hour clock name the part of the day in their own language.
_MORNING = (
    r"a\.?\s?m\.?|vorm\.|fm|ap\.|上午|凌晨|清晨|早上|午前|오전|ص|π\.?μ\.?|öö|sa|dop\.|in the morning|morgens"
    r"|da manhã|da madrugada|de la mañana|de la madrugada|du matin|midnight|meia-noite"
)
_AFTERNOON = (
    r"p\.?\s?m\.?|nachm\.|em|ip\.|下午|傍晚|午後|오후|م|μ\.?μ\.?|ös|ch|odp\.|in the afternoon|in the evening|abends"
    r"|da tarde|de la tarde|du soir"
)
_NOON = "中午|noon|mittags|meio-dia|del mediodía"
_NIGHT = "晚上|半夜|at night|nachts|da noite|de la noche"
_HALF = f"{_MORNING}|{_AFTERNOON}|{_NOON}|{_NIGHT}"
CLOCK = rf"(?:(?:{_HALF})\s?)?\d{{1,2}}(?:[:.]|\s?h\s?)\d\d(?:[:.]\d\d)?(?:[\s?]?(?:{_HALF}))?"

_ZONE = r"(?:z|utc|gmt)?(?: ?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_NUMERIC = re.compile(
    rf"(?:[^\W\d]{{2,9}}\.?,? )?(?P<date>{NUMERIC_DATE})(?:(?:[,،]? (?:at |- )?|t|,)(?P<before>{_HALF})? ?"
    r"(?P<hour>\d\d?)(?:(?:[:.]| ?h ?)(?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?P<fraction>[.,]\d+)?)?|(?= ?[ap]))"
    rf" ?(?P<after>{_HALF})? ?(?P<zone>{_ZONE}))?"
)
_NUMBER = re.compile(r"\d+(\.\d+)?|\d{5,},\d+")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:|$)")
_INVISIBLE = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\ufeff")) | {0x2212: "-", 0x2013: "-"}
# Only abbreviations that mean one thing. CST, IST and BST each name several zones.
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def from_epoch(number: float) -> datetime:
    """Seconds, milliseconds, microseconds or nanoseconds: from 1973 on, their ranges do not overlap."""
    while 1e11 <= number < 1e20:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _tidy(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).translate(_INVISIBLE).split())


def _day(written: str, order: str) -> date | None:
    parts = dict(zip(order, re.findall(r"\d+", written), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 70 else 1900
    elif 2500 < year < 2650:
        year -= 543  # Thai phones count Buddhist years.
    try:
        return date(year, int(parts["m"]), int(parts["d"])) if year >= 1900 else None
    except ValueError:
        return None


def _is_after_noon(half: str, hour: int) -> bool:
    if re.fullmatch(_NIGHT, half):
        return 6 <= hour < 12
    if re.fullmatch(_NOON, half):
        return hour not in (10, 11)
    return bool(re.fullmatch(_AFTERNOON, half))


def _has_one_order(written: str) -> bool:
    return written[:4].isdigit() or "年" in written or "년" in written


class Times:
    """A result with no zone is local to the file. `survey` gives all its times, and is called at most once."""

    def __init__(self, document: Document, survey: Callable[[], Iterable[Any]], in_order: bool = False) -> None:
        self._document, self._survey, self._in_order = document, survey, in_order
        self._orders = [order] if (order := document.options.date_order or document.understood.date_order) else []
        self._last: tuple[str, date | None] = ("", None)

    def read(self, value: Any, field: str = "at") -> datetime:
        with suppress(ValueError, ArithmeticError, OSError):
            if isinstance(value, str) and _ISO.match(value):
                with suppress(ValueError):
                    return datetime.fromisoformat(value)
            if isinstance(value, str | int | float) and len(text := str(value)) < 100:
                return self._read(_tidy(text))
        raise self._document.error(
            f"field {quoted(field)}: {quoted(value)} is not a whole date and time in a known zone. "
            "Write it as 2024-03-31T14:05:00Z, or as epoch seconds."
        )

    def _read(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            return self._from_number(text.replace(",", "."))
        if found := _NUMERIC.fullmatch(text.lower()):
            return self._from_parts(found)
        if re.search(NUMERIC_DATE, text) and not _ISO.match(text):
            rest, _, zone = text.rpartition(" ")
            if zone in _ZONES and (found := _NUMERIC.fullmatch(rest.lower())):
                return self._from_parts(found).replace(tzinfo=timezone(timedelta(hours=_ZONES[zone])))
            raise ValueError(text)
        if not re.search(r"[A-Za-z]{3}|\dT\d|\d{4}-", text):
            raise ValueError(text)
        return _from_words(text)

    def _from_number(self, text: str) -> datetime:
        number = float(text)
        if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d([0-2]\d[0-5]\d[0-5]\d)?", text):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
        if 30_000 <= number < 80_000:
            self._document.understood.note("Times were read as a spreadsheet's day numbers, counted from 1900.")
            return datetime.fromisoformat("1899-12-30") + timedelta(seconds=round(number * 86400))
        if number < 1e8:
            raise ValueError(text)
        return from_epoch(number)

    def _from_parts(self, found: re.Match[str]) -> datetime:
        if found["date"] != self._last[0]:
            self._last = (found["date"], self._date(found["date"]))
        day, hour, zone = self._last[1], int(found["hour"] or 0), None
        if day is None:
            raise ValueError(found[0])
        if (half := found["before"] or found["after"]) and hour <= 12:
            hour = hour % 12 + (12 if _is_after_noon(half, hour) else 0)
        if found["zone"]:
            offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
            zone = timezone(-offset if found["sign"] == "-" else offset)
        micro = int(found["fraction"][1:7].ljust(6, "0")) if found["fraction"] else 0
        clock = (hour, int(found["minute"] or 0), int(found["second"] or 0), micro)
        return datetime(day.year, day.month, day.day, *clock, tzinfo=zone)

    def _date(self, written: str) -> date | None:
        if _has_one_order(written):
            return _day(written, "ymd")
        if not any(_day(written, order) for order in _WORDS):
            return None
        self._orders = self._orders or self._decide()
        days = {order: _day(written, order) for order in self._orders}
        if len(set(days.values())) > 1:
            choices = " or ".join(f"{day:%d %B %Y}" for day in days.values() if day)
            flags = " or ".join(f"--date-order {order}" for order in days)
            raise self._document.error(
                f"the date {quoted(written)} is ambiguous: it can be {choices}, and the file does not show "
                f"the order of day and month. Give {flags}."
            )
        order = self._orders[0]
        if days[order] is None:
            raise self._document.error(
                f"the date {quoted(written)} cannot be read {_WORDS[order]}, as the others are. "
                "Correct it, or give another --date-order."
            )
        if len(days) == 1:
            self._document.understood.date_order = order
        return days[order]

    def _decide(self) -> list[str]:
        """The orders that the file leaves open."""
        travel = dict.fromkeys(_WORDS, 0)
        goes_back, last, dotted, previous = set(), dict[str, date](), True, ""
        for value in self._survey():
            found = re.search(NUMERIC_DATE, _tidy(str(value)[:100]))
            if not found or found[0] == previous or _has_one_order(previous := found[0]):
                continue
            days = {order: day for order in travel if (day := _day(previous, order))}
            travel = {order: travel[order] for order in days} or travel
            if len(travel) == 1:
                return list(travel)
            for order, day in days.items():
                step = (day - last.get(order, day)).days
                travel[order] += abs(step)
                if step < -1:
                    goes_back.add(order)
            last, dotted = days, dotted and "." in previous
        orders = [order for order in travel if order != "ymd"]
        # Few files put a two-digit year first. It stays open only if any other reading leaps over years.
        if "ymd" in travel and all(travel[order] > 30 * travel["ymd"] > 0 for order in orders):
            orders.append("ymd")
        forwards = [order for order in orders if order not in goes_back]
        if len(orders) > 1 and self._in_order and len(forwards) == 1:
            return self._inferred(forwards[0], "only then are the messages in time order")
        if orders == ["dmy", "mdy"] and last and dotted:
            return self._inferred("dmy", "that is the custom with dots")
        return orders

    def _inferred(self, order: str, reason: str) -> list[str]:
        self._document.understood.note(
            f"Day and month are ambiguous. Dates were read {_WORDS[order]}, since {reason}; --date-order sets it."
        )
        return [order]


def _from_words(text: str) -> datetime:
    # dateutil reads GMT+2 as POSIX does, two hours west, and JavaScript appends the zone's name.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \([^)]*\)$", "", text)
    zones = {name: hours * 3600 for name, hours in _ZONES.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        try:
            # dateutil fills in what is missing; two different defaults show whether it had to.
            first, second = (
                parser.parse(text, default=datetime.fromisoformat(default), tzinfos=zones, dayfirst=text[2:3] == "-")
                for default in ("2000-01-01", "2004-03-03")
            )
        except parser.UnknownTimezoneWarning:
            raise ValueError(text) from None
    if first != second:
        raise ValueError(text)
    return first
