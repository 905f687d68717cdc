"""Session and task state: what the application has set for a conversation, such as its project, branch and goals."""

import orjson

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.schemas.decision import Catalogue
from prebrief.schemas.section import Item, Section
from prebrief.schemas.settings.providers import Point


class State(BuiltIn):
    name = "state"
    priority = 90
    stable = True
    points: tuple[Point, ...] = ("turn", "session_start", "before_tool", "before_skill")

    def include(self, turn: Turn) -> bool:
        return turn.plan.state_version > 0

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        super()._offer(turn, catalogue, is_optional=is_optional and self.include(turn))

    def build(self, turn: Turn) -> Section:
        """A key that begins with an underscore is for providers to read, and is not shown."""
        chooses_persona = {"persona"} if turn.policy.personas else set()
        return Section(
            items=[
                Item(text=f"{one_line(key)}: {indented(in_words(value))}", source=key, reason="the application set it")
                for key, value in turn.state.items()
                if not key.startswith("_") and key not in chooses_persona and value not in ("", [], {})
            ]
        )


def in_words(value: object) -> str:
    if isinstance(value, list) and not any(isinstance(each, list | dict) for each in value):
        return "; ".join(map(in_words, value))
    return value if isinstance(value, str) else orjson.dumps(value).decode()
