"""Read a request in the canonical form, and make its tool calls fit for any API."""

import re
from collections.abc import Sequence
from operator import methodcaller
from typing import Any

import orjson

from prebrief.schemas.base import Json, digest, storable_json

ANY_ID = re.compile(r"(?s).{1,40}")
"""The longest that OpenAI takes."""

SUMMARY_OPENING = '<section name="summary">'
PASSED = "passed_on"
"""In a message's extra: the `blocks` and `fields` that we do not know, and the `api` that does."""


def passed_on(message: Json, api: str) -> tuple[list[Json], Json]:
    own = (message.get("extra") or {}).get(PASSED)
    if not isinstance(own, dict) or own.get("api") != api:
        return [], {}
    blocks, fields = own.get("blocks"), own.get("fields")
    return list(blocks) if isinstance(blocks, list) else [], dict(fields) if isinstance(fields, dict) else {}


def text_of(content: Any) -> str:
    return "".join(block.get("text", "") for block in content) if isinstance(content, list) else content or ""


def system_prompt(request: Json) -> str:
    """Of a request in the canonical form or in Anthropic's."""
    if "system" in request:
        return text_of(request["system"])
    messages = request.get("messages")
    return text_of(messages[0].get("content")) if messages and messages[0]["role"] == "system" else ""


def system_parts(system: str) -> list[str]:
    """What stays from turn to turn, and then the summary. A cache can keep the first when the second rolls."""
    fixed, opening, summary = system.partition(SUMMARY_OPENING)
    return [fixed, opening + summary] if fixed.strip() and opening else [system]


def arguments_of(call: Json) -> Json:
    """Servers parse past arguments as an object, and models sometimes write something else."""
    text = call["function"].get("arguments") or ""
    value = _parsed(text.strip() or "{}")
    return {"arguments": text} if value is None else value


def with_object_arguments(call: Json) -> Json:
    if _parsed(call["function"].get("arguments") or "") is not None:
        return call
    return call | {"function": call["function"] | {"arguments": orjson.dumps(arguments_of(call)).decode()}}


def _parsed(text: str) -> Json | None:
    try:
        value = storable_json(orjson.loads(text))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def with_usable_ids(messages: Sequence[Json], valid: re.Pattern[str] = ANY_ID) -> list[Json]:
    """Some servers call every first call "call_0". A new id depends only on what precedes it, so an opening holds.

    A message that needs no change is the same object.
    """
    if not any(map(methodcaller("get", "tool_calls"), messages)):
        return list(messages)
    taken: set[str] = set()
    ids: dict[str, str] = {}
    result = []
    for message in messages:
        calls = message.get("tool_calls") or ()
        for call in calls:
            chosen = call["id"]
            while chosen in taken or not valid.fullmatch(chosen):
                # Nine letters and digits is the one form that every server takes.
                chosen = digest(chosen, len(taken), length=9)
            taken.add(chosen)
            ids[call["id"]] = chosen
        if any(ids[call["id"]] != call["id"] for call in calls):
            message = message | {"tool_calls": [call | {"id": ids[call["id"]]} for call in calls]}
            if isinstance(by_call := message.get("extra", {}).get("tool_calls"), dict):
                message["extra"] = message["extra"] | {"tool_calls": {ids.get(k, k): v for k, v in by_call.items()}}
        elif message["role"] == "tool" and ids.get(called := message["tool_call_id"], called) != called:
            message = message | {"tool_call_id": ids[called]}
        result.append(message)
    return result
