"""Telegram Desktop's result.json: one chat, or a whole account with its chats under `chats.list`."""

import re
from collections.abc import Iterator

from prebrief.importers.document import Document, folded
from prebrief.importers.json_stream import Cursor
from prebrief.importers.shapes import a_string, an_epoch, an_object, text_of_parts
from prebrief.importers.times import Times
from prebrief.schemas.base import Json, digest
from prebrief.schemas.quotation import quotation

_SIGNS = re.compile(
    r'"(date_unixtime|text_entities|personal_information)"\s*:|"about"\s*:\s*"[^"]{0,200}(Telegram|data you requested)'
    r'|"type"\s*:\s*"(personal_chat|bot_chat|saved_messages|(private|public)_(group|supergroup|channel))"'
    r'|"chats"\s*:\s*\{\s*"(about|list)"'
)
# Older exports, and those trimmed by a script, have only these.
_WEAK_SIGNS = re.compile(r'"from_id"\s*:|"type"\s*:\s*"(message|service)"|"text"\s*:\s*\[')
_MEDIA = {"photo", "file", "media_type", "location_information", "contact_information", "poll"}


def is_telegram(head: str) -> bool:
    if not head.lstrip().startswith("{") or not re.search(r'"(messages|chats|about)"\s*:', head):
        return False
    if _SIGNS.search(head):
        return True
    is_foreign = re.search(r'"(role|conversation\w*|ts)"\s*:', head)
    return not is_foreign and '"date"' in head and bool(_WEAK_SIGNS.search(head))


def read(document: Document) -> Iterator[Json]:
    times, looked_ahead = Times(document, lambda: ()), list[Json]()
    for place, (cursor, about) in enumerate(_chats(document)):
        if "id" not in about:
            # A script that sorted the keys may have put the chat's id after its messages.
            looked_ahead = looked_ahead or _all_about(document.aside())
            about = looked_ahead[place]
        name = about.get("id") or about.get("name")
        given = None if about["is_listed"] else document.options.conversation
        for number in cursor.items():
            document.item = f"message {number}"
            message = an_object(document, cursor.value(), "messages")
            name = name or digest(message.get("date"), message.get("text"), length=12)
            if fields := _message(document, message, times):
                yield {"conversation": given or f"telegram:{name}", **fields}
        document.item = ""


def _all_about(document: Document) -> list[Json]:
    found = []
    for cursor, about in _chats(document):
        cursor.skip()
        found.append(about)
    return found


def _chats(document: Document) -> Iterator[tuple[Cursor, Json]]:
    """Stops before each chat's messages, which the caller consumes. What is known about it fills in as it is read."""
    with document.text() as text:
        cursor = Cursor(document, text)
        while cursor.peek():
            yield from _chat(document, cursor, is_listed=False)


def _chat(document: Document, cursor: Cursor, is_listed: bool) -> Iterator[tuple[Cursor, Json]]:
    about: Json = {"is_listed": is_listed}
    for key in cursor.keys():  # noqa: SIM118 - not a dict
        if key in ("id", "name"):
            about[key] = a_string(document, cursor.value(), key)
        elif key in ("chats", "left_chats") and not is_listed:
            yield from _listed(document, cursor)
        elif key == "messages":
            yield cursor, about
        else:
            cursor.skip()


def _listed(document: Document, cursor: Cursor) -> Iterator[tuple[Cursor, Json]]:
    for key in cursor.keys():  # noqa: SIM118
        if key != "list":
            cursor.skip()
            continue
        for _ in cursor.items():
            yield from _chat(document, cursor, is_listed=True)


def _message(document: Document, message: Json, times: Times) -> Json | None:
    if folded(a_string(document, message.get("type"), "type")) == "service":
        document.skip("notice")
        return None
    parts = message.get("text") or message.get("text_entities")
    if not parts and message.get("rich_message"):
        document.skip("rich message")
        return None
    if isinstance(parts, list):
        parts = [
            f"{part.get('text')} ({part['href']})" if isinstance(part, dict) and "href" in part else part
            for part in parts
        ]
    text = text_of_parts(document, parts, "text", between="")
    if not text.strip():
        document.skip("media" if _MEDIA & message.keys() else "no text")
        return None
    if source := next((key for key in ("forwarded_from", "saved_from") if key in message), None):
        text = quotation(text, f"forwarded from {a_string(document, message[source], source) or 'someone else'}")
    at = an_epoch(document, message.get("date_unixtime"), "date_unixtime")
    if at is None and message.get("date"):
        at = times.read(message["date"], "date")
    sender = a_string(document, message.get("from_id") or message.get("from"), "from_id")
    user = f"telegram:{re.sub(r'^user(?=[0-9]+$)', '', sender)}" if sender else None
    return {"id": message.get("id"), "text": text, "at": at, "speaker": message.get("from"), "user": user}
