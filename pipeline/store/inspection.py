"""What the inspector reads. But for searches, every statement follows an index and has a limit."""

import re
import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.store import revisions, turns
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation
from prebrief.schemas.reports import TurnState
from prebrief.schemas.summary import Summary

LAST = 2**62
"""Beyond every seq and pk."""

_OPENING = """seq, id, role, substr(text, 1, :length), at, author, speaker, tokens, anchor, session, gap,
    CASE WHEN length(details) < 100000 THEN details END"""
SEARCHED = 100_000
_LIKE = "LIKE lower(:words) ESCAPE '!'"
_TURNS_A_MESSAGE = 10
_MOST_EDITS = 10


class ListedConversation(NamedTuple):
    pk: int
    name: str
    head: int
    updated_at: float
    text: str | None
    at: float | None
    turn: str | None
    address: str | None
    user: str | None
    users: int


class ListedTurn(NamedTuple):
    pk: int
    id: str
    conversation: int
    mode: str
    state: TurnState
    last_seq: int
    at: float
    tokens: int | None
    name: str
    text: str | None
    is_cancelled: int
    error: str | None
    is_edited: int


class Notes(NamedTuple):
    """What else there is to say of a message, as one revision of its conversation reads it."""

    earlier: list[str]
    """The texts that it had before, oldest first."""
    later: str | None
    """Its newest text, if it has been changed since."""
    is_set_aside: bool
    is_set_aside_later: bool


class TimedTurn(NamedTuple):
    pk: int
    conversation: int
    received_at: float
    claimed_at: float
    built_at: float | None
    tokens: int
    usage: str | None


class Span(NamedTuple):
    first: float
    last: float


def _conversations(tx: Tx, condition: str, /, **parameters: object) -> list[ListedConversation]:
    sql = f"""SELECT c.pk, c.name, c.head, c.updated_at,
        (SELECT substr(coalesce((SELECT r.text FROM revisions r WHERE r.conversation = c.pk AND r.seq = e.seq
                AND r.text IS NOT NULL ORDER BY r.version DESC LIMIT 1), e.text), 1, 200)
            FROM events e WHERE e.conversation = c.pk AND e.set_aside IS NULL ORDER BY e.seq DESC LIMIT 1) AS text,
        (SELECT at FROM events WHERE conversation = c.pk AND seq = c.head) AS at,
        (SELECT id FROM turns WHERE conversation = c.pk ORDER BY conversation DESC, pk DESC LIMIT 1) AS turn, c.address,
        (SELECT name FROM users WHERE pk = (SELECT min(member) FROM members WHERE conversation = c.pk)) AS member,
        (SELECT count(*) FROM members WHERE conversation = c.pk) AS members
        FROM conversations c WHERE {condition}"""
    return tx.rows(ListedConversation, sql, **parameters)


def newest_conversations(
    tx: Tx, tenant: str, before: tuple[float, int] | None, limit: int, words: str = "", user: str | None = None
) -> list[ListedConversation]:
    """`before` is the (updated_at, pk) of the previous page's last. `words` may be in its name, or in a user's."""
    at, pk = before or (float(LAST), LAST)
    of_members = "SELECT 1 FROM members m JOIN users u ON u.pk = m.member WHERE m.conversation = c.pk"
    only = f"AND (lower(c.name) {_LIKE} OR EXISTS ({of_members} AND lower(u.name) {_LIKE}))" * bool(words)
    if user is not None:
        only += """AND c.pk IN (SELECT conversation FROM members
            WHERE member = (SELECT pk FROM users WHERE tenant = :tenant AND name = :user))"""
    older = f"c.tenant = :tenant AND (c.updated_at, c.pk) < (:at, :pk) {only} ORDER BY c.updated_at DESC, c.pk DESC"
    return _conversations(
        tx, f"{older} LIMIT :n", tenant=tenant, at=at, pk=pk, n=limit, words=_anywhere(words), user=user
    )


def _anywhere(words: str) -> str:
    return "%" + re.sub(r"([!%_])", r"!\1", words) + "%"


def messages_holding(tx: Tx, conversation: Conversation, words: Sequence[str], before: int) -> list[int]:
    """The seqs of those that hold all of the words, in any case, the newest first. It reads at most `SEARCHED`."""
    edited = """SELECT text FROM revisions r WHERE r.conversation = e.conversation AND r.seq = e.seq
        AND r.text IS NOT NULL AND r.version <= :revision ORDER BY r.version DESC LIMIT 1"""
    text = f"coalesce(({edited}), e.text)" if conversation.revision else "e.text"
    calls = """CASE WHEN e.details LIKE '{"tool_calls"%' THEN e.details ELSE '' END"""
    holds = " AND ".join(f"lower({text} || {calls}) {_LIKE.replace(':words', f':word{n}')}" for n in range(len(words)))
    rows = tx.all(
        f"""SELECT seq FROM events e WHERE conversation = :pk AND seq < :before AND seq >= :before - {SEARCHED}
        AND {holds} ORDER BY seq DESC""",
        **conversation._asdict(),
        **{f"word{n}": _anywhere(word) for n, word in enumerate(words)},
        before=before,
    )
    return [row[0] for row in rows]


