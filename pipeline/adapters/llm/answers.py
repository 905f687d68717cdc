"""Reads each API's answer. Compatible servers leave fields out and bend their types, so little is taken for granted."""

from collections.abc import Sequence
from typing import Any

import orjson

from prebrief.schemas.base import MAX_NAME_LENGTH, Json, digest, storable
from prebrief.schemas.completion import Completion, Usage
from prebrief.schemas.request_formats import THINKING_TYPES

# Servers need these back beside tool calls. On a final reply they would only use up the budget.
_OPAQUE_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")
_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


def from_openai(body: Json, salt: str) -> Completion:
    """`salt` goes into the ids of tool calls that came without a usable one."""
    choice = body["choices"][0]
    message = choice["message"]
    given = message.get("tool_calls") or []
    calls = _calls(
        [(call.get("id"), call["function"]["name"], call["function"].get("arguments")) for call in given], salt
    )
    extra = {field: message[field] for field in _OPAQUE_FIELDS if message.get(field) is not None}
    by_call = {
        ours["id"]: {"extra_content": theirs["extra_content"]}
        for ours, theirs in zip(calls, given, strict=True)
        if theirs.get("extra_content")
    }
    if by_call:
        extra["tool_calls"] = by_call
    usage = body.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    return Completion(
        text=_text(message.get("content")) or message.get("refusal") or "",
        tool_calls=calls or None,
        extra=extra if calls and extra else None,
        model=body.get("model") or "",
        finish_reason=choice.get("finish_reason"),
        usage=Usage(
            input_tokens=_number(usage, "prompt_tokens"),
            output_tokens=_number(usage, "completion_tokens"),
            cache_read_tokens=_number(details, "cached_tokens") or _number(usage, "prompt_cache_hit_tokens"),
            cache_write_tokens=_number(details, "cache_write_tokens"),
        ),
    )


def from_anthropic(body: Json, salt: str) -> Completion:
    blocks = body["content"]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = _calls([(use.get("id"), use["name"], use.get("input")) for use in uses], salt)
    thinking = [block for block in blocks if block["type"] in THINKING_TYPES]
    usage = body.get("usage") or {}
    read, written = _number(usage, "cache_read_input_tokens"), _number(usage, "cache_creation_input_tokens")
    return Completion(
        text=_text(blocks),
        tool_calls=calls or None,
        extra={"thinking_blocks": thinking} if calls and thinking else None,
        model=body.get("model") or "",
        finish_reason=_STOP_REASONS.get(body.get("stop_reason") or "", body.get("stop_reason")),
        usage=Usage(
            input_tokens=_number(usage, "input_tokens") + read + written,
            output_tokens=_number(usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        ),
    )


def _text(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _number(fields: Json, name: str) -> int:
    value = fields.get(name)
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


def _calls(given: Sequence[tuple[Any, Any, Any]], salt: str) -> list[Json]:
    """Calls that an event can hold: each with a name, its own id, and arguments as text."""
    calls: dict[str, Json] = {}
    for number, (wanted, name, arguments) in enumerate(given):
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise ValueError("a tool call has no name")
        call_id = storable(wanted) if isinstance(wanted, str) else ""
        if not 0 < len(call_id) <= MAX_NAME_LENGTH or call_id in calls:
            # Nine letters and digits is the one form that every server takes.
            call_id = digest(salt, number, length=9)
        text = arguments if isinstance(arguments, str) else orjson.dumps(arguments or {}).decode()
        function = {"name": storable(name), "arguments": storable(text) or "{}"}
        calls[call_id] = {"id": call_id, "type": "function", "function": function}
    return list(calls.values())
