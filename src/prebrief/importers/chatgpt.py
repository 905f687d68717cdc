"""ChatGPT's export. A conversation is a tree of edits and retries, and only the branch on screen is history."""

import re
from collections.abc import Iterator

from prebrief.importers.branches import branch_of
from prebrief.importers.document import Document
from prebrief.importers.json_stream import objects
from prebrief.importers.shapes import a_string, an_epoch, an_object, text_of_parts
from prebrief.schemas.base import Json, digest

# ChatGPT marks citations and widgets with private-use characters, which mean nothing outside its page.
# An entity is a name in the middle of a sentence, so the name stays.
_ENTITY = re.compile('\ue200\\w*entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_WIDGET = re.compile(" ?\ue200\\w+\ue202[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]| ?【[\\d:]+†[^【】\n]*】")


def read(document: Document) -> Iterator[Json]:
    for chat in objects(document):
        if "mapping" not in chat:
            raise document.error('field "mapping" is required in a ChatGPT conversation. Export the file again.')
        mapping = an_object(document, chat["mapping"], "mapping")
        nodes = {key: an_object(document, node, "mapping") for key, node in mapping.items()}
        messages = {key: an_object(document, node.get("message"), "message") for key, node in nodes.items()}
        branch = _branch(document, chat, nodes, messages)
        for key in messages.keys() - branch:
            if messages[key]:
                document.skip("on another branch")
        name = chat.get("conversation_id") or chat.get("id") or digest(next(iter(branch), ""), chat.get("create_time"))
        at = an_epoch(document, chat.get("create_time"), "create_time")
        for key in branch:
            if messages[key] and (said := _said(document, messages[key])):
                at = an_epoch(document, messages[key].get("create_time"), "create_time") or at
                yield {"conversation": f"chatgpt:{name}", "id": key, "at": at, **said}


def _branch(document: Document, chat: Json, nodes: dict[str, Json], messages: dict[str, Json]) -> list[str]:
    parents = {key: a_string(document, node.get("parent"), "parent") for key, node in nodes.items()}

    def time_of(key: str) -> float:
        return at.timestamp() if (at := an_epoch(document, messages[key].get("create_time"), "create_time")) else 0

    return branch_of(document, parents, a_string(document, chat.get("current_node"), "current_node"), time_of)


def _said(document: Document, message: Json) -> Json | None:
    role = an_object(document, message.get("author"), "author").get("role")
    content = an_object(document, message.get("content"), "content")
    hidden = an_object(document, message.get("metadata"), "metadata").get("is_visually_hidden_from_conversation")
    if hidden or role == "system":
        reason = "hidden message"
    elif role not in ("user", "assistant") or message.get("recipient") not in ("all", None):
        reason = "tool use"
    elif (
        content.get("content_type") not in ("text", "multimodal_text", "code", None)
        or message.get("channel") == "analysis"
    ):
        reason = "hidden message"
    elif (text := text_of_parts(document, content.get("parts", content.get("text")), "parts")).strip():
        return {"role": role, "text": text if role == "user" else _WIDGET.sub("", _ENTITY.sub(r"\1", text))}
    else:
        reason = "media" if content.get("content_type") == "multimodal_text" else "no text"
    document.skip(reason)
    return None
