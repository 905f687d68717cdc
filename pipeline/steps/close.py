"""End a turn before its answer, so that no reply to it is ever logged. Its conversation must be locked."""

from collections.abc import Iterable, Sequence

from prebrief.pipeline.store import erasure, events, inbox, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.event import Message
from prebrief.schemas.options import Choice
from prebrief.schemas.plan import Posted
from prebrief.schemas.reports import TurnState


def reply_id(turn: str) -> str:
    return f"reply-{turn}"


def tombstone_of(tenant: str, conversation: str, event_id: str) -> str:
    """Refuses a reply that has this id, or that answers it."""
    return erasure.tombstone(tenant, conversation, event_id, "cancel")


def posted(closed: Iterable[TurnRow]) -> list[Posted]:
    return [Posted(turn.tenant, turn.stream_id) for turn in closed if turn.stream_id]


def cancel(tx: Tx, row: ConversationRow, turn: TurnRow, reply_seq: int | None = None) -> list[Posted]:
    ids = [reply_id(turn.id), *(message.id for message in events.at_seqs(tx, row.pk, [turn.last_seq]))]
    erasure.add_tombstones(tx, [tombstone_of(row.tenant, row.name, each) for each in ids])
    turns.cancel(tx, turn, reply_seq)
    return posted([turn])


def start_anew(
    tx: Tx, row: ConversationRow, turn: TurnRow | None, messages: Sequence[Message], choice: Choice
) -> list[Posted]:
    """Put messages back to wait for a new turn, in the place of the one that they had."""
    if turn is not None:
        erasure.add_tombstones(tx, [tombstone_of(row.tenant, row.name, reply_id(turn.id))])
        turns.end(tx, turn, TurnState.RETRIED, turn.error)
    erasure.remove_tombstone(tx, tombstone_of(row.tenant, row.name, messages[-1].id))
    now, burst = tx.now(), messages[0].seq
    inbox.add(
        tx, [inbox.Waiting(row.pk, each.seq, each.anchor, burst, 0, now, now, choice.dump()) for each in messages]
    )
    inbox.look_now(tx, row.pk)
    return posted([turn] if turn else [])
