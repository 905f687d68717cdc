"""The event log: append-only, and numbered in each conversation.

Given a `Conversation`, a read gives the log as that conversation's revisions leave it. Given only a pk, it gives what
was written.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson

from prebrief.pipeline.store import blobs, conversations, revisions
from prebrief.pipeline.store.database import Database, Tx, to_json
from prebrief.schemas.attachment import as_given
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.plan import Conversation, Plan
from prebrief.schemas.recall_tool import ELSEWHERE, RESULT_PREFIX
from prebrief.schemas.recalled import SEARCHED_CHARACTERS

T = TypeVar("T")

_HABIT_CHARACTERS, _HABIT_REACH, _LATE_REACH = 2000, 200, 2000

SEEN = "conversation = :pk AND (set_aside IS NULL OR set_aside > :revision)"
# Nothing after the user's message counts, so that a tool loop keeps what was recalled for it.
_READ_BEFORE = "seq <= :as_of AND anchor < :asked AND (seq < :asked OR role = 'assistant') AND role <> 'tool'"
IS_NOT_RECENT = f"""(e.text = '' OR e.details LIKE '%"attachments"%' OR e.details LIKE '%"tool_calls"%'
    OR e.text NOT IN (SELECT text FROM events WHERE {SEEN} AND {_READ_BEFORE} AND seq >= :start))"""
"""A turn's recent window does not say what the event `e` says. With attachments or calls, it is another message."""
_MESSAGE = "seq, id, role, text, at, author, speaker, tokens, anchor, session, gap, details"
MESSAGE_OF_E = ", ".join(f"e.{name}" for name in _MESSAGE.split(", "))
_ENTRY = f"{_MESSAGE}, {', '.join(Entry._fields[1:])}"
_STORED = ("conversation", *_ENTRY.split(", "))
_DETAILS = Message._fields[11:]
_NO_DETAILS = (None,) * len(_DETAILS)


class WindowStart(NamedTuple):
    seq: int
    tokens_before: int


def message_of(row: tuple[Any, ...]) -> Message:
    if row[11] is None:
        return tuple.__new__(Message, row[:11] + _NO_DETAILS)
    details = orjson.loads(row[11])
    return Message._make(row[:11] + tuple(details.get(name) for name in _DETAILS))


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(message_of(row), row[12], bool(row[13]), row[14], row[15], bool(row[16]), bool(row[17]), *row[18:20])


def append(tx: Tx, entries: Sequence[tuple[int, Entry]]) -> None:
    rows = []
    for conversation, entry in entries:
        message = entry.message
        details = {name: value for name, value in zip(_DETAILS, message[11:], strict=True) if value is not None}
        notes = (int(note) if isinstance(note, bool) else note for note in entry[1:])
        values = (conversation, *message[:11], to_json(details) if details else None, *notes)
        rows.append(dict(zip(_STORED, values, strict=True)))
    tx.insert("events", rows)


def skimmed(most: int | None) -> str:
    """The columns of a message `e`, with only both ends of a text over `most` characters. Many can then be read."""
    if most is None:
        return MESSAGE_OF_E
    half = (most - 1) // 2
    ends = f"substr(e.text, 1, {half}) || '\n' || substr(e.text, length(e.text) - {half - 1})"
    return MESSAGE_OF_E.replace("e.text", f"CASE WHEN length(e.text) > {most} THEN {ends} ELSE e.text END")


def _read(
    tx: Tx, conversation: Conversation | int, condition: str, /, *, most: int | None = None, **parameters: object
) -> list[Message]:
    seen = conversation if isinstance(conversation, Conversation) else Conversation(conversation, "", "")
    rows = tx.all(f"SELECT {skimmed(most)} FROM events e WHERE {SEEN} AND {condition}", **seen._asdict(), **parameters)
    return revisions.applied(tx, seen, list(map(message_of, rows)))


def _read_entries(tx: Tx, conversation: Conversation, condition: str, /, **parameters: object) -> list[Entry]:
    sql = f"SELECT {_ENTRY} FROM events WHERE {SEEN} AND {condition}"
    entries = list(map(_entry, tx.all(sql, **conversation._asdict(), **parameters)))
    messages = revisions.applied(tx, conversation, [entry.message for entry in entries])
    return [entry._replace(message=message) for entry, message in zip(entries, messages, strict=True)]


def between(
    tx: Tx,
    conversation: Conversation | int,
    first: int,
    before: int,
    limit: int = 1_000_000,
    *,
    most: int | None = None,
) -> list[Message]:
    """Messages with first <= seq < before, in log order."""
    condition = "seq >= :first AND seq < :before ORDER BY seq LIMIT :limit"
    return _read(tx, conversation, condition, first=first, before=before, limit=limit, most=most)


