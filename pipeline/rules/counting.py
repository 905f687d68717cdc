"""What a request costs. Messages and tools are in OpenAI's chat form."""

from collections.abc import Sequence
from typing import Protocol

from prebrief.schemas.base import Json


class Counter(Protocol):
    @property
    def name(self) -> str: ...

    def text(self, text: str) -> int:
        """Tokens of bare text, with no margin."""

    def message(self, message: Json) -> int:
        """Tokens of one message with its framing, tool calls and opaque parts, with no margin."""

    def tools(self, tools: Sequence[Json]) -> int:
        """Tokens of the tool definitions, with no margin."""

    def request(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> int:
        """Tokens of a whole request, with its framing and the model's margin."""

    def room(self, budget: int, tools: Sequence[Json] = ()) -> int:
        """The largest sum of `message` counts for which `request` stays within the budget; may be negative."""
