"""The tool definitions that a request offers."""

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.store import events
from prebrief.schemas.context import Tier
from prebrief.schemas.part import Traits
from prebrief.schemas.recall_tool import RECALL
from prebrief.schemas.section import Layer, Section
from prebrief.schemas.settings.providers import Point


class Tools(BuiltIn):
    name = "tools"
    _traits = Traits("tools", "always")
    priority = 95
    tier: Tier = 1
    layer: Layer = "system"
    stable = True
    points: tuple[Point, ...] = ("turn", "session_start", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        """With no "tools" in its data, the request offers all of the policy's."""
        is_spent = turn.policy.recall_rounds and not searches_left(turn)
        return Section(data={"tools": list(turn.policy.tools)} if is_spent else {})


def searches_left(turn: Turn) -> int:
    """In how many more rounds the model may search the past for this request."""
    plan = turn.plan
    if not turn.asked:
        return 0
    if plan.seqs == plan.asked:
        return turn.policy.recall_rounds
    asked = turn.asked[-1]
    with turn.services.database.read() as tx:
        since = events.visible(tx, plan.conversation.pk, asked.seq + 1, plan.as_of, plan.until)
    rounds = [each.tool_calls or () for each in since if each.anchor == asked.anchor]
    used = sum(any(call["function"]["name"] == RECALL for call in calls) for calls in rounds)
    return max(0, turn.policy.recall_rounds - used)
