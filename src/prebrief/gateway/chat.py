"""Chat Completions, from the caller's side."""

import time
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

from prebrief.gateway.dialect import Asked, Content, ServerEvent, event, file_at, parts_of, unmarked, without
from prebrief.schemas.base import Json
from prebrief.schemas.caller import Api
from prebrief.schemas.completion import Completion
from prebrief.schemas.errors import InputError

API: Api = "openai"

_KNOWN = ("role", "content", "name", "tool_calls", "tool_call_id", "refusal", "annotations", "parsed", "audio")
_KINDS = {400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def read(body: Json, asked: Asked) -> None:
    if body.get("n") not in (None, 1):
        raise InputError('"n" over 1 is not supported, since a conversation has one reply to each message.')
    if "audio" in (body.get("modalities") or ()):
        raise InputError('"audio" in "modalities" is not supported.')
    asked.params = without(body, "model", "messages", "tools", "stream", "stream_options", "n")
    asked.user = body.get("user") or body.get("safety_identifier")
    for message in map(unmarked, filterfalse(asked.add_if_plain, asked.each("messages", body["messages"]))):
        own = {"tool_call_id": message.get("tool_call_id"), "tool_calls": message.get("tool_calls")}
        if message["role"] == "assistant":
            own["extra"] = without(message, *_KNOWN, "function_call")
        elif message["role"] == "user":
            own["speaker"] = message.get("name")
        unknown = without(message, *_KNOWN) if message["role"] != "assistant" else None
        # Frameworks send null for a reply that is only calls, and for a tool that returned nothing.
        said = message["content"] if message["role"] in ("user", "system", "developer") else _said_in(message)
        asked.add(message["role"], _content(said), unknown, **own)
    for tool in asked.each("tools", body.get("tools")):
        if tool["type"] == "custom":
            raise InputError('A tool of the type "custom" is not supported. Make it a function.')
        (asked.tools if tool["type"] == "function" else asked.other_tools).append(unmarked(tool))


def _said_in(message: Json) -> Any:
    return message.get("content") or message.get("refusal") or []


def _content(given: Any) -> Content:
    content = Content()
    for part in parts_of(given):
        own = part.get(part["type"])
        if part["type"] in ("text", "refusal"):
            content.texts.append(part[part["type"]])
        elif part["type"] == "image_url" and own:
            content.files.append(file_at(own if isinstance(own, str) else own["url"], "image/jpeg"))
        elif part["type"] == "input_audio" and own:
            content.files.append(file_at(own["data"], f"audio/{own['format']}"))
        elif part["type"] == "file" and own and own.get("file_data"):
            content.files.append(file_at(own["file_data"], "application/pdf", own.get("filename")))
        else:
            content.blocks.append(part)
    return content


def common(name: str, value: Any) -> Json | None:
    if name == "tool_choice" and isinstance(value, dict) and "function" not in value:
        return None
    return {"max_tokens" if name == "max_completion_tokens" else name: value}


def native(params: Json) -> Json:
    """Chat Completions takes metadata only for an answer that it stores."""
    return without(params, "metadata")


def error(status: int, message: str) -> Json:
    kind = _KINDS.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {
        "error": {"message": message, "type": kind, "param": None, "code": "invalid_api_key" if status == 401 else None}
    }


def error_events(body: Json) -> Iterator[ServerEvent]:
    yield event("", body)


class Writing:
    def __init__(self, turn: str, model: str) -> None:
        self._head = {"id": f"chatcmpl-{turn}", "created": int(time.time()), "model": model}
        self._has_text = False

    def whole(self, completion: Completion) -> Json:
        calls = {"tool_calls": completion.tool_calls} if completion.tool_calls else {}
        message = {"role": "assistant", "content": completion.text or (None if calls else ""), "refusal": None} | calls
        choice = {"index": 0, "message": message, "finish_reason": _finish(completion), "logprobs": None}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(completion)}

    def opening(self, answer: Json) -> Iterator[ServerEvent]:
        self._head = without(answer, "choices", "usage") | {"object": "chat.completion.chunk"}
        yield self._chunk({"role": "assistant"})

    def text(self, text: str) -> Iterator[ServerEvent]:
        self._has_text = True
        yield self._chunk({"content": text})

    def closing(self, answer: Json) -> Iterator[ServerEvent]:
        choice = answer["choices"][0]
        message = choice.get("message") or {}
        if rest := without(message, "role", "tool_calls", *["content"] * self._has_text):
            yield self._chunk(rest)
        for index, call in enumerate(message.get("tool_calls") or ()):
            yield self._chunk({"tool_calls": [call | {"index": index}]})
        yield self._chunk({}, **without(choice, "message"))
        yield event("", self._head | {"choices": [], "usage": answer.get("usage")})
        yield "", "[DONE]"

    def _chunk(self, delta: Json, /, **fields: Any) -> ServerEvent:
        return event("", self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | fields]})


def _finish(completion: Completion) -> str:
    endings = {"cut_off": "length", "refused": "content_filter"}
    return endings.get(completion.ending or "", "tool_calls" if completion.tool_calls else "stop")


def _usage(completion: Completion) -> Json:
    used = completion.usage
    return {
        "prompt_tokens": used.input_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.input_tokens + used.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": used.cache_read_tokens,
            "cache_write_tokens": used.cache_write_tokens,
        },
    }
