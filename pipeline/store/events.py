"""The event log: append-only, and numbered in each conversation."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson

from prebrief.pipeline.store import conversations
from prebrief.pipeline.store.database import Database, Tx, to_json
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Entry, Message

T = TypeVar("T")

_HABIT_CHARACTERS, _HABIT_REACH = 2000, 200

_MESSAGE = "seq, id, role, text, at, author, speaker, tokens, anchor, session, gap, details"
_ENTRY = f"{_MESSAGE}, tokens_before, at_given, answers, author_version, unread, is_prompt, session_position"
_STORED = ("conversation", *_ENTRY.split(", "))
_DETAILS = ("tool_calls", "tool_call_id", "reply_to", "extra")
_NO_DETAILS = (None,) * len(_DETAILS)


class WindowStart(NamedTuple):
    seq: int
    tokens_before: int


def _message(row: tuple[Any, ...]) -> Message:
    if row[11] is None:
        return tuple.__new__(Message, row[:11] + _NO_DETAILS)
    details = orjson.loads(row[11])
    return Message._make(row[:11] + tuple(details.get(name) for name in _DETAILS))


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(_message(row), row[12], bool(row[13]), row[14], row[15], bool(row[16]), bool(row[17]), row[18])


def append(tx: Tx, entries: Sequence[tuple[int, Entry]]) -> None:
    rows = []
    for conversation, entry in entries:
        message = entry.message
        details = {name: value for name, value in zip(_DETAILS, message[11:], strict=True) if value is not None}
        notes = (int(note) if isinstance(note, bool) else note for note in entry[1:])
        values = (conversation, *message[:11], to_json(details) if details else None, *notes)
        rows.append(dict(zip(_STORED, values, strict=True)))
    tx.insert("events", rows)


def between(tx: Tx, conversation: int, first: int, before: int, limit: int = 1_000_000) -> list[Message]:
    """Messages with first <= seq < before, in log order."""
    rows = tx.all(
        f"""SELECT {_MESSAGE} FROM events WHERE conversation = :conversation AND seq >= :first AND seq < :before
        ORDER BY seq LIMIT :limit""",
        conversation=conversation,
        first=first,
        before=before,
        limit=limit,
    )
    return [_message(row) for row in rows]


def visible(tx: Tx, conversation: int, first: int, as_of: int, until: tuple[int, int]) -> list[Message]:
    """Messages with first <= seq <= as_of that read no later than a place, given as (anchor, seq)."""
    rows = tx.all(
        f"""SELECT {_MESSAGE} FROM events WHERE conversation = :conversation AND seq >= :first AND seq <= :as_of
        AND (anchor < :anchor OR anchor = :anchor AND seq <= :seq) ORDER BY seq""",
        conversation=conversation,
        first=first,
        as_of=as_of,
        anchor=until[0],
        seq=until[1],
    )
    return [_message(row) for row in rows]


def preceding(tx: Tx, conversation: int, before: int, count: int, first: int = 1) -> list[Message]:
    """The last `count` messages with first <= seq < before, in log order."""
    rows = tx.all(
        f"""SELECT {_MESSAGE} FROM events WHERE conversation = :conversation AND seq >= :first AND seq < :before
        ORDER BY seq DESC LIMIT :count""",
        conversation=conversation,
        first=first,
        before=before,
        count=count,
    )
    return [_message(row) for row in reversed(rows)]


def results_saying(tx: Tx, conversation: int, text: str) -> list[Message]:
    sql = f"SELECT {_MESSAGE} FROM events WHERE conversation = :conversation AND role = 'tool' AND text = :text"
    return [_message(row) for row in tx.all(sql, conversation=conversation, text=text)]


def at_seqs(tx: Tx, conversation: int, seqs: Collection[int]) -> list[Message]:
    return [entry.message for entry in entries_at(tx, conversation, seqs)]


def entries_at(tx: Tx, conversation: int, seqs: Collection[int]) -> list[Entry]:
    rows = tx.all(
        f"SELECT {_ENTRY} FROM events WHERE conversation = :conversation AND seq IN :seqs ORDER BY seq",
        conversation=conversation,
        seqs=seqs,
    )
    return [_entry(row) for row in rows]


def entries_in(tx: Tx, places: Collection[tuple[int, int]]) -> dict[tuple[int, int], Entry]:
    """Entries by (conversation, seq), for a whole batch of turns in one statement."""
    return _matching(tx, "seq", "bigint", places)


def entries_by_id(tx: Tx, keys: Collection[tuple[int, str]]) -> dict[tuple[int, str], Entry]:
    return _matching(tx, "id", "text", keys)


def replies_to(tx: Tx, places: Collection[tuple[int, int]]) -> dict[tuple[int, int], Entry]:
    """The reply to each (conversation, seq) that has one."""
    return _matching(tx, "answers", "bigint", places)


def _matching(tx: Tx, column: str, kind: str, pairs: Collection[tuple[int, T]]) -> dict[tuple[int, T], Entry]:
    if not pairs:
        return {}
    if tx.is_postgres:
        # LIMIT keeps the planner to one index probe a pair, whatever its statistics say.
        sql = f"""SELECT e.*, p.* FROM unnest(CAST(:owners AS bigint[]), CAST(:wanted AS {kind}[])) p (owner, wanted),
            LATERAL (SELECT {_ENTRY} FROM events WHERE conversation = p.owner AND {column} = p.wanted LIMIT 1) e"""
        rows = tx.all(sql, owners=[pair[0] for pair in pairs], wanted=[pair[1] for pair in pairs])
    else:
        sql = f"""SELECT {_ENTRY}, p.* FROM (SELECT json_extract(value, '$[0]') AS owner,
            json_extract(value, '$[1]') AS wanted FROM json_each(:pairs)) p
            CROSS JOIN events ON conversation = p.owner AND {column} = p.wanted"""
        rows = tx.all(sql, pairs=to_json(list(pairs)))
    return {(row[-2], row[-1]): _entry(row) for row in rows}


def last_user_entry(tx: Tx, conversation: int, upto: int) -> Entry | None:
    rows = tx.all(
        f"""SELECT {_ENTRY} FROM events WHERE conversation = :conversation AND seq <= :upto AND role = 'user'
        ORDER BY seq DESC LIMIT 1""",
        conversation=conversation,
        upto=upto,
    )
    return next(map(_entry, rows), None)


def window_start(tx: Tx, conversation: int, position: int, before: int) -> WindowStart | None:
    """The first user message at or past a token position, but no later than the last one ahead of `before`."""
    rows = tx.rows(
        WindowStart,
        """SELECT * FROM (SELECT seq, tokens_before FROM events WHERE conversation = :conversation AND role = 'user'
            AND tokens_before >= :position ORDER BY tokens_before LIMIT 1) a
        UNION ALL SELECT * FROM (SELECT seq, tokens_before FROM events WHERE conversation = :conversation
            AND role = 'user' AND seq < :before ORDER BY seq DESC LIMIT 1) b""",
        conversation=conversation,
        position=position,
        before=before,
    )
    return min((row for row in rows if row.seq < before), default=None)


def habit(tx: Tx, conversation: int, author: str, before: int, count: int) -> list[str]:
    """The openings of a user's last messages. Bounded, so that a quiet member of a busy group costs no long scan."""
    rows = tx.all(
        f"""SELECT substr(text, 1, {_HABIT_CHARACTERS}) FROM events WHERE conversation = :conversation AND seq < :before
        AND seq >= :first AND role = 'user' AND author = :author ORDER BY seq DESC LIMIT :count""",
        conversation=conversation,
        first=before - _HABIT_REACH,
        before=before,
        author=author,
        count=count,
    )
    return [row[0] for row in reversed(rows)]


