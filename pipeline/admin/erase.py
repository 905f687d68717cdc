"""Remove a user or a conversation from everything, keeping only hashed ids so that a redelivery revives nothing."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.respond import reply_id
from prebrief.pipeline.store import contexts, conversations, edits, erasure, events, inbox, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import storable
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Plan
from prebrief.schemas.reports import Erased, TurnState

_SCRUB_SECONDS = 30
_QUOTES_NOTHING = frozenset({"framing", "history", "message", "persona", "summary", "time", "tool rounds", "tools"})


def erase_user(services: Services, tenant: str, user: str) -> Erased:
    return _erase(services, tenant, storable(user), None)


def erase_conversation(services: Services, tenant: str, conversation: str) -> Erased:
    return _erase(services, tenant, None, storable(conversation))


def _erase(services: Services, tenant: str, user: str | None, conversation: str | None) -> Erased:
    with services.database.write() as tx:
        work = _Erasure(tx, services, tenant)
        if user is not None:
            work.of_user(user)
        elif conversation is not None:
            work.of_conversation(conversation)
        erasures = erasure.count_one(tx)
    services.note_erasures(erasures)
    _scrub_file(services)
    if services.has_bus:
        _scrub_redis(services, tenant, work.turns)
    services.wake()
    return Erased(conversations=work.conversations, events=work.events, edits=work.edits)


def _scrub_file(services: Services) -> None:
    give_up = time.monotonic() + _SCRUB_SECONDS
    while not services.database.scrub():
        if time.monotonic() > give_up:
            raise UnavailableError("The rows are erased, but a reader keeps SQLite's log from emptying. Erase again.")
        time.sleep(0.1)


def _scrub_redis(services: Services, tenant: str, turn_pks: Collection[int]) -> None:
    """What SQL no longer holds goes. So an erasure that Redis missed is finished by running it again."""

    def gone(entries: Mapping[bytes, str]) -> list[bytes]:
        with services.database.read() as tx:
            kept = contexts.unexpired_ids(tx, set(entries.values()))
        return [entry for entry, turn in entries.items() if turn not in kept]

    try:
        services.bus.erase(tenant, gone, turn_pks)
    except UnavailableError as error:
        raise UnavailableError(
            f"The database is erased, and Redis is not yet. Erase again when it is back. {error}"
        ) from error


@dataclass
class _Erasure:
    tx: Tx
    services: Services
    tenant: str
    turns: set[int] = field(default_factory=set)
    conversations: int = 0
    events: int = 0
    edits: int = 0

    def of_user(self, name: str) -> None:
        tx = self.tx
        user = edits.find_users(tx, self.tenant, [name]).get(name)
        # By default a conversation's name is its user's, and it may hold nothing but state.
        named = set(conversations.pks_by_name(tx, self.tenant, [name]).values())
        rows = conversations.lock(tx, named | (erasure.conversations_of(tx, [user.pk]) if user else set()))
        if user is not None:
            edits.find_users(tx, self.tenant, [name], lock=True)
            rows |= conversations.lock(tx, erasure.conversations_of(tx, [user.pk]) - rows.keys())
            self._tombstone_edits("owner", user.pk)
            erasure.delete_user(tx, user.pk)
        for pk, speakers in conversations.member_names(tx, rows).items():
            if set(speakers) <= {name}:
                self._delete_conversation(rows[pk])
            else:
                self._take_out_of(rows[pk], name)

    def of_conversation(self, name: str) -> None:
        tx = self.tx
        row = conversations.lock_named(tx, self.tenant, [name], create=False).get(name)
        if row is None:
            return
        # Facts that were learned here may be quoted in their users' other conversations.
        learned = erasure.first_versions(tx, row.pk)
        others = conversations.lock(tx, erasure.conversations_of(tx, learned) - {row.pk})
        self._delete_conversation(row)
        for other in others.values():
            for turn in erasure.turns_of(tx, other.pk):
                plan = turn.plan()
                if any(user.pk in learned and user.version >= learned[user.pk] for user in plan.users):
                    self._void(turn, plan, ())

    def _delete_conversation(self, row: ConversationRow) -> None:
        self._tombstone_events(row, None)
        self._tombstone_calls(row, None)
        self._tombstone_edits("conversation", row.pk)
        self.turns |= {turn.pk for turn in erasure.turns_of(self.tx, row.pk)}
        erasure.delete_conversation(self.tx, row.pk)
        self.conversations += 1

    def _take_out_of(self, row: ConversationRow, user: str) -> None:
        """From a group, whose other members keep their messages."""
        tx, log_state = self.tx, row.log_state()
        seqs = self._tombstone_events(row, user)
        if not seqs:
            return
        seqs |= self._tombstone_shared_answers(row, seqs)
        log_state.user = None if log_state.user == user else log_state.user
        self._tombstone_calls(row, seqs)
        log_state.calls = {name: call for name, call in log_state.calls.items() if call[1] not in seqs}
        erasure.delete_events(tx, row.pk, seqs, log_state.dump())
        first = min(seqs)
        for turn in erasure.turns_of(tx, row.pk):
            plan = turn.plan()
            if not seqs.isdisjoint(plan.seqs + plan.asked):
                self._delete_turn(turn, [seq for seq in plan.asked if seq in plan.seqs and seq not in seqs])
            elif plan.as_of >= first or turn.due_at is not None:
                self._void(turn, plan, seqs)

    def _delete_turn(self, turn: TurnRow, others: list[int]) -> None:
        """What others said in it, if it was still open, waits for a new turn."""
        tx = self.tx
        self.turns.add(turn.pk)
        turns.release(tx, [turn])
        erasure.delete_turn(tx, turn.pk)
        if turn.mode == "live" and (turn.due_at is not None or turn.state == TurnState.DEAD) and others:
            at = turn.received_at
            inbox.add(tx, [inbox.Waiting(turn.conversation, seq, seq, others[0], 0, at, at) for seq in others])
            inbox.look_now(tx, turn.conversation)

    def _void(self, turn: TurnRow, plan: Plan, seqs: Collection[int]) -> None:
        """A context that may quote what is erased loses its request. An open turn is built again."""
        tx = self.tx
        self.turns.add(turn.pk)
        for stored in contexts.by_pk(tx, [turn.pk]):
            kept = contexts.unpack(stored.receipt) | {"decision": None}
            kept["receipt"] = [
                row
                for row in kept["receipt"]
                if row["section"] in _QUOTES_NOTHING and (row.get("first_seq") not in seqs or "#" in row["source"])
            ]
            contexts.keep_only_receipt(tx, turn.pk, kept)
        plan = plan.model_copy(update={"decision": None})
        erasure.rewrite_plan(tx, turn.pk, plan.model_dump_json())
        if turn.due_at is not None:
            fresh = plan_under(tx, self.services, plan, self.services.policy(tx, plan.policy))
            turns.requeue(tx, turn.pk, 0, None, fresh)

    def _tombstone_events(self, row: ConversationRow, author: str | None) -> set[int]:
        seqs: set[int] = set()
        for page in erasure.event_ids(self.tx, row.pk, author):
            erasure.add_tombstones(self.tx, [erasure.tombstone(self.tenant, row.name, event.id) for event in page])
            seqs.update(event.seq for event in page)
        self.events += len(seqs)
        return seqs

    def _tombstone_shared_answers(self, row: ConversationRow, seqs: set[int]) -> set[int]:
        """The answer to a burst belongs to its last speaker, but it answers, and may quote, all who spoke in it."""
        anchors, ids = set(), []
        for turn in erasure.turns_of(self.tx, row.pk):
            request = turn.plan().asked
            if not seqs.isdisjoint(request) and request[-1] not in seqs:
                anchors.add(request[-1])
                ids.append(reply_id(turn.id))
        answers = [event for event in erasure.answers_to(self.tx, row.pk, anchors) if event.seq not in seqs]
        ids += [event.id for event in answers]
        erasure.add_tombstones(self.tx, [erasure.tombstone(self.tenant, row.name, each) for each in ids])
        self.events += len(answers)
        return {event.seq for event in answers}

    def _tombstone_calls(self, row: ConversationRow, seqs: Collection[int] | None) -> None:
        """A tool that is still running will send what it found about the user, even after its call has timed out."""
        unanswered = [(name, call[1]) for name, call in row.log_state().calls.items()]
        timed_out = events.results_saying(self.tx, row.pk, NO_RESULT)
        unanswered += [(each.tool_call_id, each.seq) for each in timed_out if each.tool_call_id]
        calls = {name for name, seq in unanswered if seqs is None or seq in seqs}
        erasure.add_tombstones(self.tx, [erasure.tombstone(self.tenant, row.name, call, "call") for call in calls])

    def _tombstone_edits(self, column: Literal["owner", "conversation"], pk: int) -> None:
        hashes = erasure.edit_tombstones(self.tx, self.tenant, column, pk)
        erasure.add_tombstones(self.tx, hashes)
        self.edits += len(hashes)
