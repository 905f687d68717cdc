"""A whole chat in each record: OpenAI's `{"messages": […]}`, and all that can be put in that form."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate

from prebrief.importers import traces
from prebrief.importers.chat_apps import app_of, as_plain_chat
from prebrief.importers.columns import CHAT_LISTS, match_columns, stands_alone
from prebrief.importers.document import MAX_RECORD_CHARACTERS, Document, folded, quoted
from prebrief.importers.json_stream import objects
from prebrief.importers.order import epoch_of, speakers_in
from prebrief.importers.parts import is_item_of_a_tool, said_in
from prebrief.importers.records import Records
from prebrief.importers.scratch import Scratch
from prebrief.importers.shapes import a_list, an_object
from prebrief.schemas.base import Json, digest

# Many chats open with "hi" and a stock greeting, so an opening must say more than that to name its chat.
_DISTINCT_CHARACTERS = 12
_CALL_SPEAKERS = ("function_call", "tool_call", "function-call")
_RESULT_SPEAKERS = ("observation", "function_response", "tool_response", "function-response")
_TAGGED_CALL = re.compile(r"<tool_call>((?:(?!</?tool_call>).)*+)</tool_call>", re.DOTALL)


def is_chat(record: Json) -> bool:
    has_list = any(isinstance(record.get(key), list) for key in CHAT_LISTS) or _is_a_response(record)
    return (has_list and "text" not in record) or app_of(record) is not None


def _is_a_response(record: Json) -> bool:
    """What was sent to the Responses API, with what came back."""
    return isinstance(record.get("output"), list) and isinstance(record.get("input"), list | str)


def is_bare_message(record: Json) -> bool:
    """Whether a record is one of a plain list of messages, as an application sends them."""
    is_said = "role" in record and not {"content", "parts"}.isdisjoint(record)
    return (is_said or is_item_of_a_tool(record) or record.get("type") == "reasoning") and not stands_alone(record)


def _chats(document: Document) -> Iterator[Json]:
    if document.understood.format == "otel":
        yield from traces.chats(document)
        return
    bare, size = list[Json](), 0
    for record in objects(document):
        if _is_a_response(record):
            asked = [{"role": "user", "content": given}] if isinstance(given := record["input"], str) else given
            yield {"id": record.get("id"), "messages": [*asked, *record["output"]]}
        elif is_chat(record) or not (bare or is_bare_message(record)):
            yield as_plain_chat(document, record)
        else:
            bare.append(record)
            if (size := size + len(repr(record))) > MAX_RECORD_CHARACTERS:
                raise document.error("the list is too long for one chat. Give --format json and --conversation.")
    if bare:
        document.line, document.item = 0, ""
        yield {"messages": bare}


def read(document: Document) -> Iterator[Json]:
    aside = document.aside()
    aside.understood.format = document.understood.format
    records = Records(document, lambda: (each for chat in _chats(aside) for each in _messages(aside, chat)))
    with closing(Scratch[int]()) as openings:
        for chat in _chats(document):
            messages, is_in_order = _messages(document, chat), chat.pop("is_in_order", False)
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
            said = list(_events(document, messages, records, conversation, made))
            _check_roles(document, [fields for _, fields in said])
            if not is_in_order:
                stated: list[float] = [epoch_of(fields) for _, fields in said]
                times = list(accumulate(stated, _or_the_last))
                said = [said[at] for at in sorted(range(len(said)), key=times.__getitem__)]
            if not chat.get(named.get("user", "")):
                document.groups |= (
                    {conversation} if len(speakers_in(document, [each for _, each in said])) > 1 else set()
                )
            for document.item, fields in said:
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


def _check_roles(document: Document, said: list[Json]) -> None:
    """Beside messages that have a role, one that has none may be anybody's."""
    if any(fields["role"] for fields in said):
        assistants = set(map(folded, document.options.assistants))
        for word in (str(fields.get("speaker") or "") for fields in said if not fields["role"]):
            if folded(word) not in assistants:
                mend = f"Map it with --role {quoted(word)[1:-1]}=assistant, or =user." if word else "Add it."
                raise document.error(
                    f"a message{f' from {quoted(word)}' * bool(word)} has no role that is known. {mend}"
                )


