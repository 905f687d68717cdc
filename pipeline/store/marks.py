"""Hashes of the messages that came through the gateway, by which a resent history finds its conversation."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebrief.pipeline.store.database import Tx, columns

_CONVERSATIONS_A_HASH = 20
NEXT, APART = 1, 2
"""A lone message was taken as its conversation's next; and then it proved to open another caller's history."""


class Mark(NamedTuple):
    conversation: int
    seq: int
    hash: str
    voice: str | None = None
    """From here on, only in a request's own mark, at its last message. The newest has its whole history's hash."""
    lone: int = 0
    request: str | None = None
    feed: str | None = None


def add(tx: Tx, marks: Sequence[Mark]) -> None:
    tx.insert("marks", [mark._asdict() for mark in marks], unless_there=True)


def add_request(tx: Tx, mark: Mark) -> None:
    """Only the newest keeps its hash, so that of the many chats that open alike those still there are found."""
    own, values = "conversation = :pk AND voice IS NOT NULL", {"pk": mark.conversation, "seq": mark.seq}
    newest = f"SELECT seq FROM marks WHERE {own} AND hash <> '' ORDER BY seq DESC LIMIT 1"
    tx.run(f"DELETE FROM marks WHERE {own} AND seq = :seq", **values)
    tx.run(f"UPDATE marks SET hash = '' WHERE {own} AND seq = ({newest})", pk=mark.conversation)
    add(tx, [mark])


def set_apart(tx: Tx, mark: Mark) -> None:
    sql = f"UPDATE marks SET lone = {APART} WHERE conversation = :pk AND seq = :seq AND voice IS NOT NULL"
    tx.run(sql, pk=mark.conversation, seq=mark.seq)


def note_taken_up(tx: Tx, conversation: int) -> None:
    """Removes the mark that calls it a side call. Seq 0 stands for the whole conversation."""
    tx.run("DELETE FROM marks WHERE conversation = :pk AND seq = 0", pk=conversation)


def conversations_with(tx: Tx, hashed: str) -> list[int]:
    return conversations_with_each(tx, [hashed])[hashed]


def conversations_with_each(tx: Tx, hashes: Collection[str]) -> dict[str, list[int]]:
    """The newest few, for each of a few hashes."""
    named = {f"hash{number}": hashed for number, hashed in enumerate(hashes)}
    sql = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT DISTINCT hash, conversation FROM marks WHERE hash = :{name}
        ORDER BY conversation DESC LIMIT {_CONVERSATIONS_A_HASH}) m"""
        for name in named
    )
    found: dict[str, list[int]] = {hashed: [] for hashed in hashes}
    for hashed, conversation in tx.all(sql, **named):
        found[hashed].append(conversation)
    return found


def requests_at(tx: Tx, conversation: int, seqs: Collection[int]) -> dict[int, Mark]:
    sql = f"SELECT {columns(Mark)} FROM marks WHERE conversation = :pk AND seq IN :seqs AND voice IS NOT NULL"
    return {mark.seq: mark for mark in tx.rows(Mark, f"{sql} ORDER BY seq", pk=conversation, seqs=seqs)}


def were_set_aside(tx: Tx, conversation: int, hashed: str, after: int) -> bool:
    """Whether such a message once followed the message `after`."""
    sql = """SELECT 1 FROM marks m JOIN events e ON e.conversation = m.conversation AND e.seq = m.seq
        WHERE m.hash = :hash AND m.conversation = :pk AND m.seq > :after AND e.set_aside IS NOT NULL LIMIT 1"""
    return bool(tx.value(sql, pk=conversation, hash=hashed, after=after))


def times_asked(tx: Tx, conversation: int, seq: int) -> int:
    """In turns that were answered."""
    sql = "SELECT count(*) FROM turns WHERE conversation = :pk AND last_seq = :seq AND reply_seq IS NOT NULL"
    return int(tx.value(sql, pk=conversation, seq=seq))