def preceding(
    tx: Tx, conversation: Conversation | int, before: int, count: int, first: int = 1, *, most: int | None = None
) -> list[Message]:
    """The last `count` messages with first <= seq < before, in log order."""
    condition = "seq >= :first AND seq < :before ORDER BY seq DESC LIMIT :count"
    return _read(tx, conversation, condition, first=first, before=before, count=count, most=most)[::-1]


def around(tx: Tx, plan: Plan, first: int) -> list[Message]:
    """All from `first` to the turn's last event, and the later ones that it reads. Only replies can be among those."""
    condition = "seq >= :first AND seq <= :as_of AND (seq < :last OR seq > :last AND anchor <= :anchor) ORDER BY seq"
    last, anchor = max(plan.seqs), plan.until[0]
    return _read(tx, plan.conversation, condition, first=first, as_of=plan.as_of, last=last, anchor=anchor)


def has_calls(tx: Tx, conversation: Conversation, first: int, before: int) -> bool:
    sql = f"SELECT 1 FROM events WHERE {SEEN} AND seq >= :first AND seq < :before AND role = 'tool' LIMIT 1"
    return bool(tx.all(sql, **conversation._asdict(), first=first, before=before))


def calls_between(tx: Tx, conversation: Conversation, after: int, before: int) -> list[Message]:
    condition = "seq > :after AND seq < :before AND role = 'assistant' ORDER BY seq"
    return [each for each in _read(tx, conversation, condition, after=after, before=before) if each.tool_calls]


def seen_seqs(tx: Tx, conversation: Conversation, first: int, before: int) -> list[int]:
    sql = f"SELECT seq FROM events WHERE {SEEN} AND seq >= :first AND seq < :before"
    return [row[0] for row in tx.all(sql, **conversation._asdict(), first=first, before=before)]


def read_before(tx: Tx, conversation: Conversation, asked: int, as_of: int, count: int) -> list[Message]:
    """The last messages that are read before the message `asked`, in reading order, less tools' results."""
    messages = _read(tx, conversation, f"{_READ_BEFORE} ORDER BY seq DESC LIMIT :n", asked=asked, as_of=as_of, n=count)
    return sorted(messages, key=lambda message: (message.anchor, message.seq))


def quotable(tx: Tx, plan: Plan, seqs: Collection[int]) -> list[Message]:
    """Those of the messages whose text the turn's recent window does not have."""
    condition, asked = f"seq IN :seqs AND {IS_NOT_RECENT}", (plan.asked or plan.seqs)[0]
    return _read(
        tx,
        plan.conversation,
        condition,
        seqs=seqs,
        asked=asked,
        as_of=plan.as_of,
        start=plan.start,
        most=SEARCHED_CHARACTERS,
    )


def with_answers(tx: Tx, keys: Collection[tuple[int, str]]) -> list[tuple[int, int]]:
    """The conversation and seq of these user messages, and of the replies, calls and results that follow from them."""
    said = {(pk, entry.message.seq) for (pk, _), entry in entries_by_id(tx, keys).items()}
    # An imported reply need not name what it answers.
    sql = """SELECT a.conversation, a.seq, b.seq FROM events a JOIN events b ON b.conversation = a.conversation
        AND b.seq > a.seq AND (b.anchor = a.seq OR b.seq < COALESCE((SELECT MIN(c.seq) FROM events c
            WHERE c.conversation = a.conversation AND c.seq > a.seq AND c.role = 'user'), b.seq + 1))
        WHERE a.conversation IN :pks AND a.seq IN :seqs"""
    rows = tx.all(sql, pks={pk for pk, _ in said}, seqs={seq for _, seq in said})
    return [*said, *((pk, seq) for pk, asked, seq in rows if (pk, asked) in said)]


def read_from(tx: Tx, conversation: Conversation, first: Message) -> list[Entry]:
    """That message and all that are read after it, in log order."""
    condition = "seq >= :anchor AND (anchor > :anchor OR anchor = :anchor AND seq >= :seq) ORDER BY seq"
    return _read_entries(tx, conversation, condition, anchor=first.anchor, seq=first.seq)


def last_entry(tx: Tx, conversation: Conversation) -> Entry | None:
    return next(iter(_read_entries(tx, conversation, "1 = 1 ORDER BY seq DESC LIMIT 1")), None)


