"""Anthropic's Messages API, from the caller's side."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

import orjson

from prebrief.gateway.dialect import Asked, Content, ServerEvent, cannot_carry, event, parts_of, unmarked, without
from prebrief.schemas.base import Json
from prebrief.schemas.caller import Api
from prebrief.schemas.completion import Completion
from prebrief.schemas.request_formats.canonical import arguments_of
from prebrief.schemas.request_formats.reasoning import THINKING_BLOCKS

API: Api = "anthropic"

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
# They ask for nothing that changes the answer.
_HINTS = ("store", "metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
_DELTAS = {name: (f"{name}_delta", name) for name in ("text", "thinking", "signature")}
_DELTAS["input"] = ("input_json_delta", "partial_json")
_KINDS = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 529: "overloaded"}


def read(body: Json, asked: Asked) -> None:
    asked.params = without(body, "model", "messages", "system", "tools", "stream", "cache_control")
    asked.user = (body.get("metadata") or {}).get("user_id")
    for part in parts_of(body.get("system") or []):
        asked.add("system", _content([part]))
    for message in filterfalse(asked.add_if_plain, asked.each("messages", body["messages"])):
        parts = parts_of(message["content"])
        by_type = {kind: [part for part in parts if part["type"] == kind] for kind in ("tool_result", "tool_use")}
        for part in by_type["tool_result"]:
            failed = {"is_error": True} if part.get("is_error") else None
            asked.add("tool", _content(part.get("content") or []), failed, tool_call_id=part["tool_use_id"])
        content = _content([part for part in parts if part["type"] not in (*by_type, *THINKING_BLOCKS)])
        calls = [
            {"id": use["id"], "function": {"name": use["name"], "arguments": use["input"]}}
            for use in by_type["tool_use"]
        ]
        thinking = [part for part in parts if calls and part["type"] in THINKING_BLOCKS]
        if message["role"] == "assistant":
            # Citations cut one text into several blocks.
            content.texts = ["".join(content.texts)]
        if content != Content() or not by_type["tool_result"]:
            own = {"tool_calls": calls, "extra": {"thinking_blocks": thinking} if thinking else {}}
            asked.add(message["role"], content, without(unmarked(message), "role", "content"), **own)
    for tool in map(unmarked, asked.each("tools", body.get("tools"))):
        if tool.get("type", "custom") == "custom":
            asked.tools.append({name: tool[name] for name in ("name", "description", "input_schema") if name in tool})
            asked.tool_fields |= {tool["name"]: own} if (own := without(tool, *asked.tools[-1], "type")) else {}
        else:
            asked.other_tools.append(tool)


def _content(given: Any) -> Content:
    content = Content()
    for part in parts_of(given):
        source = part.get("source") if part["type"] in ("image", "document") else None
        if part["type"] == "text":
            content.texts.append(part["text"])
        elif source and source["type"] in ("base64", "url") and not part.get("citations"):
            usual = {"media_type": "image/jpeg" if part["type"] == "image" else "application/pdf"}
            content.files.append(
                usual | without(source, "type") | {"name": part.get("title"), "text": part.get("context")}
            )
        else:
            content.blocks.append(part)
    return content


def common(name: str, value: Any) -> Json | None:
    if name == "tool_choice":
        choice = _CHOICES.get(value["type"]) or {"type": "function", "function": {"name": value["name"]}}
        return {name: choice} | ({"parallel_tool_calls": False} if value.get("disable_parallel_tool_use") else {})
    if name == "output_config":
        schema = value.get("format") and {"name": "answer", "schema": value["format"]["schema"]}
        form = {"response_format": {"type": "json_schema", "json_schema": schema}} if schema else {}
        return form | ({"reasoning_effort": value["effort"]} if value.get("effort") else {})
    if name in ("metadata", "service_tier") or (name == "thinking" and value.get("type") != "enabled"):
        return {}
    if name == "stop_sequences":
        return {"stop": value}
    return {name: value} if name in ("max_tokens", "temperature", "top_p") else None


def native(params: Json) -> Json:
    own: Json = {}
    for name, value in params.items():
        if name == "tool_choice":
            kind = next((ours for ours, theirs in _CHOICES.items() if theirs == value), "tool")
            own.setdefault(name, {}).update(
                {"type": kind} | ({"name": value["function"]["name"]} if kind == "tool" else {})
            )
        elif name == "parallel_tool_calls":
            if not value and params.get("tool_choice") != "none":
                own.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True
        elif name == "response_format" and value["type"] == "json_schema":
            own.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": value["json_schema"]["schema"],
            }
        elif name == "reasoning_effort":
            own.setdefault("output_config", {})["effort"] = "low" if value in ("none", "minimal") else value
        elif name == "stop":
            own["stop_sequences"] = [value] if isinstance(value, str) else value
        elif name in ("user", "safety_identifier"):
            own["metadata"] = {"user_id": value}
        elif name in ("max_tokens", "temperature", "top_p"):
            own[name] = value
        elif value and name not in _HINTS and value != {"type": "text"}:
            raise cannot_carry(f'"{name}"', API)
    return own


def error(status: int, message: str) -> Json:
    kind = f"{_KINDS.get(status, 'api' if status >= 500 else 'invalid_request')}_error"
    return {"type": "error", "error": {"type": "request_too_large" if status == 413 else kind, "message": message}}


def error_events(body: Json) -> Iterator[ServerEvent]:
    yield event("error", body)


class Writing:
    def __init__(self, turn: str, model: str) -> None:
        self._head = {
            "id": f"msg_{turn}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "stop_sequence": None,
        }
        self._has_text = False

    def whole(self, completion: Completion) -> Json:
        used, endings = completion.usage, {"cut_off": "max_tokens", "refused": "refusal"}
        content: list[Json] = [{"type": "text", "text": completion.text}] if completion.text else []
        content += [
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments_of(call)}
            for call in completion.tool_calls or ()
        ]
        usage = {
            "input_tokens": max(0, used.input_tokens - used.cache_read_tokens - used.cache_write_tokens),
            "output_tokens": used.output_tokens,
            "cache_read_input_tokens": used.cache_read_tokens,
            "cache_creation_input_tokens": used.cache_write_tokens,
        }
        stop = endings.get(completion.ending or "", "tool_use" if completion.tool_calls else "end_turn")
        return self._head | {"content": content, "stop_reason": stop, "usage": usage}

    def opening(self, answer: Json) -> Iterator[ServerEvent]:
        yield _event("message_start", message=answer | dict.fromkeys(_stop_of(answer)) | {"content": []})

    def text(self, text: str) -> Iterator[ServerEvent]:
        if not self._has_text:
            yield _event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        self._has_text = True
        yield _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def closing(self, answer: Json) -> Iterator[ServerEvent]:
        if self._has_text:
            yield _event("content_block_stop", index=0)
        unsent = [block for block in answer["content"] if not (self._has_text and block["type"] == "text")]
        for index, block in enumerate(unsent, self._has_text):
            empty = {name: type(block[name])() for name in _DELTAS if name in block}
            yield _event("content_block_start", index=index, content_block=block | empty)
            for name in empty:
                kind, field = _DELTAS[name]
                piece = orjson.dumps(block[name]).decode() if name == "input" else block[name]
                yield _event("content_block_delta", index=index, delta={"type": kind, field: piece})
            yield _event("content_block_stop", index=index)
        yield _event("message_delta", delta=_stop_of(answer), usage=answer.get("usage"))
        yield _event("message_stop")


def _stop_of(answer: Json) -> Json:
    return {name: value for name, value in answer.items() if name.startswith("stop_")}


def _event(kind: str, **fields: Any) -> ServerEvent:
    return event(kind, {"type": kind} | fields)
