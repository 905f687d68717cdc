"""The recall index: runs of indexed messages, end to end. Also the texts that recall reads from the log."""

from collections.abc import Callable, Collection

from prebrief.pipeline.store import conversations
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.plan import Conversation, Plan

LONGEST_MERGE = 8192
"""Messages. It bounds what one turn can have to write."""

_OWNED = "conversation = :pk AND generation = :generation AND indexer = :indexer"
# Nothing after the request counts, so that a tool loop keeps what was recalled for it.
_READ_BEFORE = """conversation = :conversation AND seq <= :as_of AND anchor < :request
    AND (seq < :request OR role = 'assistant') AND role <> 'tool'"""


def after(tx: Tx, conversation: Conversation, indexer: str, seq: int) -> list[tuple[int, bytes]]:
    """The first seq and the data of each segment that reaches past `seq`, in order."""
    rows = tx.all(
        f"SELECT first_seq, data FROM segments WHERE {_OWNED} AND last_seq > :seq",
        **_owner(conversation, indexer),
        seq=seq,
    )
    return sorted((row[0], bytes(row[1])) for row in rows)


def extend(tx: Tx, conversation: Conversation, indexer: str, last: int, data_since: Callable[[int], bytes]) -> None:
    """Store up to seq `last`. Small segments merge as they come, so a conversation has few."""
    if not conversations.hold(tx, conversation):
        return
    owner = _owner(conversation, indexer)
    stored = tx.all(f"SELECT first_seq, last_seq FROM segments WHERE {_OWNED} ORDER BY first_seq DESC", **owner)
    first = end = stored[0][1] + 1 if stored else 1
    if first > last:
        return
    for start, _ in stored:
        if first - start > 2 * (last + 1 - first) or last - start >= LONGEST_MERGE:
            break
        first = start
    if first < end:
        tx.run(f"DELETE FROM segments WHERE {_OWNED} AND first_seq >= :first", **owner, first=first)
    tx.run(
        """INSERT INTO segments (conversation, generation, indexer, first_seq, last_seq, data)
        VALUES (:pk, :generation, :indexer, :first, :last, :data)""",
        **owner,
        first=first,
        last=last,
        data=data_since(first),
    )


def texts_before(tx: Tx, conversation: int, request: int, as_of: int, count: int) -> list[str]:
    """The last texts that are read before the message `request`, in order."""
    rows = tx.all(
        f"SELECT anchor, seq, text FROM events WHERE {_READ_BEFORE} ORDER BY seq DESC LIMIT :count",
        conversation=conversation,
        request=request,
        as_of=as_of,
        count=count,
    )
    return [text for _, _, text in sorted(rows)]


def quotable(tx: Tx, plan: Plan, request: int, seqs: Collection[int]) -> dict[int, tuple[str, str]]:
    """The id and text of each of those messages, unless the recent window has the same text before `request`."""
    unsaid = f"AND text NOT IN (SELECT text FROM events WHERE {_READ_BEFORE} AND seq >= :start)"
    rows = tx.all(
        f"SELECT seq, id, text FROM events WHERE conversation = :conversation AND seq IN :seqs {unsaid}",
        conversation=plan.conversation.pk,
        seqs=seqs,
        request=request,
        as_of=plan.as_of,
        start=plan.start,
    )
    return {seq: (name, text) for seq, name, text in rows}


def _owner(conversation: Conversation, indexer: str) -> dict[str, object]:
    return {"pk": conversation.pk, "generation": conversation.generation, "indexer": indexer}
