"""Each user's log: the messages of their private conversations, numbered by place in the order of their arrival.

It holds no text, and only grows. A message that is taken back gets the place at which it `ended`, and an edited one
is entered anew. So one number fixes all that a turn sees of it.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.events import IS_NOT_RECENT, message_of, skimmed
from prebrief.schemas.event import Placed
from prebrief.schemas.plan import Plan, UserVersion
from prebrief.schemas.recalled import SEARCHED_CHARACTERS


class Line(NamedTuple):
    conversation: int
    seq: int
    revision: int = 0
    """The edit that gave it its text."""


class Extent(NamedTuple):
    """What a reader needs of the log. It stays the same from turn to turn until the recent window moves."""

    generation: int
    """Rises when messages are erased from it."""
    upto: int
    last_ending: int


def enter(tx: Tx, lines: Sequence[tuple[UserVersion, Line]]) -> None:
    """The users are locked, and were read since they last changed."""
    heads: dict[int, int] = {}
    rows = []
    for user, line in lines:
        heads[user.pk] = place = heads.get(user.pk, user.place) + 1
        rows.append({"owner": user.pk, "place": place, **line._asdict()})
    tx.insert("user_log", rows)
    tx.update("users", [{"pk": pk, "place": place} for pk, place in heads.items()])


def end(tx: Tx, conversation: int, seqs: Collection[int] | None = None) -> None:
    """No later turn recalls these messages, or by default any of the conversation."""
    those = f"{_those(seqs)} AND ended IS NULL"
    sql = f"UPDATE users SET place = place + 1 WHERE pk IN (SELECT owner FROM user_log WHERE {those}) RETURNING place"
    # A conversation's open lines all have one owner.
    for (place,) in tx.all(sql, pk=conversation, seqs=seqs):
        tx.run(f"UPDATE user_log SET ended = :place WHERE {those}", pk=conversation, seqs=seqs, place=place)


def lines_of(tx: Tx, conversation: int) -> list[Line]:
    """For the messages that it has now."""
    sql = """SELECT e.conversation, e.seq, coalesce(r.version, 0) FROM events e
        LEFT JOIN revisions r ON r.conversation = :pk AND r.version = (
            SELECT max(version) FROM revisions WHERE conversation = :pk AND seq = e.seq AND text IS NOT NULL)
        WHERE e.conversation = :pk AND e.set_aside IS NULL AND coalesce(r.kind, 'edit') = 'edit' ORDER BY e.seq"""
    return tx.rows(Line, sql, pk=conversation)


def places_of(tx: Tx, conversation: int, seqs: Collection[int] | None = None) -> dict[int, list[int]]:
    """Every place that these messages have had, in order, by owner."""
    places: dict[int, list[int]] = {}
    for owner, place in sorted(
        tx.all(f"SELECT owner, place FROM user_log WHERE {_those(seqs)}", pk=conversation, seqs=seqs)
    ):
        places.setdefault(owner, []).append(place)
    return places


def first_place(tx: Tx, owner: int, conversation: int, seq: int) -> int:
    return places_of(tx, conversation, [seq]).get(owner, [0])[0]


def extent(tx: Tx, user: UserVersion, conversation: int, before: int) -> Extent | None:
    """For one who reads `conversation` only up to the message `before`. None if the user has been erased."""
    sql = """SELECT generation,
        coalesce((SELECT place FROM user_log WHERE owner = :user AND place <= :place
            AND (conversation <> :pk OR seq < :before) ORDER BY place DESC LIMIT 1), 0),
        coalesce((SELECT max(ended) FROM user_log WHERE owner = :user AND ended IS NOT NULL AND ended <= :place), 0)
        FROM users WHERE pk = :user"""
    return next(iter(tx.rows(Extent, sql, user=user.pk, place=user.place, pk=conversation, before=before)), None)


def ended_by(tx: Tx, owner: int, place: int) -> list[int]:
    sql = "SELECT place FROM user_log WHERE owner = :owner AND ended IS NOT NULL AND ended <= :place"
    return [row[0] for row in tx.all(sql, owner=owner, place=place)]


def between(tx: Tx, owner: int, first: int, before: int, limit: int) -> list[Placed]:
    lines = (
        "(SELECT * FROM user_log WHERE owner = :owner AND place >= :first AND place < :before ORDER BY place LIMIT :n)"
    )
    return sorted(_read(tx, lines, "1 = 1", owner=owner, first=first, before=before, n=limit))


def at_places(tx: Tx, owner: int, places: Collection[int], beside: Plan | None = None) -> list[Placed]:
    """Less those whose text the recent window of `beside` has."""
    lines = "(SELECT * FROM user_log WHERE owner = :owner AND place IN :places)"
    if tx.is_postgres:
        lines = """unnest({array :places bigint}) p (wanted),
            LATERAL (SELECT * FROM user_log WHERE owner = :owner AND place = p.wanted LIMIT 1)"""
    if beside is None:
        return _read(tx, lines, "1 = 1", owner=owner, places=set(places))
    seen = {"pk": beside.conversation.pk, "revision": beside.conversation.revision, "as_of": beside.as_of}
    seen |= {"asked": (beside.asked or beside.seqs)[0], "start": beside.start}
    return _read(tx, lines, f"(l.revision > 0 OR {IS_NOT_RECENT})", owner=owner, places=set(places), **seen)


def _read(tx: Tx, lines: str, condition: str, /, **parameters: object) -> list[Placed]:
    # Left to choose, PostgreSQL would read all of a small table rather than probe its index a hundred times.
    own = "e.conversation = l.conversation AND e.seq = l.seq"
    said = f"LATERAL (SELECT * FROM events e WHERE {own} LIMIT 1)" if tx.is_postgres else "events"
    rows = tx.all(
        f"""SELECT {skimmed(SEARCHED_CHARACTERS)}, l.place, l.conversation,
            (SELECT name FROM conversations WHERE pk = l.conversation),
            CASE WHEN l.revision > 0 THEN
                (SELECT text FROM revisions WHERE conversation = l.conversation AND version = l.revision) END
        FROM {lines} l CROSS JOIN {said} e WHERE {own} AND {condition}""",
        **parameters,
    )
    return [
        Placed(place, conversation, name, message if edited is None else message.reworded(edited, 0))
        for message, (place, conversation, name, edited) in ((message_of(row), row[-4:]) for row in rows)
    ]


def _those(seqs: Collection[int] | None) -> str:
    return "conversation = :pk" if seqs is None else "conversation = :pk AND seq IN :seqs"