def _events(
    document: Document, messages: list[Json], records: Records, conversation: str, seed: str
) -> Iterator[tuple[str, Json]]:
    """Each with its place in the file."""
    around, open_calls = document.item, list[Json]()
    for number, message in enumerate(messages, 1):
        document.item = f"{around}, message {number}".lstrip(", ")
        made_id = f"call_{digest(seed, number, length=16)}"
        for record, files in _flattened(document, message, made_id):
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
                open_calls = [*open_calls, *record["tool_calls"]] if "role" not in message else record["tool_calls"]
            elif "text" not in fields:
                raise document.error('field "content" is required. Name it with --column text=NAME.')
            elif not str(fields["text"] or "").strip() and not files:
                if not isinstance(message.get("content"), list):
                    document.skip("no text")
                continue
            yield document.item, fields | ({"files": files} if files else {})


def _from_share_gpt(document: Document, message: Json) -> Json:
    """There a call and its result each have a speaker of their own."""
    speaker, value = (
        folded(str(message.get("from") or message.get("role"))),
        message.get("value", message.get("content")),
    )
    if speaker in _RESULT_SPEAKERS:
        return {"role": "tool", "content": value}
    if speaker in _CALL_SPEAKERS:
        tagged, text = [value], ""
    elif speaker == "gpt" and isinstance(value, str) and (tagged := _TAGGED_CALL.findall(value)):
        text = _TAGGED_CALL.sub("", value).strip()
    else:
        return message
    try:
        calls = [json.loads(each) if isinstance(each, str) else each for each in tagged]
    except ValueError:
        if speaker == "gpt":
            return message
        raise document.error('field "value" of a function_call must hold JSON. Correct it.') from None
    calls = [call for each in calls for call in (each if isinstance(each, list) else [each])]
    return {"role": "assistant", "content": text, "tool_calls": [{"function": call} for call in calls]}


def _flattened(document: Document, message: Json, made_id: str) -> Iterator[tuple[Json, list[Json]]]:
    """Messages with plain text and OpenAI's current form of calls, each with its files."""
    message = _from_share_gpt(document, message)
    if is_item_of_a_tool(message) and "role" not in message:
        # The Responses API lists calls, their results and more as items with no role.
        message = {"role": "assistant", "content": [message]}
    elif "role" not in message and re.fullmatch(
        r"reasoning|\w+_(call|output|tools|request|response|reference)|compaction", str(message.get("type"))
    ):
        document.skip("reasoning" if message["type"] == "reasoning" else "item of a hosted tool")
        return
    record = {key: value for key, value in message.items() if key not in ("function_call", "refusal", "value", "parts")}
    content = next((message[key] for key in ("parts", "content", "value") if message.get(key) is not None), None)
    calls = a_list(document, message.get("tool_calls"), "tool_calls")
    calls = [an_object(document, call, "tool_calls") for call in calls]
    calls = [call | {"id": call.get("id") or f"{made_id}_{place}"} for place, call in enumerate(calls)]
    if message.get("function_call"):
        calls.append({"id": made_id, "function": message["function_call"]})
    *earlier, last = said_in(document, content, made_id)
    if calls:
        last.calls += calls
    is_first = True
    for said in filter(None, (*earlier, last)) if earlier else [last]:
        text = "\n".join(said.texts)
        if said.is_result:
            # Only within an answer does a result need a time, to keep its place there.
            time = {key: record[key] for target, key in match_columns(list(record), {}).items() if target == "at"}
            is_inside = record.get("role") in ("assistant", "tool")
            yield (
                {"role": "tool", "tool_call_id": said.answers, "content": text} | (time if is_inside else {}),
                said.files,
            )
            continue
        own = dict(record)
        if text or not {"text", "message", "body"} & own.keys():
            own.pop("text", None)
            if "role" in message or content is not None:
                own["content"] = text or message.get("refusal") or None
        own |= {"tool_calls": said.calls} if said.calls else {}
        if not is_first:
            own.pop(match_columns(list(own), {}).get("id", ""), None)
        is_first = False
        yield own, said.files


def _or_the_last(last: float, at: float) -> float:
    return at or last
