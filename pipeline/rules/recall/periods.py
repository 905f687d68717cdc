"""The stretch of time that a query names: "on 3 May 2023", "in June", "two weeks ago", "last Friday", "上个月"."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from prebrief.pipeline.rules.recall.asian_dates import in_english
from prebrief.pipeline.rules.recall.english import MONTHS, NUMBERS, WEEKDAYS

DAY = 86_400.0

_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept)"
_FULL_MONTH = f"(?P<month>{'|'.join(MONTHS)})"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_AMOUNTS = NUMBERS | {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "few": 3}
_AMOUNT = rf"(?P<amount>\d{{1,3}}|{'|'.join(_AMOUNTS)})"
_UNIT = "(?P<unit>day|week|month|year)s?"
_UNIT_DAYS = {"day": 1.0, "week": 7.0, "month": 30.4, "year": 365.25}
_SEASONS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}

Parts = dict[str, str]
Span = tuple[datetime, datetime]


class Period(NamedTuple):
    start: float
    end: float


def _calendar(parts: Parts, today: datetime) -> Span:
    name = parts.get("month") or "1"
    month = int(name) if name.isdigit() else _SEASONS.get(name) or [m[:3] for m in MONTHS].index(name[:3]) + 1
    start = today.replace(year=int(parts.get("year") or today.year), month=month, day=int(parts.get("day") or 1))
    # In March, "last March" is a year ago.
    if not parts.get("year") and (start > today or (parts.get("which") and month == today.month)):
        start -= relativedelta(years=1)
    if parts.get("day"):
        return start, start + timedelta(days=1)
    if part := parts.get("part"):
        first = start + timedelta(days=10 * ("early", "mid", "late").index(part))
        return first, first + timedelta(days=11)
    return start, start + relativedelta(months=3 if name in _SEASONS else 1 if parts.get("month") else 12)


def _days(parts: Parts) -> float:
    amount = parts.get("amount") or "1"
    return (int(amount) if amount.isdigit() else _AMOUNTS[amount]) * _UNIT_DAYS[parts["unit"]]


def _ago(parts: Parts, today: datetime) -> Span:
    middle, slack = today - timedelta(days=_days(parts)), timedelta(days=_UNIT_DAYS[parts["unit"]] // 3)
    return middle - slack, middle + slack + timedelta(days=1)


def _within(parts: Parts, today: datetime) -> Span:
    return today - timedelta(days=_days(parts)), today + timedelta(days=1)


def _last(parts: Parts, today: datetime) -> Span:
    """Wide enough for both senses of "last week": the calendar's, and the seven days up to now."""
    into = {"week": today.weekday(), "month": today.day - 1, "year": today.timetuple().tm_yday - 1}[parts["unit"]]
    if parts["which"] == "this":
        return today - timedelta(days=into), today + timedelta(days=1)
    return today - timedelta(days=into + _days(parts)), today - timedelta(days=into // 2)


def _weekday(parts: Parts, today: datetime) -> Span:
    weekend = parts["name"] == "weekend"
    day = WEEKDAYS.index("saturday" if weekend else parts["name"])
    start = today - timedelta(days=(today.weekday() - day - 1) % 7 + 1)
    return start, start + timedelta(days=1 + weekend)


def _yesterday(_parts: Parts, today: datetime) -> Span:
    return today - timedelta(days=1), today


_FORMS: list[tuple[re.Pattern[str], Callable[[Parts, datetime], Span]]] = [
    (re.compile(rf"\b{pattern}\b"), read)
    for pattern, read in [
        (rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)", _calendar),
        (rf"{_DAY} ?(?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar),
        (rf"{_MONTH}\.? {_DAY}(?:,? ?{_YEAR})?", _calendar),
        (rf"(?P<part>early|mid|late)[ -]{_FULL_MONTH}(?:,? {_YEAR})?", _calendar),
        (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
        (rf"(?P<month>{'|'.join(_SEASONS)}),? (?:of )?{_YEAR}", _calendar),
        (
            rf"(?:in|of|during|since|from|between|and|to|this|(?P<which>last)) {_FULL_MONTH}(?! (?:i|be|have)\b)",
            _calendar,
        ),
        (rf"(?:last|this|in the|during the|over the) (?P<month>{'|'.join(_SEASONS)})", _calendar),
        (rf"(?:in|of|during) {_YEAR}", _calendar),
        (rf"{_AMOUNT} {_UNIT} ago", _ago),
        (rf"(?:the last|past) (?:{_AMOUNT} )?{_UNIT}", _within),
        (r"(?P<which>last|this) (?P<unit>week|month|year)", _last),
        (rf"(?:last|past|on) (?P<name>{'|'.join(WEEKDAYS)}|weekend)", _weekday),
        (r"(?:yesterday|last night)", _yesterday),
    ]
]
_ANY_TIME = re.compile(rf"\d|day|week|month|year|night|{'|'.join(_SEASONS)}|{'|'.join(MONTHS)}")


def named_periods(folded: str, now: datetime) -> tuple[list[Period], str]:
    """The periods in folded text, read in the zone of `now`, and the text without the calendar dates."""
    folded, said = (folded, "") if folded.isascii() else in_english(folded, now.year)
    rest = f"{folded} {said}"
    if not _ANY_TIME.search(rest):
        return [], folded
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    periods, undated = [], folded
    for pattern, read in _FORMS:
        for match in pattern.finditer(rest):
            try:
                start, end = read(match.groupdict(), today)
                periods.append(Period(start.timestamp(), end.timestamp()))
            except (ValueError, OverflowError):
                continue  # "31 February" names no time.
            rest = rest.replace(match[0], " ")
            # "Last Friday" may be the very words of the message that is looked for.
            undated = undated.replace(match[0], " ") if read is _calendar else undated
    return periods, undated
