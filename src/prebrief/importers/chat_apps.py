"""The exports of Claude, Open WebUI and LibreChat, each put as a list of messages with a role and content."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from typing import Any

from prebrief.importers.branches import branch_of
from prebrief.importers.document import Document
from prebrief.importers.shapes import a_list, a_string, an_object
from prebrief.importers.times import Times
from prebrief.schemas.base import Json
from prebrief.schemas.quotation import quotation

_DETAILS = re.compile(r'<details type="(\w+)"((?:[^>"]|"[^"]*+")*+)>.*?(?:</details>|\Z)', re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(\w{1,20})="([^"]*+)"')


def app_of(chat: Json) -> str | None:
    messages = chat.get("messagesTree") or chat.get("messages")
    if isinstance(chat.get("chat_messages"), list) and "uuid" in chat:
        return "claude"
    if isinstance(messages, list) and any(isinstance(each, dict) and "isCreatedByUser" in each for each in messages):
        return "librechat"
    inner = chat["chat"] if isinstance(chat.get("chat"), dict) else chat
    is_open_webui = isinstance(inner.get("history"), dict) and "messages" in inner["history"]
    return "openwebui" if is_open_webui or (inner is not chat and "messages" in inner) else None


def as_plain_chat(document: Document, chat: Json) -> Json:
    readers = {"claude": _claude, "librechat": _librechat, "openwebui": _open_webui}
    return readers[app](document, chat) if (app := app_of(chat)) else chat


def _on_screen(document: Document, messages: list[Json], current: Any) -> list[Json]:
    """Each has an `id`, a `parent` and a time `at`. Where none names a parent, they are all one branch."""
    if not any(each.get("parent") for each in messages):
        return messages
    by_id, times = {a_string(document, each["id"], "id"): each for each in messages}, Times(document, lambda: ())

    def time_of(key: str) -> float:
        at = times.read(by_id[key]["at"], "time") if by_id[key]["at"] else None
        return at.replace(tzinfo=at.tzinfo or UTC).timestamp() if at else 0

    parents = {key: a_string(document, each.get("parent"), "parent") for key, each in by_id.items()}
    branch = branch_of(document, parents, a_string(document, current, "current message"), time_of)
    for _ in range(len(messages) - len(branch)):
        document.skip("on another branch")
    return [by_id[key] for key in branch]


def _chat(document: Document, name: Any, user: Any, messages: list[Json], current: Any = None) -> Json:
    shown = _on_screen(document, messages, current)
    # A clock that was wrong does not change the order of a branch.
    chat = {"conversation": name, "is_in_order": any(each.get("parent") for each in messages)}
    chat["messages"] = [{key: value for key, value in each.items() if key != "parent"} for each in shown]
    return chat | ({"user": user} if user and not document.options.user else {})


def _objects(document: Document, value: Any, field: str) -> list[Json]:
    return [an_object(document, each, field) for each in a_list(document, value, field)]


def _file(name: Any, text: Any, **more: Any) -> Json:
    """What was pasted or read from a file is quoted, since it is not the user's own words."""
    if isinstance(text, str) and text.strip():
        return {"type": "text", "text": quotation(text, str(name or "pasted text"))}
    return {"type": "file", "name": name or "unnamed", **more}


def _claude(document: Document, chat: Json) -> Json:
    messages = []
    for each in _objects(document, chat["chat_messages"], "chat_messages"):
        parts = a_list(document, each.get("content"), "content")
        has_text = any(isinstance(part, dict) and part.get("text") for part in parts)
        parts = parts if has_text else [*parts, {"type": "text", "text": each.get("text")}]
        pasted = _objects(document, each.get("attachments"), "attachments")
        named = [own.get("file_name") for own in pasted]
        files = [own for own in _objects(document, each.get("files"), "files") if own.get("file_name") not in named]
        parts += [_file(own.get("file_name"), own.get("extracted_content")) for own in (*pasted, *files)]
        place = {"id": each.get("uuid"), "parent": each.get("parent_message_uuid"), "at": each.get("created_at")}
        messages.append(place | {"role": _required(document, each, "sender"), "content": parts})
    account = an_object(document, chat.get("account"), "account").get("uuid")
    return _chat(
        document, chat["uuid"], account and f"claude:{account}", messages, chat.get("current_leaf_message_uuid")
    )


def _librechat(document: Document, chat: Json) -> Json:
    messages, waiting = [], _objects(document, chat.get("messagesTree") or chat["messages"], "messages")
    for each in waiting:
        children = _objects(document, each.get("children"), "children")
        waiting += [child | {"parentMessageId": each.get("messageId")} for child in children]
        parts = a_list(document, each.get("content"), "content") or [{"type": "text", "text": each.get("text")}]
        files = _objects(document, each.get("files"), "files")
        parts += [_file(own.get("filename"), own.get("text"), media_type=own.get("type")) for own in files]
        if not isinstance(by_user := _required(document, each, "isCreatedByUser"), bool):
            raise document.error('field "isCreatedByUser" must be true or false. Export the file again.')
        place = {"id": each.get("messageId"), "parent": each.get("parentMessageId"), "at": each.get("createdAt")}
        said = [{"type": "error"}] if each.get("error") is True else parts
        messages.append(place | {"role": "user" if by_user else "assistant", "content": said})
    user = next((each["user"] for each in (chat, *waiting) if isinstance(each.get("user"), str)), None)
    return _chat(document, chat.get("conversationId"), user and f"librechat:{user}", messages)


def _open_webui(document: Document, chat: Json) -> Json:
    inner = chat["chat"] if isinstance(chat.get("chat"), dict) else chat
    history, messages = an_object(document, inner.get("history"), "history"), []
    by_id = an_object(document, history.get("messages"), "messages")
    listed = [an_object(document, each, "messages") | {"id": key} for key, each in by_id.items()]
    for each in listed or _objects(document, inner.get("messages"), "messages"):
        role, text = _required(document, each, "role"), each.get("content")
        parts = list(_parts_in(text)) if role == "assistant" and isinstance(text, str) else [text]
        parts = text if isinstance(text, list) else parts
        for own in _objects(document, each.get("files"), "files"):
            data = an_object(document, an_object(document, own.get("file"), "file").get("data"), "data")
            is_image = own.get("type") == "image"
            parts.append(own if is_image else _file(own.get("name"), data.get("content") or own.get("content")))
        place = {"id": each.get("id"), "parent": each.get("parentId"), "at": each.get("timestamp")}
        messages.append(place | {"role": role, "content": parts})
    user = chat.get("user_id") and f"openwebui:{chat['user_id']}"
    return _chat(document, chat.get("id") or inner.get("id"), user, messages, history.get("currentId"))


def _parts_in(text: str) -> Iterator[Json]:
    """Open WebUI writes reasoning and tool calls into an answer's text, as HTML."""
    pieces = _DETAILS.split(text)
    for at in range(0, len(pieces), 3):
        yield {"type": "text", "text": pieces[at].strip() if len(pieces) > 1 else text}
        if at + 1 < len(pieces):
            given = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(pieces[at + 2])}
            call = {name: _unquoted(given[name]) for name in ("id", "name", "arguments", "result") if name in given}
            yield call | {"type": "tool_call" if pieces[at + 1] == "tool_calls" and "name" in call else pieces[at + 1]}


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return inner if isinstance(inner := json.loads(text), str) else text
    return text


def _required(document: Document, message: Json, field: str) -> Any:
    if message.get(field) in (None, ""):
        raise document.error(f'field "{field}" is required, since it says whose a message is. Export the file again.')
    return message[field]
