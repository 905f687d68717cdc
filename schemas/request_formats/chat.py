"""Chat Completions, as OpenAI and the servers that follow it take it."""

import re

from prebrief.schemas.base import Json
from prebrief.schemas.request_formats import reasoning
from prebrief.schemas.request_formats.canonical import ANY_ID, with_object_arguments, with_usable_ids
from prebrief.schemas.request_formats.families import Family, family_of
from prebrief.schemas.request_formats.openai_caching import cache_options, with_breakpoints

REASONING_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")

# An event's extra must not be able to change who speaks or what was said.
_OWN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call"})
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# Google documents this value for calls that Gemini did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def for_openai(request: Json, model: str | None = None, *, cache: bool = True) -> Json:
    """With no model, nothing is added or left out for a maker, and every content is a string."""
    family, tools = family_of(model), list(request.get("tools") or ())
    messages = with_usable_ids(request.get("messages", []), _MISTRAL_ID if family.maker == "mistral" else ANY_ID)
    messages = [_assistant(each, family, bool(tools)) if each["role"] == "assistant" else each for each in messages]
    options = cache_options(family)
    result = {"messages": with_breakpoints(messages, "text") if options and cache else messages} | options
    return result | ({"tools": tools} if tools else {})


def _assistant(message: Json, family: Family, has_tools: bool) -> Json:
    result = dict(message)
    given = result.pop("extra", None) or {}
    extra = reasoning.unbound(given)
    by_call = extra.get("tool_calls")
    if family.maker in ("gpt", "mistral"):
        # They refuse the fields that another model, which answered earlier, needed back.
        extra, by_call = {key: value for key, value in extra.items() if key not in REASONING_FIELDS}, None
    elif isinstance(thought := given.get(reasoning.INLINE), str):
        result["content"] = f"<think>{thought}</think>\n\n{message['content'] or ''}"
    if family.maker == "deepseek" and has_tools:
        result["reasoning_content"] = ""
    result |= {key: value for key, value in extra.items() if key not in _OWN_FIELDS}
    if message.get("tool_calls"):
        calls = list(map(with_object_arguments, message["tool_calls"]))
        if isinstance(by_call, dict):
            calls = [own | call if isinstance(own := by_call.get(call["id"]), dict) else call for call in calls]
        result["tool_calls"] = [_UNSIGNED | calls[0], *calls[1:]] if family.maker == "gemini" else calls
    return result
