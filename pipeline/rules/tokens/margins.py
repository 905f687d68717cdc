"""How far a model's own count can lie above ours. Most vendors do not publish their tokenizer."""

import re
from typing import NamedTuple

_SCALE = 10_000


class Margin(NamedTuple):
    factor: float = 1.0
    tokens: int = 0
    tool_tokens: int = 0
    """The vendor's hidden instructions, sent whenever a request has tools."""
    tools_as_json: bool = False
    """The model reads tool definitions as JSON, not in OpenAI's short form."""
    assistant_tokens: int = 0
    """Further framing on each assistant message. It is part of that message's count."""

    def added_to(self, count: int, *, has_tools: bool) -> int:
        return -(-count * self._scaled_factor // _SCALE) + self._constant(has_tools)

    def taken_from(self, budget: int, *, has_tools: bool) -> int:
        """The largest count for which `added_to` stays within the budget."""
        return (budget - self._constant(has_tools)) * _SCALE // self._scaled_factor

    @property
    def _scaled_factor(self) -> int:
        # Whole numbers keep the two directions exact inverses.
        return round(self.factor * _SCALE)

    def _constant(self, has_tools: bool) -> int:
        return self.tokens + (self.tool_tokens if has_tools else 0)


NO_MARGIN = Margin()

# The first match wins. Gateways put their own names around a model's, so these search anywhere in it.
_FAMILIES = [
    (
        r"claude-(?:instant|v?[23](?!\d)|4(?:[-.][0-6])?-[a-z]|[a-z]+-4(?:[-.][0-6](?!\d)|[-@]\d{8}|$))",
        Margin(1.15, 35, 550, tools_as_json=True),
    ),
    (r"claude", Margin(1.45, 35, 700, tools_as_json=True)),
    (r"\bo1-(?:mini|preview)", Margin(1.0, 16)),
    # Recordings fit a channel header of two tokens on each earlier reply.
    (r"gpt-(?:[5-9]|oss)", Margin(assistant_tokens=2)),
    (r"gpt-(?:3\.?5|4(?![o.]))", Margin(1.1, 8)),
    (r"gemini|gemma|llama|mistral|mixtral|qwen|deepseek", Margin(1.25, 35, 150, tools_as_json=True)),
]


def margin_for(model: str | None, factor: float | None = None, tokens: int | None = None) -> Margin:
    """The margin of the model's family, with any values that the user set in its place."""
    name = (model or "").lower()
    family = next((margin for pattern, margin in _FAMILIES if re.search(pattern, name)), NO_MARGIN)
    return family._replace(
        factor=family.factor if factor is None else factor, tokens=family.tokens if tokens is None else tokens
    )