def address_of(tx: Tx, pk: int) -> str | None:
    found: str | None = tx.value("SELECT address FROM conversations WHERE pk = :pk", pk=pk)
    return found


def at_address(tx: Tx, tenant: str, address: str) -> int:
    sql = "SELECT pk FROM conversations WHERE address = :address AND tenant || '' = :tenant"
    return int(tx.value(sql, address=address, tenant=tenant) or 0)


def tenants(tx: Tx, limit: int) -> list[str]:
    following = "SELECT min(tenant) FROM conversations"
    sql = f"""WITH RECURSIVE t(name) AS ({following} UNION ALL
        SELECT ({following} WHERE tenant > t.name) FROM t WHERE t.name IS NOT NULL)
        SELECT name FROM t WHERE name IS NOT NULL LIMIT :limit"""
    return [row[0] for row in tx.all(sql, limit=limit)]


def overtaken(tx: Tx, tenant: str, turn_ids: Collection[str]) -> set[str]:
    """The live turns whose message has since been changed, or followed by another of a user's."""
    sql = """SELECT id FROM turns t WHERE id IN :ids AND tenant || '' = :tenant AND mode = 'live' AND (
        EXISTS (SELECT 1 FROM events WHERE conversation = t.conversation AND seq > t.last_seq AND role = 'user')
        OR EXISTS (SELECT 1 FROM revisions WHERE conversation = t.conversation AND head >= t.last_seq))"""
    return {row[0] for row in tx.all(sql, ids=turn_ids, tenant=tenant)}


def members(tx: Tx, conversation: int, limit: int) -> list[str]:
    rows = tx.all(
        """SELECT (SELECT name FROM users WHERE pk = member) FROM members WHERE conversation = :conversation
        ORDER BY member LIMIT :limit""",
        conversation=conversation,
        limit=limit,
    )
    return [row[0] for row in rows]


def openings_before(tx: Tx, conversation: Conversation, before: int, count: int, length: int) -> list[Message]:
    """The last `count` messages with seq < before, in log order, each cut to `length` characters.

    Their texts are as that revision of the conversation reads them, and those that are set aside are among them.
    """
    rows = tx.all(
        f"""SELECT {_OPENING} FROM events WHERE conversation = :conversation AND seq < :before
        ORDER BY seq DESC LIMIT :count""",
        conversation=conversation.pk,
        before=before,
        count=count,
        length=length,
    )
    return _openings(tx, conversation, rows[::-1], length)


def openings_at(tx: Tx, conversation: Conversation, seqs: Collection[int], length: int) -> dict[int, Message]:
    sql = f"SELECT {_OPENING} FROM events WHERE conversation = :conversation AND seq IN :seqs"
    rows = tx.all(sql, conversation=conversation.pk, seqs=seqs, length=length)
    return {each.seq: each for each in _openings(tx, conversation, rows, length)}


def _openings(tx: Tx, conversation: Conversation, rows: Sequence[tuple[Any, ...]], length: int) -> list[Message]:
    read = revisions.applied(tx, conversation, list(map(_opening, rows)))
    return [each._replace(text=each.text[:length]) for each in read]


def _opening(row: tuple[Any, ...]) -> Message:
    details = orjson.loads(row[11] or "{}")
    return Message._make((*row[:11], *(details.get(name) for name in Message._fields[11:])))


def set_aside_by(tx: Tx, conversation: int, seqs: Collection[int]) -> dict[int, int]:
    """The revision that set each aside, for those that one has."""
    sql = "SELECT seq, set_aside FROM events WHERE conversation = :pk AND seq IN :seqs AND set_aside IS NOT NULL"
    return dict(tx.all(sql, pk=conversation, seqs=seqs))


def notes_on(tx: Tx, conversation: Conversation, messages: Sequence[Message], length: int) -> dict[int, Notes]:
    seqs, revision = [each.seq for each in messages], conversation.revision
    aside, texts = set_aside_by(tx, conversation.pk, seqs), dict[int, list[tuple[int, str]]]()
    edits = "FROM revisions WHERE conversation = :pk AND seq IN :seqs AND text IS NOT NULL"
    for seq, version, text in tx.all(
        f"""SELECT seq, version, substr(text, 1, :length) {edits} UNION ALL SELECT seq, 0, substr(text, 1, :length)
        FROM events WHERE conversation = :pk AND seq IN (SELECT seq {edits})""",
        pk=conversation.pk,
        seqs=seqs,
        length=length,
    ):
        texts.setdefault(seq, []).append((version, text))

    def notes(seq: int) -> Notes:
        own = sorted(texts.get(seq, ()))
        known = [text for version, text in own if version <= revision]
        later = own[-1][1] if len(known) < len(own) else None
        by = aside.get(seq, 0)
        return Notes(known[:-1][-_MOST_EDITS:], later, 0 < by <= revision, by > revision)

    return {seq: notes(seq) for seq in seqs}


