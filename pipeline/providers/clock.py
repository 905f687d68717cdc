"""The time in the user's zone, and how long they were away."""

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import EVERY_POINT, BuiltIn
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Item, Layer, Section

# Not strftime's, which follow the process's locale.
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


class Clock(BuiltIn):
    name = "time"
    _traits = Traits(need="always")
    priority = 60
    layer: Layer = "conversation"
    is_bare = True
    points = EVERY_POINT

    def build(self, turn: Turn) -> Section:
        now, first = turn.now, (turn.asked or turn.new)[0]
        text = f"Now: {_DAYS[now.weekday()]} {now:%Y-%m-%d %H:%M} ({turn.zone})."
        if first.seq > 1:
            text += f" Last message: {_ago(first.gap)}."
        return Section(items=[Item(text=text, source="the turn's clock", shortenable=False)])


def _ago(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            count = round(seconds / size)
            return f"{count} {unit}{'' if count == 1 else 's'} ago"
    return "just now"