def last_assistant(tx: Tx, conversation: Conversation, upto: int) -> str | None:
    """The last that a message named."""
    condition = "seq <= :upto AND details LIKE :mark ORDER BY seq DESC LIMIT 20"
    named = _read(tx, conversation, condition, upto=upto, mark='%"choice":{"assistant":%')
    return next((name for each in named if (name := (each.choice or {}).get("assistant"))), None)


def searches_after(tx: Tx, conversation: Conversation | int, seq: int) -> list[Message]:
    """What the recall tool has answered. These hold copies of earlier messages."""
    return _read(tx, conversation, "seq > :seq AND role = 'tool' AND id LIKE :ids", seq=seq, ids=f"{RESULT_PREFIX}%")


def searches_across(tx: Tx, conversations: Collection[int]) -> list[tuple[int, Message]]:
    """Those of the recall tool's answers that quote another conversation, each with its own."""
    sql = f"""SELECT {_MESSAGE}, conversation FROM events
        WHERE conversation IN :pks AND role = 'tool' AND id LIKE :ids AND text LIKE :mark"""
    rows = tx.all(sql, pks=conversations, ids=f"{RESULT_PREFIX}%", mark=f"%{ELSEWHERE}%")
    return [(row[-1], message_of(row)) for row in rows]


def timed_out_call(tx: Tx, conversation: Conversation, call_id: str, placeholder: str) -> Json | None:
    """The call with that id, if the last that was heard of it is a placeholder."""
    condition = "seq > :first AND details LIKE :mark ORDER BY seq DESC LIMIT 50"
    first, mark = conversations.head(tx, conversation.pk) - _LATE_REACH, re.sub(r"[^A-Za-z0-9-]+", "%", f" {call_id} ")
    found = _read(tx, conversation, condition, first=first, mark=mark)
    if next((each.text for each in found if each.tool_call_id == call_id), None) != placeholder:
        return None
    return next((call for each in found for call in each.tool_calls or () if call["id"] == call_id), None)


def results_saying(tx: Tx, conversation: int, text: str) -> list[Message]:
    return _read(tx, conversation, "role = 'tool' AND text = :text", text=text)


def at_seqs(tx: Tx, conversation: Conversation | int, seqs: Collection[int]) -> list[Message]:
    return _read(tx, conversation, "seq IN :seqs ORDER BY seq", seqs=seqs)


def entries_at(tx: Tx, conversation: Conversation, seqs: Collection[int]) -> list[Entry]:
    return _read_entries(tx, conversation, "seq IN :seqs ORDER BY seq", seqs=seqs)


def entry_named(tx: Tx, conversation: Conversation, event_id: str) -> Entry | None:
    return next(iter(_read_entries(tx, conversation, "id = :id", id=event_id)), None)


def entries_in(tx: Tx, wanted: Sequence[tuple[Conversation, Sequence[int]]]) -> list[dict[int, Entry]]:
    """`entries_at` for a whole batch of turns, by seq, in one statement for all that have no revisions."""
    found = _matching(tx, "seq", "bigint", {(of.pk, seq) for of, seqs in wanted if not of.revision for seq in seqs})
    return [
        {entry.message.seq: entry for entry in entries_at(tx, of, seqs)}
        if of.revision
        else {seq: found[of.pk, seq] for seq in seqs if (of.pk, seq) in found}
        for of, seqs in wanted
    ]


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
        sql = f"""SELECT e.*, p.* FROM unnest({{array :owners bigint}}, {{array :wanted {kind}}}) p (owner, wanted),
            LATERAL (SELECT {_ENTRY} FROM events WHERE conversation = p.owner AND {column} = p.wanted LIMIT 1) e"""
        rows = tx.all(sql, owners=[pair[0] for pair in pairs], wanted=[pair[1] for pair in pairs])
    else:
        sql = f"""SELECT {_ENTRY}, p.* FROM (SELECT json_extract(value, '$[0]') AS owner,
            json_extract(value, '$[1]') AS wanted FROM json_each(:pairs)) p
            CROSS JOIN events ON conversation = p.owner AND {column} = p.wanted"""
        rows = tx.all(sql, pairs=to_json(list(pairs)))
    return {(row[-2], row[-1]): _entry(row) for row in rows}


def last_user_entry(tx: Tx, conversation: Conversation, upto: int) -> Entry | None:
    condition = "seq <= :upto AND role = 'user' ORDER BY seq DESC LIMIT 1"
    return next(iter(_read_entries(tx, conversation, condition, upto=upto)), None)


