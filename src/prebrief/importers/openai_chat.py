"""A whole chat in each record: OpenAI's `{"messages": […]}`, and its relatives from Anthropic and ShareGPT."""

import json
from collections.abc import Iterator
from contextlib import closing

from prebrief.importers.columns import CHAT_LISTS, match_columns, stands_alone
from prebrief.importers.document import MAX_RECORD_CHARACTERS, Document
from prebrief.importers.json_stream import objects
from prebrief.importers.records import Records
from prebrief.importers.scratch import Scratch
from prebrief.importers.shapes import a_list, an_object, text_of_parts
from prebrief.schemas.base import Json, digest

# Many chats open with "hi" and a stock greeting, so an opening must say more than that to name its chat.
_DISTINCT_CHARACTERS = 12


def is_chat(record: Json) -> bool:
    return any(isinstance(record.get(key), list) for key in CHAT_LISTS) and "text" not in record


def is_bare_message(record: Json) -> bool:
    """Whether a record is one of a plain list of messages, as an application sends them."""
    return {"role", "content"} <= record.keys() and not stands_alone(record)


def _chats(document: Document) -> Iterator[Json]:
    bare, size = list[Json](), 0
    for record in objects(document):
        if is_chat(record) or not (bare or is_bare_message(record)):
            yield record
        else:
            bare.append(record)
            if (size := size + len(repr(record))) > MAX_RECORD_CHARACTERS:
                raise document.error("the list is too long for one chat. Give --format json and --conversation.")
    if bare:
        document.line, document.item = 0, ""
        yield {"messages": bare}


def read(document: Document) -> Iterator[Json]:
    aside = document.aside()
    records = Records(document, lambda: (each for chat in _chats(aside) for each in _messages(aside, chat)))
    with closing(Scratch[int]()) as openings:
        for chat in _chats(document):
            messages = _messages(document, chat)
            named = match_columns(list(chat), document.options.columns)
            used: dict[str, str] = {
                target: named[target] for target in ("conversation", "id", "user") if target in named
            }
            document.understood.columns |= used
            for key in sorted(chat.keys() - {*CHAT_LISTS, *used.values()}):
                document.understood.ignore(key)
            opening = _opening(messages)
            count = (openings.get(hash(opening)) or 0) + 1
            openings.put(hash(opening), count)
            made = f"openai:{opening}" + (f"-{count}" if count > 1 else "")
            given = chat.get(named.get("conversation", ""))
            given = chat.get(named.get("id", "")) if given is None else given
            conversation = str(given) if given not in (None, "") else document.options.conversation or made
            for fields in _events(document, messages, records, conversation, made):
                if fields["role"] in ("user", None) and not fields.get("user"):
                    fields["user"] = chat.get(named.get("user", ""))
                yield fields


def _messages(document: Document, chat: Json) -> list[Json]:
    key = next((key for key in CHAT_LISTS if key in chat), None)
    if key is None:
        raise document.error('field "messages" is required, as in the other records. Add it, or remove the record.')
    return [an_object(document, message, key) for message in a_list(document, chat[key], key)]


def _opening(messages: list[Json]) -> str:
    """A digest of the first exchange, which a later and longer copy of the chat shares."""
    seen, asked = [], 0
    for message in messages:
        role = str(message.get("role") or message.get("from") or message.get("sender")).strip().lower()
        said = message.get("content") or message.get("value") or message.get("text") or message.get("message")
        if isinstance(said, list):
            said = "\n".join(filter(None, (str(part.get("text") or "") for part in said if isinstance(part, dict))))
        text = said if isinstance(said, str) else json.dumps(said, sort_keys=True)
        calls = message.get("tool_calls") or message.get("function_call")
        seen += [role, text, json.dumps(calls, sort_keys=True)]
        if role in ("user", "human"):
            asked += len(text)
        elif asked >= _DISTINCT_CHARACTERS:
            break
    return digest(*seen, length=16)


def _events(document: Document, messages: list[Json], records: Records, conversation: str, seed: str) -> Iterator[Json]:
    around, open_calls = document.item, list[Json]()
    for number, message in enumerate(messages, 1):
        document.item = f"{around}, message {number}".lstrip(", ")
        made_id = f"call_{digest(seed, number, length=16)}"
        for record in _flattened(document, message, made_id):
            fields = records.fields(record, conversation)
            if fields is None:
                continue
            fields.setdefault("role", None)
            if fields["role"] == "tool":
                # Older files give a result no id: it answers the next open call, and `name` is the function's.
                answered = fields.get("tool_call_id") or next((call["id"] for call in open_calls), None)
                open_calls = [call for call in open_calls if call["id"] != answered]
                fields |= {"tool_call_id": answered, "speaker": None, "text": fields.get("text") or ""}
            elif fields.get("tool_calls"):
                open_calls = record.get("tool_calls") or []
            elif "text" not in fields:
                raise document.error('field "content" is required. Name it with --column text=NAME.')
            elif not str(fields["text"] or "").strip():
                document.skip("media" if message.get("content") else "no text")
                continue
            yield fields


def _from_responses_item(item: Json) -> Json:
    """The Responses API lists calls and their results as items with no role."""
    if "role" not in item and item.get("type") == "function_call":
        return {"role": "assistant", "tool_calls": [{"id": item.get("call_id"), "function": item}]}
    if "role" not in item and item.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    return item


def _flattened(document: Document, message: Json, made_id: str) -> Iterator[Json]:
    """A message with plain text and OpenAI's current form of calls, after any tool results that it carries."""
    message = _from_responses_item(message)
    record = {key: value for key, value in message.items() if key not in ("function_call", "refusal", "value")}
    content = message.get("content", message.get("value"))
    calls = a_list(document, message.get("tool_calls"), "tool_calls")
    calls = [an_object(document, call, "tool_calls") for call in calls]
    calls = [call | {"id": call.get("id") or f"{made_id}_{place}"} for place, call in enumerate(calls)]
    if message.get("function_call"):
        calls.append({"id": made_id, "function": message["function_call"]})
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    results = [block for block in blocks if block.get("type") == "tool_result" and block.get("tool_use_id")]
    for block in results:
        text = text_of_parts(document, block.get("content"), "content")
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
    for block in blocks:
        if block.get("type") == "tool_use" and block.get("id") and "sender" not in message:
            calls.append(
                {"id": block["id"], "function": {"name": block.get("name"), "arguments": block.get("input", {})}}
            )
    text = json.dumps(content) if isinstance(content, dict) else text_of_parts(document, content, "content")
    if text or not {"text", "message", "body"} & record.keys():
        record.pop("text", None)
        if "role" in message or content is not None:
            record["content"] = text or message.get("refusal") or None
    if calls:
        record["tool_calls"] = calls
    if text or calls or not results:
        yield record
