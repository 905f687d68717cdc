"""Append events to the log inside the caller's transaction, with all that must be committed beside them."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prebrief.pipeline.memory.extract_facts import NOTHING, Noticed, extractor_named, notice
from prebrief.pipeline.memory.learn import LOOK_BACK, Learner
from prebrief.pipeline.rules.event_order import LogState, as_message, first_difference, steps_of_runs
from prebrief.pipeline.rules.request.messages import NO_RESULT, as_chat_message, way_of_counting
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import close
from prebrief.pipeline.steps.choose import Binder, Given, given_with
from prebrief.pipeline.steps.outbox import jobs_after
from prebrief.pipeline.steps.revise import outdate, withhold
from prebrief.pipeline.store import blobs, conversations, edits, events, inbox, jobs, turns, user_log
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.erasure import add_tombstones, tombstone
from prebrief.schemas.base import Json, digest
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import ConflictError, InputError
from prebrief.schemas.event import Accepted, Entry, Event, Message
from prebrief.schemas.plan import Posted, UserVersion
from prebrief.schemas.recall_tool import RESULT_PREFIX

_LATE = "(The result of this earlier call has now arrived. The call was not made again.)"


class Prepared(NamedTuple):
    """An event, with the work that needs no lock already done."""

    event: Event
    id: str
    tokens: int
    noticed: Noticed
    given: Given
    place: str = ""
    """Its file and line, for errors."""
    is_step: bool = False
    """A call or a result in an agent's run that has finished, so nothing waits on it."""


class Arrival(NamedTuple):
    """How events reach the log."""

    is_live: bool = True
    quiet_seconds: float | None = None
    route: Json | None = None
    """Where the conversation's replies go. Its "is_group" says that others are there, even if none has spoken."""
    revisable: Collection[str] = ()
    """Conversations from exports in which a message can be edited later. The stored text stays."""
    sender: str | None = None
    caller: Caller | None = None


@dataclass
class Log:
    """A locked conversation, as it stands after the events so far."""

    row: ConversationRow
    """As it was read."""
    head: int
    held_until: float | None
    ready_at: float | None
    state: LogState
    last_speaker: str | None
    """Before these events. They are a member already."""
    last_owner: str | None
    speakers: dict[str, int] = field(default_factory=dict)


class Appended(NamedTuple):
    accepted: list[Accepted]
    entries: list[Entry | None]
    logs: dict[str, Log]
    users: dict[str, UserVersion]
    answered: list[Posted]
    """Stream entries of the turns that these events closed."""


def prepare(services: Services, event: Event, place: str = "") -> Prepared:
    counter = services.counter(services.settings.policy)
    tokens = counter.message(as_chat_message(as_message(event)))
    is_read = event.role == "user" and event.text
    noticed = notice(extractor_named(services.settings.extractor), event.text or "") if is_read else NOTHING
    return Prepared(event, event.id or uuid.uuid4().hex, tokens, noticed, given_with(event), place)


def check_repeat(event: Event, stored: Entry, place: str, revisable: Collection[str]) -> None:
    differs = first_difference(event, stored)
    if differs and event.conversation in revisable and event.role == stored.message.role:
        differs = "at" if event.at and abs(event.at.timestamp() - stored.message.at) > 0.001 else None
    if differs:
        raise ConflictError(
            f'{place + ": " if place else ""}id "{event.id}" is taken in conversation "{event.conversation}" by an '
            f'event whose field "{differs}" differs. Give each event an id of its own, or read the file with the '
            "options of its first import."
        )


def append(tx: Tx, services: Services, tenant: str, items: Sequence[Prepared], arrival: Arrival) -> Appended:
    steps = steps_of_runs([item.event for item in items], is_live=arrival.is_live)
    items = [
        item._replace(event=item.event.model_copy(update={"reply_to": steps[at]}), is_step=True)
        if at in steps
        else item
        for at, item in enumerate(items)
    ]
    return _Append(tx, services, tenant, arrival).of(items)


def assistant_of(state: LogState, route: Json | None) -> str | None:
    return state.assistant or (route or {}).get("assistant")


