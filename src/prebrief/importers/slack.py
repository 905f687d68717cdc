"""Slack's export: <channel>/<date>.json for each day, beside users.json and channels.json."""

import re
from collections.abc import Iterator
from pathlib import Path

from prebrief.importers.document import Document, Understood
from prebrief.importers.json_stream import objects
from prebrief.importers.shapes import a_list, a_string, an_epoch, an_object
from prebrief.importers.sources import SLACK_DAY, local_source
from prebrief.schemas.base import Json

_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_SORTED_BYTES = 32 * 1024 * 1024
_SPOKEN = {"", "bot_message", "me_message", "thread_broadcast", "reply_broadcast", "file_share", "file_comment"}


def read(document: Document) -> Iterator[Json]:
    """In time order: a day's file may put a thread's replies beside their parent, and the API lists newest first."""
    if document.source.size > _SORTED_BYTES:
        yield from _messages(document)
        return
    placed = [(fields, document.line, document.item) for fields in _messages(document)]
    if all(fields["at"] for fields, _, _ in placed):
        placed.sort(key=lambda each: each[0]["at"])
    for fields, document.line, document.item in placed:
        yield fields


def _messages(document: Document) -> Iterator[Json]:
    path, names = document.source.path, _names(document)
    conversation = f"slack:{path.parent.name if SLACK_DAY.search(path.name) else path.stem}"
    if not document.source.neighbours:
        conversation = document.options.conversation or conversation
    for message in objects(document):
        subtype = a_string(document, message.get("subtype"), "subtype")
        if subtype not in _SPOKEN or message.get("type", "message") != "message":
            document.skip("edit or deletion" if subtype in ("message_changed", "message_deleted") else "notice")
            continue
        text = a_string(document, message.get("text"), "text") or _attached_text(document, message)
        if not text.strip():
            document.skip("media" if message.get("files") else "no text")
            continue
        user = a_string(document, message.get("user") or message.get("bot_id"), "user")
        profile = an_object(document, message.get("user_profile") or message.get("bot_profile"), "user_profile")
        yield {
            "conversation": conversation,
            "id": str(message.get("ts") or ""),
            "text": plain_text(text, names),
            "at": an_epoch(document, message.get("ts"), "ts"),
            "speaker": message.get("username") or names.get(user) or _name(profile) or user,
            "user": user and f"slack:{user}",
        }


def _name(person: Json) -> str:
    return str(person.get("real_name") or person.get("display_name") or person.get("name") or "")


def _names(document: Document) -> dict[str, str]:
    """People's and channels' names by id. They are read once for all the days of an export."""
    source = document.source
    root = source.path.parent.parent
    if root not in document.names:
        names = document.names[root] = {}
        for file in ("users.json", "org_users.json", "channels.json", "groups.json"):
            listing = source.neighbours.get(root / file)
            if not listing and SLACK_DAY.search(source.path.name) and Path(root / file).is_file():
                listing = local_source(Path(root / file))
            if listing:
                listed = Document(listing, document.options, Understood(listing.name))
                for entry in objects(listed):
                    profile = an_object(listed, entry.get("profile"), "profile")
                    names[str(entry.get("id"))] = _name(profile) or _name(entry)
    return document.names[root]


def _attached_text(document: Document, message: Json) -> str:
    """Bots often leave `text` empty, and speak in attachments or blocks."""
    texts = []
    for field in ("attachments", "blocks"):
        for part in a_list(document, message.get(field), field):
            text = an_object(document, part, field).get("text") or (part or {}).get("fallback")
            texts.append(text.get("text") if isinstance(text, dict) else text)
    return "\n".join(text for text in texts if isinstance(text, str))


def plain_text(text: str, names: dict[str, str]) -> str:
    def shown(found: re.Match[str]) -> str:
        target, label = found.groups()
        if target[0] in "@#":
            return target[0] + (names.get(target[1:]) or label or target[1:])
        if target[0] == "!":
            return label or f"@{target[1:]}"
        return (label or target) if not label or target.endswith(label) else f"{label} ({target})"

    return _MARKUP.sub(shown, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
