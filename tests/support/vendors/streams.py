"""Cut a whole answer into the events in which its vendor would stream it."""

import json
import re
from itertools import count


def pieces(text):
    return re.findall(r"\s*\S{1,6}|\s+", text or "")


def chat(body, request):
    head = {key: value for key, value in body.items() if key not in ("choices", "usage")}
    head["object"], choice = "chat.completion.chunk", body["choices"][0]
    message = dict(choice["message"])
    deltas = [{"role": message.pop("role")}]
    calls = message.pop("tool_calls", None) or ()
    for key in sorted(message, key=lambda key: key == "content"):
        value = message[key]
        deltas += [{key: piece} for piece in (pieces(value) or [value] if isinstance(value, str) else [value])]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        arguments = pieces(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in arguments]
    for delta, finish in [*((delta, None) for delta in deltas), ({}, choice["finish_reason"])]:
        yield "", head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield "", head | {"choices": [], "usage": body.get("usage")}
    yield "", "[DONE]"


def responses(body, request):
    numbers = count()

    def event(kind, **fields):
        return f"response.{kind}", {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    yield event("created", response=body | {"status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(body["output"]):
        place = {"item_id": item.get("id"), "output_index": index}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield event("output_item.added", output_index=index, item=item | empty)
        for at, part in enumerate(item["content"] if item["type"] == "message" else ()):
            key = "text" if part["type"] == "output_text" else "refusal"
            yield event("content_part.added", **place, content_index=at, part=part | {key: ""})
            for piece in pieces(part[key]):
                yield event(f"{part['type']}.delta", **place, content_index=at, delta=piece, logprobs=[])
            yield event(f"{part['type']}.done", **place, content_index=at, **{key: part[key]}, logprobs=[])
            yield event("content_part.done", **place, content_index=at, part=part)
        for piece in pieces(item.get("arguments")):
            yield event("function_call_arguments.delta", **place, delta=piece)
        yield event("output_item.done", output_index=index, item=item)
    yield event(body["status"] if body["status"] in ("completed", "incomplete") else "failed", response=body)


def anthropic(body, request):
    def event(kind, **fields):
        return kind, {"type": kind, **fields}

    stop = {key: body.get(key) for key in body if key.startswith("stop_")}
    opening = body | dict.fromkeys(stop) | {"content": [], "usage": body["usage"] | {"output_tokens": 1}}
    yield event("message_start", message=opening)
    yield event("ping")
    for index, block in enumerate(body["content"]):
        written = [key for key in ("text", "thinking", "signature") if key in block]
        empty = dict.fromkeys(written, "") | ({"input": {}} if "input" in block else {})
        yield event("content_block_start", index=index, content_block=block | empty)
        for key in written:
            for piece in [block[key]] if key == "signature" else pieces(block[key]):
                yield event("content_block_delta", index=index, delta={"type": f"{key}_delta", key: piece})
        for piece in pieces(json.dumps(block["input"])) if "input" in block else ():
            yield event("content_block_delta", index=index, delta={"type": "input_json_delta", "partial_json": piece})
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta=stop, usage={"output_tokens": body["usage"]["output_tokens"]})
    yield event("message_stop")


def events(api, body, request):
    """Each as the bytes that are sent."""
    for name, data in {"openai": chat, "responses": responses, "anthropic": anthropic}[api](body, request):
        line = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        yield (f"event: {name}\n" * bool(name) + f"data: {line}\n\n").encode()
