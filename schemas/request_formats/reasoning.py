"""The reasoning among an assistant message's opaque parts.

Some of it is bound to the request that produced it, and so goes back only within its tool loop, under an unchanged
opening. The rest, such as `reasoning_content` and Gemini's signatures, stays with its message.
"""

from collections.abc import Collection
from typing import Any

from prebrief.schemas.base import Json

THINKING_BLOCKS = ("thinking", "redacted_thinking")
REASONING_ITEMS = ("reasoning",)
INLINE = "inline_reasoning"
"""What a model wrote between think tags."""
ITEM_IDS = "item_ids"
"""The Responses API's ids of a message and its calls, in order. It takes them only beside their reasoning."""


def parts_of(extra: Json | None, types: Collection[str]) -> list[Json]:
    """Applications keep them under names of their own, so they are found by their type."""
    extra = extra or {}
    return _among(extra, types) or [part for key in sorted(extra) for part in _among(extra[key], types)]


def unbound(extra: Json | None) -> Json:
    types = THINKING_BLOCKS + REASONING_ITEMS
    if not extra or _among(extra, types):
        return {}
    return {key: value for key, value in extra.items() if key not in (INLINE, ITEM_IDS) and not _among(value, types)}


def _among(value: Any, types: Collection[str]) -> list[Json]:
    parts = value if isinstance(value, list) else [value]
    return [part for part in parts if isinstance(part, dict) and part.get("type") in types]
