"""OpenAI's Responses API, with nothing stored on the vendor's side."""

from collections.abc import Iterator
from itertools import chain, repeat

from prebrief.schemas.base import Json
from prebrief.schemas.request_formats import media, reasoning
from prebrief.schemas.request_formats.canonical import passed_on, with_object_arguments, with_usable_ids
from prebrief.schemas.request_formats.families import Family, family_of
from prebrief.schemas.request_formats.openai_caching import cache_options, with_breakpoints


def for_responses(request: Json, model: str | None = None, *, cache: bool = True) -> Json:
    family = family_of(model)
    messages, options = with_usable_ids(request.get("messages", [])), cache_options(family)
    messages = media.taken(messages, model, lambda part, _: part["type"] != "input_audio")
    if options and cache:
        messages = with_breakpoints(messages, "input_text")
    result = {"input": [item for message in messages for item in _items(message, family)], "store": False} | options
    if family.maker != "gpt" or family.is_from("gpt", 5):
        result["include"] = ["reasoning.encrypted_content"]
    if request.get("tools"):
        # Left to itself, the API makes a tool strict, and so its optional arguments required.
        plain = {"type": "function", "parameters": {"type": "object", "properties": {}}, "strict": False}
        result["tools"] = [plain | tool["function"] for tool in request["tools"]]
    return result


def _items(message: Json, family: Family) -> Iterator[Json]:
    role, content = message["role"], list(map(_part, media.parts_in(message))) or message.get("content")
    blocks, fields = passed_on(message, "responses")
    if blocks:
        content = [*blocks, *(content if isinstance(content, list) else [{"type": "input_text", "text": content}])]
    yield from fields.pop("items", ())
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
    elif role != "assistant":
        yield fields | {"role": role, "content": content}
    else:
        yield from _assistant(message, family)


def _part(part: Json) -> Json:
    if image := part.get("image_url"):
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "high")}
    if file := part.get("file"):
        return {"type": "input_file"} | ({"file_url": file["file_url"]} if "file_url" in file else dict(file))
    return part | {"type": "input_text"}


def _assistant(message: Json, family: Family) -> Iterator[Json]:
    extra, text, calls = message.get("extra") or {}, message.get("content"), message.get("tool_calls") or ()
    thoughts = reasoning.parts_of(extra, reasoning.REASONING_ITEMS)
    # An SDK's own dump has nulls, which the API refuses.
    yield from ({key: value for key, value in each.items() if value is not None} for each in thoughts)
    known = extra.get(reasoning.ITEM_IDS) if thoughts else None
    is_known = isinstance(known, list) and len(known) == bool(text) + len(calls)
    ids = chain(({"id": each} for each in known or ()) if is_known else (), repeat({}))
    if text:
        said: Json = {"type": "message", "role": "assistant", "status": "completed"} | next(ids)
        if family.is_from("gpt", 5, 3):
            said["phase"] = "commentary" if calls else "final_answer"
        if is_known:
            yield said | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
        else:
            yield {key: value for key, value in said.items() if key != "status"} | {"content": text}
    for call in map(with_object_arguments, calls):
        yield {"type": "function_call", **next(ids), "call_id": call["id"], **call["function"]}
