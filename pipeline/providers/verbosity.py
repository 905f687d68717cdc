"""How long the reply should be."""

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.rules.verbosity.detect import HABIT_MESSAGES, detect
from prebrief.pipeline.store import events
from prebrief.schemas.context import Tier
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Item, Layer, Section


class ReplyLength(BuiltIn):
    name = "verbosity"
    _traits = Traits("verbosity", "usually")
    priority = 10
    tier: Tier = 1
    layer: Layer = "conversation"
    is_bare = True

    def include(self, turn: Turn) -> bool:
        return bool(turn.asked)

    def build(self, turn: Turn) -> Section:
        with turn.services.database.read() as tx:
            habit = events.habit(tx, turn.plan.conversation, turn.user, turn.asked[0].seq, HABIT_MESSAGES)
        choice = detect(turn.text, habit, turn.user_memories[0].verbosity if turn.user_memories else None)
        items = [Item(text=choice.line, source=choice.level, reason=choice.reason)] if choice.line else []
        return Section(items=items, data={"level": choice.level})
