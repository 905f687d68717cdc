"""The geometry of the charts, in percent, so that they fill any width with no script and no inline style."""

from collections.abc import Callable, Mapping, Sequence
from math import floor, log10
from typing import NamedTuple

from prebrief.inspector import wording

_LEAST_VISIBLE = 3.5
_BAR_SHARE = 0.72
_STAGES = {"backlog": "Backlog", "decide": "First pass", "inline": "Sections", "join": "Fitting", "model": "Model call"}


class Bar(NamedTuple):
    x: float
    width: float
    heights: list[float]
    """One for each value, the last drawn behind."""
    label: str
    readings: list[str]


class Chart(NamedTuple):
    title: str
    note: str
    series: Sequence[str]
    top: str
    middle: str
    bars: list[Bar]


class Span(NamedTuple):
    name: str
    kind: str
    x: float
    width: float
    seconds: float


def bar_chart(
    title: str,
    note: str,
    series: Sequence[str],
    labels: Sequence[str],
    values: Sequence[Sequence[float] | None],
    reading: Callable[[float], str],
    least_top: float,
) -> Chart:
    top = _round_up(max([least_top, *(max(each) for each in values if each)]))
    slot = 100 / len(values)
    bars = [
        Bar(
            round((place + (1 - _BAR_SHARE) / 2) * slot, 2),
            round(slot * _BAR_SHARE, 2),
            [round(max(_LEAST_VISIBLE * bool(value), 100 * value / top), 2) for value in own],
            label,
            [reading(value) for value in own],
        )
        for place, (label, own) in enumerate(zip(labels, values, strict=True))
        if own
    ]
    return Chart(title, note, series, reading(top), reading(top / 2), bars)


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** floor(log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value * (1 - 1e-9))


def waterfall(timeline: Mapping[str, tuple[float, float]]) -> tuple[list[Span], str]:
    """The stages of a turn, and the time that they took together."""
    first = min((began for began, _ in timeline.values()), default=0.0)
    whole = max((ended for _, ended in timeline.values()), default=0.0) - first
    spans = []
    for name, (began, ended) in sorted(timeline.items(), key=lambda stage: (stage[0] != "backlog", stage[1][0])):
        seconds = max(0.0, ended - began)
        width = max(_LEAST_VISIBLE, 100 * seconds / whole) if whole > 0 else _LEAST_VISIBLE
        x = min(100 - width, 100 * (began - first) / whole) if whole > 0 else 0.0
        kind = name if name in ("backlog", "join", "model") else "branch"
        spans.append(Span(_STAGES.get(name, name), kind, round(x, 2), round(width, 2), seconds))
    return spans, wording.duration(max(0.0, whole))
