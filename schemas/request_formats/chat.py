"""Chat Completions, as OpenAI and the servers that follow it take it."""

import re
from itertools import groupby

from prebrief.schemas.base import Json
from prebrief.schemas.request_formats import media, reasoning
from prebrief.schemas.request_formats.canonical import ANY_ID, PASSED, passed_on, with_object_arguments, with_usable_ids
from prebrief.schemas.request_formats.families import Family, family_of
from prebrief.schemas.request_formats.openai_caching import cache_options, with_breakpoints

REASONING_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")

# An event's extra must not be able to change who speaks or what was said.
_OWN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call", PASSED})
_FROM_TOOLS = "(attached to the tool results above)"
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# Google documents this value for calls that Gemini did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def for_openai(request: Json, model: str | None = None, *, cache: bool = True) -> Json:
    """With no model, nothing is added or left out for a maker, and content without files is a string."""
    family, tools = family_of(model), list(request.get("tools") or ())
    messages = with_usable_ids(request.get("messages", []), _MISTRAL_ID if family.maker == "mistral" else ANY_ID)
    messages = [_assistant(each, family, bool(tools)) if each["role"] == "assistant" else each for each in messages]
    messages = media.taken(messages, model, lambda part, role: _takes(part, role, family))
    options = cache_options(family)
    messages = with_breakpoints(messages, "text") if options and cache else messages
    return (
        {"messages": _with_files_after_results([*map(_with_passed, messages)])}
        | options
        | ({"tools": tools} if tools else {})
    )


def _with_passed(message: Json) -> Json:
    if "extra" not in message:
        return message
    (blocks, fields), own = (
        passed_on(message, "openai"),
        {key: value for key, value in message.items() if key != "extra"},
    )
    words = media.parts_in(own) or [{"type": "text", "text": own["content"]}]
    return fields | own | ({"content": [*blocks, *words]} if blocks else {})


def _takes(part: Json, role: str, family: Family) -> bool:
    """Mistral allows no user's message after a result, and so has no place for a result's files."""
    return "file_url" not in part.get("file", ()) and (role, family.maker) != ("tool", "mistral")


def _with_files_after_results(messages: list[Json]) -> list[Json]:
    """Only a user's message can hold files."""
    result: list[Json] = []
    for role, run in groupby(messages, lambda message: message["role"]):
        if role != "tool":
            result += run
            continue
        files: list[Json] = []
        for message in run:
            parts = media.parts_in(message)
            files += [part for part in parts if part["type"] != "text"]
            words = [part for part in parts if part["type"] == "text"]
            result.append(media.with_parts(message, words) if parts else message)
        if files:
            result.append({"role": "user", "content": [*files, {"type": "text", "text": _FROM_TOOLS}]})
    return result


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
