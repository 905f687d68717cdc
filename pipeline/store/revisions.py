"""Revisions of a conversation's messages. The messages' own rows keep their first text."""

from collections.abc import Sequence

from prebrief.pipeline.store.database import Tx, columns
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Edit
from prebrief.schemas.plan import Conversation
from prebrief.schemas.revision import Revised, Revision

_SEEN = "conversation = :pk AND version <= :revision"


def add(tx: Tx, conversation: int, edit: Edit, revised: Revised, message: Message | None) -> None:
    """`message` is the one that takes the old one's place. A rewind has none."""
    row = {"conversation": conversation, "id": edit.id, "at": edit.at.timestamp()} | revised._asdict()
    tx.insert("revisions", [row | {"text": message and message.text, "tokens": message.tokens if message else 0}])
    if revised.kind == "rewind":
        sql = "UPDATE events SET set_aside = :version WHERE conversation = :pk AND seq >= :seq AND set_aside IS NULL"
        tx.run(sql, pk=conversation, version=revised.version, seq=revised.seq)


def has(tx: Tx, conversation: int, edit_id: str) -> bool:
    return bool(tx.value("SELECT 1 FROM revisions WHERE conversation = :pk AND id = :id", pk=conversation, id=edit_id))


def of(tx: Tx, conversation: Conversation) -> list[Revised]:
    """Oldest first."""
    sql = f"SELECT {columns(Revised)} FROM revisions WHERE {_SEEN} ORDER BY version"
    return tx.rows(Revised, sql, pk=conversation.pk, revision=conversation.revision) if conversation.revision else []


def applied(tx: Tx, conversation: Conversation, messages: Sequence[Message], within: int = 2**62) -> list[Message]:
    """With their newest texts; of edits, only those made `within` so many messages of their own."""
    if not conversation.revision or not messages:
        return list(messages)
    rows = tx.all(
        f"""SELECT seq, text, tokens FROM revisions WHERE {_SEEN} AND seq IN :seqs AND text IS NOT NULL
        AND head - seq <= :within ORDER BY version""",
        pk=conversation.pk,
        revision=conversation.revision,
        seqs=[message.seq for message in messages],
        within=within,
    )
    newest = {seq: (text, tokens) for seq, text, tokens in rows}
    return [each.reworded(*newest[each.seq]) if each.seq in newest else each for each in messages]


def exported(tx: Tx, tenant: str, conversation: int | None) -> dict[tuple[str, int], list[Json]]:
    """By the conversation and the message that each came after, since a rewind sets aside only what was there."""
    rows = tx.all(
        f"""SELECT c.name, r.id, r.at, r.kind, r.text,
            (SELECT max(seq) FROM events WHERE conversation = c.pk AND seq <= r.head),
            (SELECT id FROM events WHERE conversation = c.pk AND seq >= r.seq AND seq <= r.head
                AND (r.text IS NOT NULL OR set_aside = r.version) ORDER BY seq LIMIT 1)
        FROM revisions r JOIN conversations c ON c.pk = r.conversation
        WHERE c.tenant = :tenant {"" if conversation is None else "AND c.pk = :pk"} ORDER BY r.version""",
        tenant=tenant,
        pk=conversation,
    )
    found: dict[tuple[str, int], list[Json]] = {}
    for name, edit_id, at, kind, text, after, message in rows:
        # An erasure may have taken all that a rewind set aside.
        if message is not None:
            body = Revision(kind=kind, message=message, text=text if kind == "edit" else None)
            edit = Edit(
                kind="revision", id=edit_id, at=moment(at), conversation=name, body=body.model_dump(exclude_none=True)
            )
            found.setdefault((name, after), []).append(edit.model_dump(mode="json", exclude_none=True))
    return found
