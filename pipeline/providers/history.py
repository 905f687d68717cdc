"""Recent messages: all from the window's start that the turn can see."""

from prebrief.pipeline.memory.history import fitted_history
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.schemas.context import ReceiptRow
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Item, Layer, Section
from prebrief.schemas.settings.providers import Point


class History(BuiltIn):
    name = "history"
    _traits = Traits("history", "always", "history")
    priority = 70
    layer: Layer = "conversation"
    points: tuple[Point, ...] = ("turn", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        window = fitted_history(turn)
        items = [
            Item(text=each.text, source=each.source, group=each.group, reason=each.reason) for each in window.items
        ]
        # The messages come from the store as they should be, and there can be thousands.
        section = Section(items=items, left_out=[ReceiptRow(**row) for row in window.left_out])
        return section.model_copy(update={"messages": window.messages, "data": window.data or {}})
