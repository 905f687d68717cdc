"""Take back what was learned from messages that were edited or set aside."""

from collections.abc import Sequence

import orjson

from prebrief.pipeline.rules.facts.changes import standing_id
from prebrief.pipeline.store import edits, events
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.edits import NewEdit
from prebrief.schemas.base import Json, digest, moment
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Edit

_TIED_AT_MOST = 1000
_A_SHADE = 0.00001


def in_their_place(tx: Tx, row: ConversationRow, message: Message, found: list[NewEdit]) -> list[NewEdit]:
    """Of two facts with one time the later edit wins, so one that a later message overruled is made a shade older."""
    later = events.between(tx, row.reference, message.seq + 1, row.head + 1, _TIED_AT_MOST) if found else ()
    if not (tied := sources_of(row.name, [each for each in later if each.at == message.at])):
        return found
    learned = [(each.id, orjson.loads(each.body)) for _, each in edits.learned_in(tx, row.pk)]
    overruled = {_slot(body) for own, body in learned if source_of(own, body) in tied and "at" not in body}
    at = message.at - _A_SHADE
    earlier = {"valid_from": moment(at).isoformat()}
    return [
        each._replace(at=at, body=each.body | (earlier if each.kind == "fact" else {}))
        if _slot(each.body) in overruled and "at" not in each.body
        else each
        for each in found
    ]


def _slot(body: Json) -> str:
    return str(body.get("key", "")).partition("!")[0]


def retract(tx: Tx, row: ConversationRow, messages: Sequence[Message], found: Sequence[NewEdit], edit: Edit) -> None:
    """What a message still says stays as it is, with its pin. `found` is what it says now."""
    ids = sources_of(row.name, messages)
    learned = [(user, each, orjson.loads(each.body)) for user, each in edits.learned_in(tx, row.pk)]
    taken = {each.id for _, each, _ in learned}
    retracted = {body["fact"] for _, _, body in learned if body.get("retracted")}
    live = [
        (user, each.id, _meaning(each.kind, body))
        for user, each, body in learned
        if each.id not in retracted and source_of(each.id, body) in ids
    ]
    said, known = {_meaning(each.kind, each.body) for each in found}, {meaning for _, _, meaning in live}
    changes = [
        NewEdit(
            user,
            "fact_change",
            digest(own, "retracted", length=16),
            edit.at.timestamp(),
            {"fact": own, "retracted": True},
            row.pk,
        )
        for user, own, meaning in live
        if meaning not in said
    ]
    for each in found:
        if _meaning(each.kind, each.body) not in known:
            # Said, edited away and said again, it needs an id that was not retracted.
            own = f"{each.id}@{digest(edit.id, length=8)}" if each.id in taken else each.id
            changes.append(each._replace(id=own, body=each.body | ({"id": own} if "id" in each.body else {})))
    edits.append(tx, edits.ensure_users(tx, row.tenant, {each.user for each in changes}, lock=True), changes)


def sources_of(conversation: str, messages: Sequence[Message]) -> set[str]:
    """All that `source_of` can give for what was learned from these messages."""
    said = [message for message in messages if message.role == "user"]
    return {message.id for message in said} | {standing_id(conversation, message.id) for message in said}


def source_of(edit_id: str, body: Json) -> str:
    return str(body.get("source_event", edit_id.partition("@")[0]))


def _meaning(kind: str, body: Json) -> tuple[str, object]:
    return kind, (body.get("text", body.get("level")), body.get("about"), body.get("scope"))
