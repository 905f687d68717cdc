"""Recent messages: all from the window's start that the turn can see."""

from prebrief.pipeline.memory.history import recent_messages
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Layer, Section
from prebrief.schemas.settings.providers import Point


class History(BuiltIn):
    name = "history"
    _traits = Traits("history", "always", "history")
    priority = 70
    layer: Layer = "conversation"
    points: tuple[Point, ...] = ("turn", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        # They come from the store as they should be, and there can be thousands.
        return Section().model_copy(update={"messages": recent_messages(turn)})