def exported(conversation: str, message: Message) -> Json:
    names = ("id", "role", "text", "user", "speaker", "tool_calls", "tool_call_id", "reply_to", "extra")
    fields = {name: value for name in names if (value := getattr(message, name)) is not None}
    if message.tool_calls and not message.text:
        del fields["text"]
    return {"conversation": conversation, **fields, "at": moment(message.at).isoformat().replace("+00:00", "Z")}


def export(database: Database, tenant: str, conversation: int | None) -> Iterator[Json]:
    with database.read() as tx:
        rows = conversations.declared_groups(tx, tenant, conversation)
    firsts = {row.name: row.log_state().group_from for row in rows}
    for name, message in _scan(database, tenant, conversation):
        is_first = message.seq >= (firsts.get(name) or message.seq + 1)
        yield exported(name, message) | ({"is_group": bool(firsts.pop(name))} if is_first else {})


def _scan(database: Database, tenant: str, conversation: int | None, page: int = 500) -> Iterator[tuple[str, Message]]:
    """Every event with its conversation's name, in log order, a page at a time."""
    columns = ", ".join(f"e.{name}" for name in _MESSAGE.split(", "))
    order, scope = ("e.pk", "") if conversation is None else ("e.seq", "AND e.conversation = :conversation")
    after = 0
    while True:
        with database.read() as tx:
            rows = tx.all(
                f"""SELECT {columns}, c.name, {order} AS place FROM events e CROSS JOIN conversations c
                WHERE c.pk = e.conversation AND c.tenant = :tenant AND {order} > :after {scope}
                ORDER BY {order} LIMIT :page""",
                tenant=tenant,
                conversation=conversation,
                after=after,
                page=page,
            )
        yield from ((row[-2], _message(row)) for row in rows)
        if len(rows) < page:
            return
        after = rows[-1][-1]


def tombstoned_and_now(tx: Tx, hashes: Collection[str]) -> tuple[set[str], float]:
    """The hashes that were erased, and the database's clock, in one round trip."""
    rows = tx.all(
        "SELECT hash, {now} FROM tombstones WHERE hash IN :hashes UNION ALL SELECT NULL, {now}", hashes=hashes
    )
    return {row[0] for row in rows if row[0]}, float(rows[0][1])
