"""Recent messages: all from the window's start that the turn can see."""

from prebrief.pipeline.providers.base import BuiltIn, Turn
from prebrief.pipeline.store import events
from prebrief.schemas.provider_settings import Point
from prebrief.schemas.section import Layer, Section


class History(BuiltIn):
    name = "history"
    priority = 70
    layer: Layer = "conversation"
    points: tuple[Point, ...] = ("turn", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        plan = turn.plan
        with turn.services.database.read() as tx:
            messages = events.visible(tx, plan.conversation.pk, plan.start, plan.as_of, plan.until)
        own = {*plan.seqs, *plan.request}
        # They come from the store as they should be, and there can be thousands.
        return Section().model_copy(update={"messages": [each for each in messages if each.seq not in own]})