def window_start(tx: Tx, conversation: Conversation, position: int, before: int) -> WindowStart | None:
    """The first user message at or past a token position, but no later than the last one ahead of `before`."""
    users = f"SELECT seq, tokens_before FROM events WHERE {SEEN} AND role = 'user'"
    sql = f"""SELECT * FROM ({users} AND tokens_before >= :position ORDER BY tokens_before LIMIT 1) a
        UNION ALL SELECT * FROM ({users} AND seq < :before ORDER BY seq DESC LIMIT 1) b"""
    rows = tx.rows(WindowStart, sql, **conversation._asdict(), position=position, before=before)
    return min((row for row in rows if row.seq < before), default=None)


def habit(tx: Tx, conversation: Conversation, author: str, before: int, count: int) -> list[str]:
    """The openings of a user's last messages. Bounded, so that a quiet member of a busy group costs no long scan."""
    sql = f"""SELECT seq, id, role, substr(text, 1, {_HABIT_CHARACTERS}), at FROM events WHERE {SEEN} AND seq < :before
        AND seq >= :first AND role = 'user' AND author = :author ORDER BY seq DESC LIMIT :count"""
    rows = tx.all(sql, **conversation._asdict(), first=before - _HABIT_REACH, before=before, author=author, count=count)
    return [
        each.text[:_HABIT_CHARACTERS] for each in revisions.applied(tx, conversation, [Message(*row) for row in rows])
    ][::-1]


def exported(conversation: str, message: Message) -> Json:
    """Less what is in blobs."""
    names = ("id", "role", "text", "user", "speaker", "tool_calls", "tool_call_id", "reply_to", "extra", "ending")
    fields = {name: value for name in (*names, "attachments") if (value := getattr(message, name)) is not None}
    if message.tool_calls and not message.text:
        del fields["text"]
    fields |= {name: value for name, value in (message.choice or {}).items() if name != "blobs"}
    return {"conversation": conversation, **fields, "at": moment(message.at).isoformat().replace("+00:00", "Z")}


def from_blobs(tx: Tx, message: Message) -> Json:
    hashes, attachments = (message.choice or {}).get("blobs", {}), message.attachments or ()
    found = blobs.load(tx, [*hashes.values(), *(each["hash"] for each in attachments if "hash" in each)])
    fields = {
        "options": (message.choice or {}).get("options", {}) | blobs.options_from(hashes, found),
        "attachments": [as_given(each, found.get(each.get("hash", ""))) for each in attachments],
    }
    return {name: value for name, value in fields.items() if value}


def export(database: Database, tenant: str, conversation: int | None) -> Iterator[Json]:
    with database.read() as tx:
        declared = conversations.declared(tx, tenant, conversation)
        states = {row.name: row.log_state() for row in declared}
        lasts = {
            row.name: tx.value("SELECT max(seq) FROM events WHERE conversation = :pk", pk=row.pk) for row in declared
        }
        revised = revisions.exported(tx, tenant, conversation)
    firsts = {name: min(state.group_from, lasts[name] or 0) for name, state in states.items() if state.group_from}
    for name, message in _scan(database, tenant, conversation):
        is_first = message.seq >= (firsts.get(name) or message.seq + 1)
        yield (
            exported(name, message)
            | (database.reader(from_blobs)(message) if message.choice or message.attachments else {})
            | ({"is_group": bool(firsts.pop(name))} if is_first else {})
            | ({"is_temporary": True} if name in states and states[name].is_temporary else {})
        )
        yield from revised.get((name, message.seq), ())


def _scan(database: Database, tenant: str, conversation: int | None, page: int = 500) -> Iterator[tuple[str, Message]]:
    """Every event with its conversation's name, in log order, a page at a time."""
    order, scope = ("e.pk", "") if conversation is None else ("e.seq", "AND e.conversation = :conversation")
    after = 0
    while True:
        with database.read() as tx:
            rows = tx.all(
                f"""SELECT {MESSAGE_OF_E}, c.name, {order} AS place FROM events e CROSS JOIN conversations c
                WHERE c.pk = e.conversation AND c.tenant = :tenant AND {order} > :after {scope}
                ORDER BY {order} LIMIT :page""",
                tenant=tenant,
                conversation=conversation,
                after=after,
                page=page,
            )
        yield from ((row[-2], message_of(row)) for row in rows)
        if len(rows) < page:
            return
        after = rows[-1][-1]


def tombstoned_and_now(tx: Tx, hashes: Collection[str]) -> tuple[set[str], float]:
    """The hashes that were erased, and the database's clock, in one round trip."""
    rows = tx.all(
        "SELECT hash, {now} FROM tombstones WHERE hash IN :hashes UNION ALL SELECT NULL, {now}", hashes=hashes
    )
    return {row[0] for row in rows if row[0]}, float(rows[0][1])
