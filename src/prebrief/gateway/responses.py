"""The Responses API, from the caller's side."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from prebrief.gateway import chat
from prebrief.gateway.dialect import Asked, Content, ServerEvent, cannot_carry, event, file_at, parts_of, without
from prebrief.schemas.base import Json, storable
from prebrief.schemas.caller import Api
from prebrief.schemas.completion import Completion
from prebrief.schemas.errors import InputError

API: Api = "responses"
ID_PREFIX = "resp_"

_OURS = ("model", "input", "instructions", "tools", "stream", "stream_options", "previous_response_id", "store")
_SHARED = (
    *("temperature", "top_p", "parallel_tool_calls", "user", "safety_identifier", "metadata", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_EMPTY: dict[str, Json] = {
    "message": {"content": [], "status": "in_progress"},
    "function_call": {"arguments": "", "status": "in_progress"},
}

error = chat.error


def read(body: Json, asked: Asked) -> None:
    asked.params = without(body, *_OURS, *(["background"] if not body.get("background") else []))
    asked.user = body.get("user") or body.get("safety_identifier")
    asked.system += [body["instructions"]] if body.get("instructions") else []
    asked.previous = storable(body.get("previous_response_id") or "").removeprefix(ID_PREFIX) or None
    given, items = body["input"], list[Json]()
    for item in asked.each("input", [{"role": "user", "content": given}] if isinstance(given, str) else given):
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        last = asked.messages[-1] if asked.messages and asked.messages[-1]["role"] == "assistant" else None
        if kind == "item_reference":
            raise InputError('An input of the type "item_reference" is not supported. Send the item itself.')
        if kind == "function_call":
            if last is None:
                asked.add("assistant", Content())
            call = {"id": item["call_id"], "function": {"name": item["name"], "arguments": item["arguments"]}}
            asked.messages[-1].setdefault("tool_calls", []).append(call)
        elif kind == "function_call_output":
            asked.add("tool", _content(item["output"]), tool_call_id=item["call_id"])
        elif kind == "message" and item["role"] == "assistant" and last:
            # One answer is one message of the log, whatever items it came in.
            before = [] if item.get("phase") == "final_answer" else [last["text"]]
            last["text"] = "\n\n".join(filter(None, [*before, *_content(item["content"]).texts]))
        elif kind == "message":
            unknown = without(item, "type", "role", "content", "id", "status") | ({"items": items} if items else {})
            asked.add(item["role"], _content(item["content"]), unknown if item["role"] == "user" else None)
            if item["role"] == "user":
                asked.passed += [f'an input of the type "{each["type"]}"' for each in items]
        elif kind != "reasoning":
            items.append(item)
        # Those within an answer, such as a server tool's call, cannot go back without the reasoning that led to them.
        if kind in ("message", "function_call", "function_call_output") and item.get("role") not in (
            "system",
            "developer",
        ):
            items = []
    if items:
        raise InputError(f'An input that ends with an item of the type "{items[-1]["type"]}" is not supported.')
    for tool in asked.each("tools", body.get("tools")):
        (asked.tools if tool.get("type") == "function" else asked.other_tools).append(without(tool))


def _content(given: Any) -> Content:
    content = Content()
    for part in parts_of(given):
        if part["type"] in ("text", "input_text", "output_text", "refusal"):
            content.texts.append(part["refusal" if part["type"] == "refusal" else "text"])
        elif part["type"] == "input_image" and part.get("image_url"):
            content.files.append(file_at(part["image_url"], "image/jpeg"))
        elif part["type"] == "input_file" and (address := part.get("file_data") or part.get("file_url")):
            content.files.append(file_at(address, "application/pdf", part.get("filename")))
        else:
            content.blocks.append(part)
    return content


def common(name: str, value: Any) -> Json | None:
    if name == "tool_choice" and isinstance(value, dict):
        return {name: {"type": "function", "function": {"name": value["name"]}}} if "name" in value else None
    if name == "text":
        form = value.get("format") or {"type": "text"}
        own = {"json_schema": without(form, "type")} if form["type"] == "json_schema" else {}
        verbosity = without(value, "format")
        return verbosity | ({"response_format": {"type": form["type"]} | own} if form["type"] != "text" else {})
    if name == "reasoning":
        return {"reasoning_effort": value["effort"]} if value.get("effort") else {}
    if name == "include":
        return {} if set(value) <= {"reasoning.encrypted_content"} else None
    if name == "truncation":
        return {}
    if name == "max_output_tokens":
        return {"max_tokens": value}
    return {name: value} if name in (*_SHARED, "tool_choice") else None


def native(params: Json) -> Json:
    own: Json = {}
    for name, value in params.items():
        if name == "tool_choice":
            own[name] = value if isinstance(value, str) else {"type": "function", "name": value["function"]["name"]}
        elif name == "response_format":
            own.setdefault("text", {})["format"] = {"type": value["type"]} | value.get("json_schema", {})
        elif name == "verbosity":
            own.setdefault("text", {})[name] = value
        elif name == "reasoning_effort":
            own["reasoning"] = {"effort": value}
        elif name in (*_SHARED, "max_tokens"):
            own[name] = value
        elif value and name != "store":
            raise cannot_carry(f'"{name}"', API)
    return own


def error_events(body: Json) -> Iterator[ServerEvent]:
    """With both the fields that the API documents, and the one for which the SDK raises."""
    problem = body.get("error") or body
    own = {name: problem.get(name) for name in ("code", "message", "param")}
    yield event("error", {"type": "error", **own, "sequence_number": 0, "error": problem})


class Writing:
    def __init__(self, turn: str, model: str) -> None:
        self._turn, self._numbers, self._said = turn, count(), list[str]()
        self._head = {"id": ID_PREFIX + turn, "object": "response", "created_at": int(time.time()), "model": model}
        self._head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}

    def whole(self, completion: Completion) -> Json:
        text, used = "".join(self._said) or completion.text, completion.usage
        output = [self._message("completed", text)] if text else []
        output += [
            {"type": "function_call", "id": f"fc_{self._turn}_{n}", "call_id": call["id"], "status": "completed"}
            | call["function"]
            for n, call in enumerate(completion.tool_calls or ())
        ]
        reason = {"cut_off": "max_output_tokens", "refused": "content_filter"}.get(completion.ending or "")
        usage = {
            "input_tokens": used.input_tokens,
            "input_tokens_details": {
                "cached_tokens": used.cache_read_tokens,
                "cache_write_tokens": used.cache_write_tokens,
            },
            "output_tokens": used.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": used.input_tokens + used.output_tokens,
        }
        ending = {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
        }
        return self._head | ending | {"output": output, "usage": usage}

    def opening(self, answer: Json) -> Iterator[ServerEvent]:
        empty: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        for kind in ("created", "in_progress"):
            yield self._event(kind, response=answer | empty)

    def text(self, text: str) -> Iterator[ServerEvent]:
        place = {"item_id": f"msg_{self._turn}", "output_index": 0, "content_index": 0}
        if not self._said:
            yield self._event("output_item.added", output_index=0, item=self._message("in_progress", None))
            yield self._event("content_part.added", **place, part=_part(""))
        self._said.append(text)
        yield self._event("output_text.delta", **place, delta=text, logprobs=[])

    def closing(self, answer: Json) -> Iterator[ServerEvent]:
        for index, item in enumerate(answer.get("output") or ()):
            place, is_sent = {"item_id": item.get("id"), "output_index": index}, bool(self._said) and not index
            if not is_sent:
                empty = _EMPTY.get(item["type"], {})
                yield self._event("output_item.added", output_index=index, item=item | empty)
            for at, part in enumerate(item["content"] if item["type"] == "message" else ()):
                yield from self._part_events(part, place | {"content_index": at}, is_sent=is_sent)
            if item["type"] == "function_call":
                yield self._event("function_call_arguments.delta", **place, delta=item["arguments"])
                yield self._event(
                    "function_call_arguments.done", **place, arguments=item["arguments"], name=item["name"]
                )
            yield self._event("output_item.done", output_index=index, item=item)
        yield self._event(answer.get("status") or "completed", response=answer)

    def _part_events(self, part: Json, place: Json, *, is_sent: bool) -> Iterator[ServerEvent]:
        field = {"output_text": "text", "refusal": "refusal"}.get(part["type"])
        if not is_sent:
            yield self._event("content_part.added", **place, part=part | ({field: ""} if field else {}))
        if field and not is_sent:
            yield self._event(f"{part['type']}.delta", **place, delta=part[field], logprobs=[])
        if field:
            yield self._event(f"{part['type']}.done", **place, **{field: part[field]}, logprobs=[])
        yield self._event("content_part.done", **place, part=part)

    def _message(self, status: str, text: str | None) -> Json:
        content = [] if text is None else [_part(text)]
        return {"type": "message", "id": f"msg_{self._turn}", "role": "assistant", "status": status, "content": content}

    def _event(self, kind: str, **fields: Any) -> ServerEvent:
        return event(f"response.{kind}", {"type": f"response.{kind}", "sequence_number": next(self._numbers)} | fields)


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