class _Append:
    def __init__(self, tx: Tx, services: Services, tenant: str, arrival: Arrival) -> None:
        self._tx, self._settings, self._tenant, self._arrival = tx, services.settings, tenant, arrival
        self._services = services
        self._logs: dict[str, Log] = {}
        self._known: dict[tuple[int, str], Entry] = {}
        self._replies: dict[tuple[int, int], Entry] = {}
        self._new: list[tuple[Log, Entry, Prepared]] = []
        self._waiting: list[inbox.Waiting] = []
        self._now = 0.0
        self._cancelled: set[str] = set()
        self._binder = Binder(tx, services, tenant, arrival.sender, arrival.caller)
        self._counting = way_of_counting(services.counter(services.settings.policy))

    def of(self, items: Sequence[Prepared]) -> Appended:
        erased = self._load(items)
        outcomes = [None if (item.event.conversation, item.id) in erased else self._take(item) for item in items]
        users = self._write_users()
        answered = self._write_events(users)
        accepted, entries = [], []
        for item, outcome in zip(items, outcomes, strict=True):
            name = item.event.conversation
            entry = outcome and self._known.get((self._logs[name].row.pk, outcome[1].message.id), outcome[1])
            message, missing = entry and entry.message, "erased" if (name, item.id) in erased else "cancelled"
            accepted.append(
                Accepted(
                    conversation=name,
                    id=message.id if message else item.id,
                    status=missing if outcome is None else "stored" if outcome[0] else "repeat",
                    seq=message.seq if message else None,
                )
            )
            entries.append(entry)
        return Appended(accepted, entries, self._logs, users, answered)

    def _load(self, items: Sequence[Prepared]) -> set[tuple[str, str]]:
        """Lock the conversations and read what the events refer to. Returns those that were erased."""
        tx, tenant = self._tx, self._tenant
        names = {item.event.conversation for item in items}
        rows = conversations.lock_named(tx, tenant, names, create=False)
        # Read under the locks, so that an erasure is either seen here or waits for us.
        named = {(item.event.conversation, name) for item in items for name in (item.id, item.event.reply_to) if name}
        hashes = {tombstone(tenant, *key): key for key in named}
        calls = {self._call_hash(item, call) for item in items if (call := item.event.tool_call_id)}
        cancels = {hashed for item in items for hashed in self._cancel_hashes(item)}
        tombstoned, self._now = events.tombstoned_and_now(tx, hashes.keys() | calls | cancels)
        self._cancelled, tombstoned = tombstoned & cancels, tombstoned - cancels
        erased = {hashes[one] for one in tombstoned - calls}
        erased |= {
            (item.event.conversation, item.id)
            for item in items
            if (item.event.conversation, item.event.reply_to) in erased
        }
        if tombstoned:
            erased |= self._late_results(items, erased, tombstoned, rows)
        wanted = {item.event.conversation for item in items if (item.event.conversation, item.id) not in erased}
        if missing := wanted - rows.keys():
            rows |= conversations.lock_named(tx, tenant, missing)
        for name, row in rows.items():
            log_state = row.log_state()
            self._logs[name] = Log(
                row, row.head, row.held_until, row.ready_at, log_state, log_state.user, log_state.owner
            )
        stored = {name: row.pk for name, row in rows.items() if row.head}
        self._known = events.entries_by_id(tx, {(stored[name], id_) for name, id_ in named if name in stored})
        targets = {(stored.get(item.event.conversation), item.event.reply_to) for item in items}
        self._replies = events.replies_to(
            tx, {(key[0], entry.message.seq) for key, entry in self._known.items() if key in targets}
        )
        return erased - {(name, id_) for name, id_ in erased if (stored.get(name), id_) in self._known}

    def _late_results(
        self,
        items: Sequence[Prepared],
        erased: set[tuple[str, str]],
        tombstoned: set[str],
        rows: dict[str, ConversationRow],
    ) -> set[tuple[str, str]]:
        """The results of erased calls. Models reuse ids, so a call that has been made again is answered as usual."""
        made = {(name, call) for name, row in rows.items() for call in row.log_state().calls}
        refused: set[str] = set()
        late = set()
        for item in items:
            name, answered = item.event.conversation, item.event.tool_call_id
            for call in item.event.tool_calls or ():
                if (name, item.id) in erased:
                    refused.add(self._call_hash(item, call.id))
                else:
                    made.add((name, call.id))
            if answered and (name, answered) not in made:
                hashed = self._call_hash(item, answered)
                if hashed in tombstoned or hashed in refused:
                    late.add((name, item.id))
        add_tombstones(self._tx, refused)
        return late

    def _cancel_hashes(self, item: Prepared) -> list[str]:
        event = item.event
        if not event.reply_to or not (event.role == "assistant" or item.is_step):
            return []
        return [close.tombstone_of(self._tenant, event.conversation, name) for name in (item.id, event.reply_to)]

    def _call_hash(self, item: Prepared, call: str) -> str:
        return tombstone(self._tenant, item.event.conversation, call, "call")

    def _take(self, item: Prepared) -> tuple[bool, Entry] | None:
        """Whether the event is new, and the entry that stands for it. None if it answers what was taken back."""
        event, log = item.event, self._logs[item.event.conversation]
        pk = log.row.pk
        if self._arrival.is_live and not self._cancelled.isdisjoint(self._cancel_hashes(item)):
            return None
        if (stored := self._known.get((pk, item.id))) is not None:
            # A model that is asked twice words its reply anew.
            if not item.is_step and (event.reply_to is None or event.reply_to != stored.message.reply_to):
                check_repeat(event, stored, item.place, self._arrival.revisable)
            return False, stored
        answered = self._answered_by(item, pk)
        first = answered and self._replies.get((pk, answered.message.seq))
        if first and self._arrival.is_live:
            return False, first
        if answered and answered.set_aside:
            return None
        if self._arrival.is_live:
            self._binder.check(event.assistant)

        if event.role == "tool" and event.tool_call_id not in log.state.calls:
            self._call_again(item, log)
        if event.role == "user" or event.assistant or not log.head:
            # An answer keeps its question's space, since the node that stores it may have other settings.
            assistant = event.assistant or assistant_of(log.state, self._route(log))
            log.state.space = self._binder.space(log.row.reference, assistant)
        log.head += 1
        log.state.note_counting(self._counting, log.head)
        idle = self._settings.session_hours * 3600
        entry, prompts = log.state.place(
            event, item.id, log.head, self._now, item.tokens, answered and answered.message, idle
        )
        item = item._replace(noticed=NOTHING) if log.state.is_temporary else item
        entry = entry._replace(unread=item.noticed.failed, answers=None if first or item.is_step else entry.answers)
        if item.given.choice or item.is_step:
            message = entry.message._replace(choice=item.given.choice)
            entry = entry._replace(message=message, is_prompt=entry.is_prompt and not item.is_step)
        self._known[pk, item.id] = entry
        if entry.answers is not None:
            self._replies[pk, entry.answers] = entry
        self._new.append((log, entry, item))
        spoke = entry.message.seq if event.role == "user" else conversations.SILENT
        log.speakers[entry.message.user] = min(spoke, log.speakers.get(entry.message.user, spoke))
        if (self._arrival.route or {}).get("is_group"):
            log.state.declare_group(entry.message.seq)
        if self._arrival.is_live and not item.is_step:
            self._enqueue(log, entry, prompts)
        return True, entry

    def _call_again(self, result: Prepared, log: Log) -> None:
        """For a result that comes after a placeholder closed its call. Left out, the model might act a second time."""
        if not self._arrival.is_live or self._arrival.caller or result.is_step:
            return
        call = events.timed_out_call(self._tx, log.row.reference, result.event.tool_call_id or "", NO_RESULT)
        if call and not any(entry.message.tool_call_id == call["id"] for own, entry, _ in self._new if own is log):
            again = {"conversation": log.row.name, "id": digest("late", result.id), "role": "assistant", "text": _LATE}
            self._take(prepare(self._services, Event(**again, tool_calls=[call]))._replace(is_step=True))

    def _answered_by(self, item: Prepared, pk: int) -> Entry | None:
        event = item.event
        if not (event.role == "assistant" or item.is_step) or event.reply_to is None:
            return None
        answered = self._known.get((pk, event.reply_to))
        if answered is None and self._arrival.is_live:
            raise InputError(
                f'{item.place + ": " if item.place else ""}field "reply_to": conversation "{event.conversation}" has '
                f'no event "{event.reply_to}". Use the last of the context\'s event_ids.'
            )
        if answered and self._arrival.is_live and answered.message.seq < self._logs[event.conversation].row.head:
            # Stored, it would leave the turn open, and the user would be answered twice.
            turn = turns.holding(self._tx, pk, answered.message.seq)
            if turn and not answered.set_aside and turn.reply_mode != "none" and turn.last_seq != answered.message.seq:
                raise InputError(
                    f'{item.place + ": " if item.place else ""}field "reply_to": event "{event.reply_to}" is not the '
                    "last of its turn. Use the last of the context's event_ids."
                )
        return answered

    def _enqueue(self, log: Log, entry: Entry, prompts: Sequence[int]) -> None:
        message, now = entry.message, self._now
        if message.tool_calls:
            log.held_until = now + self._settings.worker.tool_timeout_seconds
        elif message.role == "tool" and not log.state.calls:
            log.held_until = None
        if not prompts:
            return
        bursts, quiet, burst = self._settings.bursts, 0.0, message.seq
        if message.role == "user":
            asked = self._arrival.quiet_seconds
            quiet, burst = (
                min(bursts.quiet_seconds if asked is None else asked, bursts.longest_seconds),
                log.state.burst,
            )
        choice = self._binder.bind(log.row.reference, assistant_of(log.state, self._route(log)), message.choice).dump()
        self._waiting += [
            inbox.Waiting(log.row.pk, seq, message.anchor, burst, 0, now, now + quiet, choice) for seq in prompts
        ]
        log.ready_at = min(now + quiet, log.ready_at or now + quiet)

    def _route(self, log: Log) -> Json | None:
        return self._arrival.route or log.row.stored_route()

    def _write_users(self) -> dict[str, UserVersion]:
        """Log what the messages say about their users, and note in each the version that this brought its user to."""
        tx = self._tx
        names = {name for log, entry, _ in self._new for name in (entry.message.user, log.last_owner) if name}
        users = edits.ensure_users(tx, self._tenant, names, lock=True)
        learner, found = Learner(tx, self._services, self._now), []
        unstored: dict[int, list[Message]] = {}
        for log, (message, *_), item in self._new:
            before, is_group = unstored.get(log.row.pk, []), log.state.is_group_at(message.seq)
            found.append(
                learner.read(log.row, users[message.user], message, item.noticed, is_group=is_group, unstored=before)
            )
            unstored[log.row.pk] = [*before, message][-LOOK_BACK:]
        versions = iter(edits.append(tx, users, [edit for own in found for edit in own]))
        heads = {name: user.version for name, user in users.items()}
        for (log, entry, _), own in zip(self._new, found, strict=True):
            user = entry.message.user
            heads[user] = max([heads[user], *(next(versions) or 0 for _ in own)])
            self._known[log.row.pk, entry.message.id] = entry._replace(author_version=heads[user])
        conversations.add_members(
            tx,
            [
                conversations.Member(log.row.pk, users[name].pk, seq)
                for log in self._logs.values()
                for name, seq in log.speakers.items()
                if name != log.last_speaker
            ],
        )
        return users

    def _write_user_logs(self, users: dict[str, UserVersion]) -> None:
        """A conversation changes hands when its user first speaks, and when it becomes a group's."""
        tx, lines = self._tx, []
        handed = [log for log in self._logs.values() if log.row.head and log.state.owner != log.last_owner]
        for log in handed:
            user_log.end(tx, log.row.pk)
            lines += [(log, line) for line in user_log.lines_of(tx, log.row.pk)] if log.state.owner else []
        users = edits.find_users(tx, self._tenant, users) if handed else users
        lines += [(log, user_log.Line(log.row.pk, entry.message.seq)) for log, entry, _ in self._new]
        user_log.enter(tx, [(users[log.state.owner], line) for log, line in lines if log.state.owner])

    def _write_events(self, users: dict[str, UserVersion]) -> list[Posted]:
        tx, route = self._tx, self._arrival.route
        self._write_user_logs(users)
        events.append(tx, [(log.row.pk, self._known[log.row.pk, entry.message.id]) for log, entry, _ in self._new])
        uses = [
            blobs.Use(log.row.pk, entry.message.seq, hashed)
            for log, entry, item in self._new
            for hashed in item.given.blobs
        ]
        blobs.add(tx, {hashed: data for _, _, item in self._new for hashed, data in item.given.blobs.items()}, uses)
        inbox.add(tx, self._waiting)
        moved = [
            log.row._replace(
                head=log.head,
                tail=log.state.dump(),
                held_until=log.held_until,
                ready_at=log.ready_at,
                route=log.row.route if route is None else to_json(route),
                updated_at=self._now,
            )
            for log in self._logs.values()
            if log.head != log.row.head
        ]
        conversations.save(tx, moved, "head", "tail", "held_until", "ready_at", "route", "updated_at")
        answered: list[Posted] = []
        work: list[jobs.NewJob] = []
        results = {item.event.tool_call_id for _, _, item in self._new if item.id.startswith(RESULT_PREFIX)}
        for log, entry, item in self._new:
            is_live, message = self._arrival.is_live and not item.is_step, entry.message
            if entry.answers is not None and is_live:
                answered += close.posted(turns.answer(tx, log.row.pk, entry.answers, message.seq))
                if message.ending == "refused":
                    self._withhold(log, entry.answers)
            searched = any(call["id"] in results for call in message.tool_calls or ())
            work += jobs_after(self._settings, log.row, self._route(log), entry, is_live=is_live, searched=searched)
        jobs.add(tx, work)
        joined = {log.row.pk: log.row for log in self._logs.values() if log.last_owner and not log.state.owner}
        for pk, search in events.searches_across(tx, joined) if joined else ():
            # What the recall tool brought from a user's other conversations is not for those who have joined.
            outdate(tx, self._services, joined[pk], search, self._now)
        return answered

    def _withhold(self, log: Log, answered: int) -> None:
        turn = turns.holding(self._tx, log.row.pk, answered)
        seqs = {*turn.plan().asked, *turn.plan().seqs} if turn else {answered}
        # A loop's calls and earlier results repeat the user's words.
        between = events.between(self._tx, log.row.reference, min(seqs), max(seqs) + 1)
        held = [each for each in between if each.seq in seqs or each.tool_calls or each.role == "tool"]
        withhold(self._tx, self._services, log.row, held, self._now)
