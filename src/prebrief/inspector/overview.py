"""The overview: traffic over time, the backlog, and the dead letters."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from math import ceil
from typing import Annotated, Literal, NamedTuple

from fastapi import Form, Response

from prebrief.client.inspection import SAMPLE, Span, Traffic
from prebrief.inspector import wording
from prebrief.inspector.access import Operating, Reading
from prebrief.inspector.charts import Chart, bar_chart
from prebrief.inspector.routing import new_router
from prebrief.schemas.errors import NotFoundError

router = new_router()

Period = Literal["hour", "day", "week", "month", "all"]

_HOUR, _DAY = 3600, 86_400
_PERIODS = {"hour": (120, 30), "day": (_HOUR, 24), "week": (6 * _HOUR, 28), "month": (_DAY, 30)}
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY)
_FEWEST_SLICES, _MOST_SLICES = 12, 36
_MOST_LETTERS, _NEWEST_TURNS, _MOST_RETRIED = 25, 8, 1000


class Slicing(NamedTuple):
    since: float
    step: float
    slices: int


@router.get("/")
def overview(visit: Reading, period: Period | None = None) -> Response:
    inspection = visit.inspection
    now, span = inspection.now(), inspection.clock_span()
    period = period or ("day" if span and span.first < now - _DAY < span.last <= now + _HOUR else "all")
    slicing = _slicing(period, now, span or Span(now, now), visit.zone)
    seen, turns = inspection.traffic(*slicing) if span else None, inspection.newest_turns(_NEWEST_TURNS)
    label = _labeller(slicing, visit.zone)
    return visit.page(
        "overview",
        period=period,
        traffic=seen,
        sample=SAMPLE,
        charts=_charts(seen, slicing, label) if seen else [],
        ends=(label(slicing.since), label(slicing.since + slicing.step * (slicing.slices - 1))),
        status=visit.client.status(),
        letters=(letters := visit.client.dead_letters.list(limit=_MOST_LETTERS)),
        overtaken=inspection.overtaken([each.id for each in letters]),
        turns=turns,
        conversations=[] if turns else inspection.newest_conversations(None, _NEWEST_TURNS),
    )


@router.post("/dead-letters")
def mend(
    visit: Operating,
    action: Annotated[Literal["retry", "drop", "retry all"], Form()],
    letter: Annotated[str, Form()] = "",
) -> Response:
    letters = visit.client.dead_letters
    if action == "retry all":
        ids = [each.id for each in letters.list(limit=_MOST_RETRIED)]
        held = visit.inspection.overtaken(ids)
        count = sum(_done(letters.retry, each) for each in ids if each not in held)
        left = f" {len(held):,} whose conversation has moved on can be retried one by one." * bool(held)
        return visit.redirect("/", done=f"{wording.count(count, 'dead letter')} will be tried again.{left}")
    done = "It will be tried again." if action == "retry" else "It was dropped. Its messages stay in the log."
    was_there = _done(letters.retry if action == "retry" else letters.drop, letter)
    return visit.redirect("/", done=done if was_there else "It had been retried or dropped already.")


def _done(mend: Callable[[str], None], letter: str) -> bool:
    try:
        mend(letter)
    except NotFoundError:
        return False
    return True


def _slicing(period: Period, now: float, span: Span, zone: tzinfo) -> Slicing:
    """Slices begin on round local times."""
    if period == "all":
        length, last = span.last - span.first, span.last
        least = length / (_MOST_SLICES - 2)
        step = next((step for step in _STEPS if step >= least), ceil(least / _DAY) * _DAY)
        slices = max(_FEWEST_SLICES, ceil(length / step) + 1)
    else:
        (step, slices), last = _PERIODS[period], now
    offset = (datetime.fromtimestamp(last, zone).utcoffset() or timedelta()).total_seconds()
    end = ((last + offset) // step + 1) * step - offset
    return Slicing(end - step * slices, step, slices)


def _labeller(slicing: Slicing, zone: tzinfo) -> Callable[[float], str]:
    if slicing.step >= _DAY:
        return lambda at: wording.day(at, zone)
    return lambda at: f"{wording.day(at, zone, year=False)}, {wording.clock(at, zone, seconds=slicing.step < 60)}"


def _charts(seen: Traffic, slicing: Slicing, label: Callable[[float], str]) -> list[Chart]:
    slices, spread = seen.slices, ("median", "95th percentile")
    labels = [label(each.since) for each in slices]
    counts = [(each.turns,) if each.turns else None for each in slices]
    reuse = [None if each.reuse is None else (each.reuse,) for each in slices]
    whence = (
        "Input read from the model's cache"
        if seen.is_reuse_reported
        else "Estimated: opening shared with the turn before"
    )
    every = f"Turns every {wording.span(slicing.step).removeprefix('1 ')}"
    waited, built, tokens = ([getattr(each, name) for each in slices] for name in ("waited", "built", "tokens"))
    return [
        bar_chart("Traffic", every, ("turns",), labels, counts, wording.compact, 2),
        bar_chart("Tokens", "In a request", spread, labels, tokens, wording.compact, 10),
        bar_chart("Backlog", "Wait for a worker", spread, labels, waited, wording.duration, 0.01),
        bar_chart("Latency", "Time to build a context", spread, labels, built, wording.duration, 0.01),
        bar_chart("Cache reuse", whence, ("reused",), labels, reuse, wording.percent, 1),
    ]
