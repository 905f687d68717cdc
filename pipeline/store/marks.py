"""Hashes of the messages that came through the gateway, by which a resent history finds its conversation."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebrief.pipeline.store.database import Tx, columns

_CONVERSATIONS_A_HASH = 20


class Mark(NamedTuple):
    conversation: int
    seq: int
    hash: str
    voice: str | None = None
    """From here on, only for the message that a request ended with."""
    is_lone: int = 0
    request: str | None = None
    feed: str | None = None


def add(tx: Tx, marks: Sequence[Mark]) -> None:
    tx.insert("marks", [mark._asdict() for mark in marks], unless_there=True)


def remove(tx: Tx, conversation: int, hashed: str, seq: int) -> None:
    sql = "DELETE FROM marks WHERE conversation = :pk AND seq = :seq AND hash = :hash"
    tx.run(sql, pk=conversation, hash=hashed, seq=seq)


def conversations_with(tx: Tx, hashes: Collection[str]) -> list[int]:
    """Those with most of them first, and then the newest."""
    sql = "SELECT DISTINCT conversation FROM marks WHERE hash = :hash ORDER BY conversation DESC LIMIT :limit"
    hits = Counter(row[0] for hashed in hashes for row in tx.all(sql, hash=hashed, limit=_CONVERSATIONS_A_HASH))
    return sorted(hits, key=lambda pk: (hits[pk], pk), reverse=True)


def requests_at(tx: Tx, conversation: int, seqs: Collection[int]) -> dict[int, Mark]:
    sql = f"SELECT {columns(Mark)} FROM marks WHERE conversation = :pk AND seq IN :seqs AND voice IS NOT NULL"
    return {mark.seq: mark for mark in tx.rows(Mark, sql, pk=conversation, seqs=seqs)}


def were_set_aside(tx: Tx, conversation: int, hashed: str, after: int) -> bool:
    """Whether such a message once followed the message `after`."""
    sql = """SELECT 1 FROM marks m JOIN events e ON e.conversation = m.conversation AND e.seq = m.seq
        WHERE m.hash = :hash AND m.conversation = :pk AND m.seq > :after AND e.set_aside IS NOT NULL LIMIT 1"""
    return bool(tx.value(sql, pk=conversation, hash=hashed, after=after))


def times_asked(tx: Tx, conversation: int, seq: int) -> int:
    """In turns that were answered."""
    sql = "SELECT count(*) FROM turns WHERE conversation = :pk AND last_seq = :seq AND reply_seq IS NOT NULL"
    return int(tx.value(sql, pk=conversation, seq=seq))
