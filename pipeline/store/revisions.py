"""Revisions of a conversation's messages. The messages' own rows keep their first text."""

from collections.abc import Collection, Sequence

from prebrief.pipeline.store.database import Tx, columns
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Edit
from prebrief.schemas.plan import Conversation
from prebrief.schemas.revision import Revised, Revision

_SEEN = "conversation = :pk AND version <= :revision"


def add(tx: Tx, conversation: int, edit_id: str, at: float, revised: Revised, message: Message | None = None) -> None:
    """`message` is the one that takes the old one's place. A rewind or an erasure has none."""
    row = {"conversation": conversation, "id": edit_id, "at": at} | revised._asdict()
    tx.insert("revisions", [row | {"text": message and message.text, "tokens": message.tokens if message else 0}])


def set_aside(tx: Tx, conversation: int, version: int, seqs: Collection[int]) -> None:
    """A reply that is set aside leaves its place free for another."""
    sql = "UPDATE events SET set_aside = :version, answers = NULL WHERE conversation = :pk AND seq IN :seqs"
    tx.run(sql, pk=conversation, version=version, seqs=seqs)


def seqs_set_aside(tx: Tx, conversation: Conversation) -> list[int]:
    sql = "SELECT seq FROM events WHERE conversation = :pk AND set_aside IS NOT NULL AND set_aside <= :revision"
    return [row[0] for row in tx.all(sql, pk=conversation.pk, revision=conversation.revision)]


def texts_of(tx: Tx, conversation: int, seq: int) -> list[str]:
    """All that edits have made of a message, oldest first."""
    sql = "SELECT text FROM revisions WHERE conversation = :pk AND seq = :seq AND kind = 'edit' ORDER BY version"
    return [row[0] for row in tx.all(sql, pk=conversation, seq=seq)]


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
        f"""SELECT c.name, r.id, r.at, r.kind, r.text, c.pk, c.generation, r.version, r.head,
            (SELECT max(seq) FROM events WHERE conversation = c.pk AND seq <= r.head),
            CASE WHEN r.text IS NOT NULL THEN (SELECT id FROM events WHERE conversation = c.pk AND seq = r.seq)
            ELSE (SELECT id FROM events WHERE conversation = c.pk AND seq >= r.seq AND set_aside = r.version
                ORDER BY anchor, seq LIMIT 1) END
        FROM revisions r JOIN conversations c ON c.pk = r.conversation
        WHERE c.tenant = :tenant {"" if conversation is None else "AND c.pk = :pk"} ORDER BY r.version""",
        tenant=tenant,
        pk=conversation,
    )
    found: dict[tuple[str, int], list[Json]] = {}
    for name, edit_id, at, kind, text, pk, generation, version, head, after, message in rows:
        # An erasure may have taken all that a rewind set aside.
        if message is not None:
            body = Revision(kind=kind, message=message, text=text if kind == "edit" else None)
            if kind == "rewind" and generation:
                body = _in_log_order(tx, pk, version, head)
            edit = Edit(
                kind="revision", id=edit_id, at=moment(at), conversation=name, body=body.model_dump(exclude_none=True)
            )
            found.setdefault((name, after), []).append(edit.model_dump(mode="json", exclude_none=True))
    return found


def _in_log_order(tx: Tx, conversation: int, version: int, head: int) -> Revision:
    """What answered an erased message is read elsewhere after an import, so this names what a rewind left."""
    first, *kept = tx.all(
        """SELECT id FROM events WHERE conversation = :pk AND seq <= :head
        AND seq >= (SELECT min(seq) FROM events WHERE conversation = :pk AND set_aside = :version)
        AND (set_aside IS NULL OR set_aside > :version
            OR seq = (SELECT min(seq) FROM events WHERE conversation = :pk AND set_aside = :version))
        ORDER BY seq""",
        pk=conversation,
        version=version,
        head=head,
    )
    return Revision(kind="rewind", message=first[0], keeps=[row[0] for row in kept])
