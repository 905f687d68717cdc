"""The recall index: runs of indexed messages, end to end."""

from collections.abc import Callable

from prebrief.pipeline.store import conversations
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.plan import Conversation

LONGEST_MERGE = 8192
"""Messages. It bounds what one turn can have to write."""

_OWNED = "conversation = :pk AND generation = :generation AND indexer = :indexer"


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


def _owner(conversation: Conversation, indexer: str) -> dict[str, object]:
    return {"pk": conversation.pk, "generation": conversation.generation, "indexer": indexer}