def seqs_of(tx: Tx, conversation: int, ids: Collection[str]) -> dict[str, int]:
    sql = "SELECT id, seq FROM events WHERE conversation = :conversation AND id IN :ids"
    return dict(tx.all(sql, conversation=conversation, ids=ids))


def _turns(tx: Tx, condition: str, /, **parameters: object) -> list[ListedTurn]:
    sql = f"""SELECT t.pk, t.id, t.conversation, t.mode, t.state, t.last_seq, t.at, t.tokens,
        (SELECT name FROM conversations WHERE pk = t.conversation) AS name,
        (SELECT substr(text, 1, 200) FROM events WHERE conversation = t.conversation AND seq = t.last_seq) AS text,
        t.is_cancelled, t.error,
        (SELECT 1 FROM revisions WHERE conversation = t.conversation AND seq = t.last_seq LIMIT 1) AS is_edited
        FROM turns t WHERE {condition}"""
    return [_as_it_read(tx, row) if row.is_edited else row for row in tx.rows(ListedTurn, sql, **parameters)]


def _as_it_read(tx: Tx, row: ListedTurn) -> ListedTurn:
    turn = turns.by_pk(tx, row.pk)
    read = openings_at(tx, turn.plan().conversation, [row.last_seq], 200) if turn else {}
    return row._replace(text=read[row.last_seq].text) if read else row


def newest_turns(tx: Tx, tenant: str, limit: int) -> list[ListedTurn]:
    return _turns(tx, "t.tenant = :tenant ORDER BY t.pk DESC LIMIT :limit", tenant=tenant, limit=limit)


def turns_before(tx: Tx, conversation: int, before: int, limit: int) -> list[ListedTurn]:
    """The newest first."""
    earlier = "t.conversation = :conversation AND t.pk < :before ORDER BY t.pk DESC LIMIT :limit"
    return _turns(tx, earlier, conversation=conversation, before=before, limit=limit)


def turn_after(tx: Tx, conversation: int, pk: int) -> str | None:
    sql = "SELECT id FROM turns WHERE conversation = :conversation AND pk > :pk ORDER BY pk LIMIT 1"
    return next((row[0] for row in tx.all(sql, conversation=conversation, pk=pk)), None)


def last_built(tx: Tx, conversation: int, before: int = LAST) -> ListedTurn | None:
    """It looks past no more than a few turns that have no context."""
    return next((row for row in turns_before(tx, conversation, before, 20) if row.tokens is not None), None)


def turns_ending_in(tx: Tx, conversation: int, first: int, last: int, messages: int) -> dict[int, ListedTurn]:
    """The newest turn of each message that has one."""
    within = "conversation = :pk AND last_seq >= :first AND last_seq <= :last ORDER BY last_seq LIMIT :n"
    rows = _turns(tx, within, pk=conversation, first=first, last=last, n=messages * _TURNS_A_MESSAGE)
    return {row.last_seq: row for row in sorted(rows)}


def clock_span(tx: Tx, tenant: str) -> Span | None:
    """The clocks of a tenant's first turn and its last."""
    (row,) = tx.all(
        """SELECT (SELECT min(at) FROM turns WHERE tenant = :tenant),
        (SELECT max(at) FROM turns WHERE tenant = :tenant)""",
        tenant=tenant,
    )
    return None if row[0] is None else Span(*row)


def turns_between(tx: Tx, tenant: str, since: float, until: float, limit: int) -> list[TimedTurn]:
    return tx.rows(
        TimedTurn,
        """SELECT pk, conversation, received_at, claimed_at, built_at, tokens, usage FROM turns
        WHERE tenant = :tenant AND at >= :since AND at < :until ORDER BY at DESC LIMIT :limit""",
        tenant=tenant,
        since=since,
        until=until,
        limit=limit,
    )


def count_between(tx: Tx, tenant: str, since: float, until: float, most: int) -> int:
    sql = """SELECT count(*) FROM (SELECT 1 FROM turns WHERE tenant = :tenant AND at >= :since AND at < :until
        LIMIT :most) counted"""
    return int(tx.value(sql, tenant=tenant, since=since, until=until, most=most))


def summary_versions(tx: Tx, conversation: Conversation, recipe: str, upto: int, limit: int) -> list[Summary]:
    """Those that end at `upto` or before it, the newest first."""
    rows = tx.all(
        """SELECT body FROM summaries WHERE conversation = :pk AND generation = :generation AND recipe = :recipe
        AND upto <= :upto ORDER BY upto DESC LIMIT :limit""",
        pk=conversation.pk,
        generation=conversation.generation,
        recipe=recipe,
        upto=upto,
        limit=limit,
    )
    return [Summary.model_validate_json(zlib.decompress(row[0])) for row in rows]
