"""Anthropic's Messages API."""

import re
from itertools import pairwise

from prebrief.schemas.base import Json
from prebrief.schemas.request_formats import media, reasoning
from prebrief.schemas.request_formats.canonical import (
    arguments_of,
    passed_on,
    system_parts,
    system_prompt,
    text_of,
    with_usable_ids,
)
from prebrief.schemas.request_formats.families import family_of

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BREAKPOINTS = 4
_LOOK_BACK_BLOCKS = 20


def is_anthropic(request: Json) -> bool:
    """Whether a request is already in this form. Canonical content is a list only where it holds a file."""
    types = {part["type"] for message in request["messages"] for part in media.parts_in(message)}
    return "system" in request or (bool(types) and types.isdisjoint(media.KIND_OF_PART))


def wants_stale_thinking(model: str | None) -> bool:
    """Before it was bound to the opening, thinking had to stay through its loop whatever else changed."""
    family = family_of(model)
    return family.maker == "claude" and not family.is_from("claude", 5, 1)


def for_anthropic(request: Json, *, cache: bool = True) -> Json:
    """Without `cache` there are no breakpoints, which suits a request whose opening will not be sent again."""
    result: Json = {}
    if (system := system_prompt(request)).strip():
        result["system"] = [block for part in system_parts(system) for block in _text_blocks(part)]
    messages = media.taken(request.get("messages", []), None, lambda part, _: part["type"] != "input_audio")
    result["messages"] = _messages(with_usable_ids(messages, _ID))
    if request.get("tools"):
        result["tools"] = [_tool(tool["function"]) for tool in request["tools"]]
    if cache:
        for block in _breakpoints(result):
            block["cache_control"] = {"type": "ephemeral"}
    return result


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _file_block(part: Json) -> Json:
    held = part[part["type"]]
    address = held.get("url") or held.get("file_url") or held["file_data"]
    source = {"type": "url", "url": address}
    if address.startswith("data:"):
        media_type, _, data = address.removeprefix("data:").partition(";base64,")
        source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": media.KIND_OF_PART[part["type"]], "source": source}


def _messages(messages: list[Json]) -> list[Json]:
    result: list[Json] = []
    for message in messages:
        role, text = message["role"], text_of(message.get("content"))
        if role == "system":
            continue
        files = [_file_block(part) for part in media.parts_in(message) if part["type"] != "text"]
        passed, fields = passed_on(message, "anthropic")
        files += map(dict, passed)
        blocks = files + _text_blocks(text)
        if role == "tool":
            content = blocks if files else text
            role, blocks = (
                "user",
                [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content} | fields],
            )
        elif role == "assistant":
            blocks += [
                {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments_of(call)}
                for call in message.get("tool_calls") or ()
            ]
            if blocks:
                blocks = reasoning.parts_of(message.get("extra"), reasoning.THINKING_BLOCKS) + blocks
        if result and result[-1]["role"] == role:
            result[-1]["content"] += blocks
        elif blocks:
            result.append(({} if message["role"] == "tool" else fields) | {"role": role, "content": blocks})
    return result


def _tool(function: Json) -> Json:
    described = {"description": function["description"]} if function.get("description") else {}
    schema = function.get("parameters") or {}
    schema = {key: value for key, value in (("type", "object"), ("properties", {})) if key not in schema} | schema
    return {"name": function["name"], **described, "input_schema": schema}


def _breakpoints(request: Json) -> list[Json]:
    """The blocks that end a prefix which a later request will repeat, the most valuable first."""
    messages = request["messages"]
    # The user's newest message holds a block that the next turn's history will not, so the prefix stops before it.
    # Within a tool loop that block stays, so the results so far end a prefix too.
    asked = [n for n, message in enumerate(messages) if message["role"] == "user" and not _is_results(message)]
    before_asked = [n - 1 for n in asked if n]
    rounds = [n for n in range(asked[-1] if asked else 0, len(messages)) if _is_results(messages[n])]
    chosen = before_asked[-1:] + rounds[-1:]
    # A breakpoint finds the last request's only if it is near, which many parallel calls or rounds prevent.
    for earlier, later in pairwise(rounds[-2:] if rounds else before_asked[-2:]):
        if sum(len(message["content"]) for message in messages[earlier + 1 : later + 1]) >= _LOOK_BACK_BLOCKS:
            chosen.append(earlier)
    blocks = [messages[n]["content"][-1] for n in chosen]
    return [*blocks, *request.get("system", [])[:1], *request.get("tools", [])[-1:]][:_BREAKPOINTS]


def _is_results(message: Json) -> bool:
    return bool(message["content"][-1]["type"] == "tool_result")
