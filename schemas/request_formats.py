"""A request as each API takes it.

The canonical form is OpenAI's chat form, except that an assistant message may hold its event's opaque parts under
"extra". Anthropic's thinking blocks in it go only to Anthropic, and its other fields only to OpenAI's API.
"""

import re
from itertools import pairwise
from typing import Any

import orjson

from prebrief.schemas.base import Json, digest, storable_json

THINKING_TYPES = ("thinking", "redacted_thinking")
# An event's extra must not be able to change who speaks or what was said.
_OWN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call"})
_ANTHROPIC_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BREAKPOINTS = 4
_LOOK_BACK_BLOCKS = 20


def system_prompt(request: Json) -> str:
    """The system prompt of a request in either form."""
    if "system" in request:
        return _text(request["system"])
    messages = request.get("messages")
    return _text(messages[0].get("content")) if messages and messages[0]["role"] == "system" else ""


def is_anthropic(request: Json) -> bool:
    """Whether a request is already in Anthropic's form. Canonical content is never a list."""
    return "system" in request or any(isinstance(message.get("content"), list) for message in request["messages"])


def for_openai(request: Json) -> Json:
    messages = [_with_extra(message) if "extra" in message else message for message in request.get("messages", [])]
    return {"messages": messages} | ({"tools": list(request["tools"])} if request.get("tools") else {})


def for_anthropic(request: Json, *, cache: bool = True) -> Json:
    """Without `cache` there are no breakpoints, which suits a request whose opening will not be sent again."""
    result: Json = {}
    if (system := system_prompt(request)).strip():
        result["system"] = _text_blocks(system)
    result["messages"] = _anthropic_messages(request.get("messages", []))
    if request.get("tools"):
        result["tools"] = [_anthropic_tool(tool["function"]) for tool in request["tools"]]
    if cache:
        for block in _breakpoints(result):
            block["cache_control"] = {"type": "ephemeral"}
    return result


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in content) if isinstance(content, list) else content or ""


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _thinking_in(value: Any) -> list[Json]:
    blocks = value if isinstance(value, list) else [value]
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in THINKING_TYPES]


def _thinking_blocks(extra: Json) -> list[Json]:
    return _thinking_in(extra) or [block for key in sorted(extra) for block in _thinking_in(extra[key])]


def _with_extra(message: Json) -> Json:
    result = dict(message)
    extra = result.pop("extra")
    if not extra or message["role"] != "assistant" or _thinking_in(extra):
        return result
    result |= {key: value for key, value in extra.items() if key not in _OWN_FIELDS and not _thinking_in(value)}
    by_call = extra.get("tool_calls")
    if isinstance(by_call, dict) and message.get("tool_calls"):
        result["tool_calls"] = [
            fields | call if isinstance(fields := by_call.get(call["id"]), dict) else call
            for call in message["tool_calls"]
        ]
    return result


def _anthropic_messages(messages: list[Json]) -> list[Json]:
    result: list[Json] = []
    ids: dict[str, str] = {}
    taken: set[str] = set()
    for message in messages:
        role, text = message["role"], _text(message.get("content"))
        if role == "system":
            continue
        blocks = _text_blocks(text)
        if role == "tool":
            called = message["tool_call_id"]
            role, blocks = "user", [{"type": "tool_result", "tool_use_id": ids.get(called, called), "content": text}]
        elif role == "assistant":
            for call in message.get("tool_calls") or ():
                ids[call["id"]] = _free_id(call["id"], taken)
                name, arguments = call["function"]["name"], _as_object(call["function"].get("arguments") or "")
                blocks.append({"type": "tool_use", "id": ids[call["id"]], "name": name, "input": arguments})
            if blocks:
                blocks = _thinking_blocks(message.get("extra") or {}) + blocks
        if result and result[-1]["role"] == role:
            result[-1]["content"] += blocks
        elif blocks:
            result.append({"role": role, "content": blocks})
    return result


def _free_id(wanted: str, taken: set[str]) -> str:
    """Anthropic refuses odd characters, and an id used twice; some servers call every first call "call_0"."""
    chosen = wanted
    while chosen in taken or not _ANTHROPIC_ID.fullmatch(chosen):
        chosen = f"call_{digest(chosen, len(taken), length=8)}"
    taken.add(chosen)
    return chosen


def _as_object(arguments: str) -> Json:
    """A tool's input must be an object, and models sometimes write something else."""
    try:
        value = storable_json(orjson.loads(arguments.strip() or "{}"))
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"arguments": arguments}


def _anthropic_tool(function: Json) -> Json:
    described = {"description": function["description"]} if function.get("description") else {}
    schema = {"type": "object", "properties": {}} | (function.get("parameters") or {})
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
    return [*blocks, *request.get("system", [])[-1:], *request.get("tools", [])[-1:]][:_BREAKPOINTS]


def _is_results(message: Json) -> bool:
    return bool(message["content"][-1]["type"] == "tool_result")
