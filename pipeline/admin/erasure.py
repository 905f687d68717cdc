"""The work of one erasure inside its transaction: the rows themselves, and all that quotes them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import orjson

from prebrief.pipeline.memory.recall_index import take_out
from prebrief.pipeline.memory.retraction import source_of, sources_of
from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.rules.request.receipt import source_in
from prebrief.pipeline.rules.text.labels import EXPIRED, in_words, labelled
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.claim import bursts_of, close_calls
from prebrief.pipeline.steps.close import reply_id, tombstone_of
from prebrief.pipeline.steps.plan import loop_of, plan_under
from prebrief.pipeline.steps.recall_tool import copies_of, quotes
from prebrief.pipeline.store import (
    contexts,
    conversations,
    edits,
    erasure,
    events,
    inbox,
    policies,
    revisions,
    turns,
    user_log,
)
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import Json, digest
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.plan import Plan
from prebrief.schemas.reports import TurnState
from prebrief.schemas.revision import Revised

_QUOTES_NOTHING = frozenset({"framing", "history", "message", "persona", "summary", "time", "tool rounds", "tools"})


def _rows_in(stored: contexts.ContextRow) -> list[Json]:
    return list(contexts.unpack(stored.receipt)["receipt"])


@dataclass
class Erasure:
    tx: Tx
    services: Services
    tenant: str
    turns: set[int] = field(default_factory=set)
    touched: set[int] = field(default_factory=set)
    """The conversations of those turns."""
    learned: dict[int, int] = field(default_factory=dict)
    """The users who had facts from what is erased, each with the version that the first of them made."""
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
                self.delete_conversation(rows[pk])
            else:
                self._take_out_of(rows[pk], name)

    def of_conversation(self, name: str) -> None:
        tx = self.tx
        row = conversations.lock_named(tx, self.tenant, [name], create=False).get(name)
        if row is None:
            return
        self.learned = erasure.first_versions(tx, row.pk)
        self._unquote(row, None)
        self.delete_conversation(row)

    def of_message(self, name: str, message_id: str) -> None:
        tx = self.tx
        row = conversations.lock_named(tx, self.tenant, [name], create=False).get(name)
        entry = row and events.entries_by_id(tx, [(row.pk, message_id)]).get((row.pk, message_id))
        if not row or not entry:
            # Erasing again finishes what Redis or the file missed.
            if events.tombstoned_and_now(tx, [erasure.tombstone(self.tenant, name, message_id)])[0]:
                return
            raise NotFoundError(f'Conversation "{name}" has no message "{message_id}".')
        message = entry.message
        texts = self._texts_of(row, message)
        searches = events.searches_after(tx, row.pk, message.seq)
        gone = [message, *copies_of(name, message, texts, searches)]
        erasure.add_tombstones(tx, [erasure.tombstone(self.tenant, name, each.id) for each in gone])
        self.events += len(gone)
        self._unlearn(row, [message])
        self._unquote(row, gone)
        self._remove(row, entry, {each.seq for each in gone})

    def of_the_rest(self, policy_ids: Collection[str]) -> None:
        """What a tenant has beside its conversations."""
        for user in erasure.users_of(self.tx, self.tenant):
            self._tombstone_edits("owner", user)
            erasure.delete_user(self.tx, user)
        erasure.delete_tenants_own(self.tx, self.tenant)
        policies.delete_unused(self.tx, policy_ids)

    def of_messages_before(self, name: str, moment: float) -> None:
        tx = self.tx
        row = conversations.lock_named(tx, self.tenant, [name], create=False).get(name)
        old, has_more = erasure.messages_before(tx, row.pk, moment) if row else ([], False)
        if row and old and not has_more:
            self.of_conversation(name)
        elif row and old:
            searches = events.searches_after(tx, row.pk, old[0].seq)
            copies = [
                copy for each in old if searches for copy in copies_of(name, each, self._texts_of(row, each), searches)
            ]
            gone = list({each.seq: each for each in (*old, *copies)}.values())
            erasure.add_tombstones(tx, [erasure.tombstone(self.tenant, name, each.id) for each in gone])
            self.events += len(gone)
            self._unlearn(row, old)
            self._unquote(row, gone)
            self._take_out(row, {each.seq for each in gone})

    def of_attachments_before(self, name: str, moment: float) -> None:
        """Each file leaves its name and its caption in its message."""
        tx = self.tx
        row = conversations.lock_named(tx, self.tenant, [name], create=False).get(name)
        if row and (old := erasure.messages_before(tx, row.pk, moment, with_attachments=True)[0]):
            erasure.delete_attachments(tx, row.pk, [(each, labelled(each, EXPIRED)) for each in old])
            for turn in erasure.turns_of(tx, row.pk):
                stored = contexts.by_pk(tx, [turn.pk]) if turn.last_seq >= old[0].seq else []
                places = {
                    row.get("first_seq") for one in stored for row in _rows_in(one) if row["section"] == "attachments"
                }
                if turn.due_at is not None or not places.isdisjoint(each.seq for each in old):
                    self._void(turn, turn.plan(), ())

    def _texts_of(self, row: ConversationRow, message: Message) -> list[str]:
        texts = [message.text, *revisions.texts_of(self.tx, row.pk, message.seq)]
        return [each.text for each in in_words([message._replace(text=text) for text in texts])]

    def _remove(self, row: ConversationRow, entry: Entry, seqs: set[int]) -> None:
        message = entry.message
        rounds = [own for own in self._unanswered_rounds(row) if any(each.seq in seqs for each in own)]
        if message.role == "tool" and message.choice:
            self._undo_choice(row, entry)
        self._take_out(self._close_gap(row, entry), seqs)
        for results in rounds:
            self._stand_in(row, results, seqs)

    def _unanswered_rounds(self, row: ConversationRow) -> list[list[Message]]:
        """The tools' results that wait for a turn, or are in the open one."""
        turn = turns.by_pk(self.tx, row.open_turn)
        rounds = [[each.seq for each in burst] for burst in bursts_of(self.tx, row)]
        found = [events.at_seqs(self.tx, row.pk, seqs) for seqs in [*rounds, turn.plan().seqs if turn else []]]
        return [own for own in found if own and own[0].role == "tool"]

    def _stand_in(self, row: ConversationRow, results: list[Message], gone: set[int]) -> None:
        """A placeholder for each erased result gives their round a turn again, so that the user is still answered."""
        tx, first = self.tx, results[0]
        row = conversations.get_row(tx, self.tenant, row.name)
        calls, state = [each.tool_call_id or "" for each in results if each.seq in gone], row.log_state()
        state.calls |= {call: [first.anchor, first.seq, first.user] for call in calls}
        state.results[str(first.seq)] = [each.seq for each in results if each.seq not in gone]
        conversations.save(tx, [row._replace(tail=state.dump())], "tail")
        inbox.forget(tx, row.pk, [each.seq for each in results])
        close_calls(tx, self.services, row, calls, is_live=True)

    def _undo_choice(self, row: ConversationRow, result: Entry) -> None:
        """Later turns of a loop carry on the options and metadata that came with a result."""
        if (before := loop_of(self.tx, row.reference, [result])) is None:
            return
        earlier = {name: getattr(before, name) for name in ("choice", "policy", "model")}
        for turn in erasure.turns_of(self.tx, row.pk):
            if turn.last_seq > result.message.seq and (plan := turn.plan()).asked == before.asked:
                erasure.rewrite_plan(self.tx, turn.pk, plan.model_copy(update=earlier).model_dump_json())

    def _unlearn(self, row: ConversationRow, messages: Sequence[Message]) -> None:
        tx, sources = self.tx, sources_of(row.name, messages)
        learned = [
            (user, each)
            for user, each in edits.learned_in(tx, row.pk)
            if source_of(each.id, orjson.loads(each.body)) in sources
        ]
        users = edits.find_users(tx, self.tenant, {user for user, _ in learned})
        erasure.add_tombstones(tx, [erasure.tombstone(self.tenant, user, each.id, "edit") for user, each in learned])
        erasure.delete_edits(tx, row.pk, [each.id for _, each in learned])
        self.edits += len(learned)
        self.learned = {users[user].pk: each.version for user, each in sorted(learned, reverse=True)}

    def _knew(self, plan: Plan) -> bool:
        """A turn that was built again has its user's newest facts, even those from messages after its own."""
        return any(user.pk in self.learned and user.version >= self.learned[user.pk] for user in plan.users)

    def _close_gap(self, row: ConversationRow, entry: Entry) -> ConversationRow:
        """Later messages move up, so that the budget holds all that it would have without this one."""
        tx, logged = self.tx, entry.message
        read = sum(each.tokens for each in events.at_seqs(tx, row.reference, [logged.seq]))
        # Its edits go with it, and their shifts must not.
        shift = sum(
            each.shift for each in revisions.of(tx, row.reference) if each.seq == logged.seq and each.kind != "rewind"
        )
        start, version = entry.tokens_before, row.revision + 1
        revised = Revised(version, "erase", logged.seq, row.head, start, start + logged.tokens, shift - read)
        revisions.add(tx, row.pk, digest("erase", version), tx.now(), revised)
        conversations.save(tx, [row := row._replace(revision=version)], "revision")
        return row

    def _unquote(self, row: ConversationRow, gone: Sequence[Message] | None) -> None:
        """Remove what other conversations hold of these messages, by default all, and of the facts that they gave."""
        tx = self.tx
        places = user_log.places_of(tx, row.pk, [each.seq for each in gone] if gone else None)
        others = conversations.lock(tx, erasure.conversations_of(tx, {*self.learned, *places}) - {row.pk})
        sources = {source_in("", row.name, each.id) for each in gone or ()}
        for other in others.values():
            for turn in erasure.turns_of(tx, other.pk):
                plan = turn.plan()
                saw = any(user.pk in places and user.place >= places[user.pk][0] for user in plan.users)
                if self._knew(plan) or (saw and (turn.due_at is not None or self._recalled(turn, row.name, sources))):
                    self._void(turn, plan, ())
        for owner, own in sorted(places.items()):
            take_out(tx, owner, own)
        if places and (searches := events.searches_across(tx, others)):
            said = gone or events.between(tx, row.pk, 1, row.head + 1)
            texts = [text for message in said for text in self._texts_of(row, message)]
            for pk, search in searches:
                if quotes(search.text, texts):
                    self._erase_copy(others[pk].name, search)

    def _recalled(self, turn: TurnRow, conversation: str, sources: Collection[str]) -> bool:
        rows = (row for each in contexts.by_pk(self.tx, [turn.pk]) for row in _rows_in(each))
        return any(
            row.get("conversation") == conversation and (not sources or row["source"] in sources) for row in rows
        )

    def _erase_copy(self, name: str, search: Message) -> None:
        row = conversations.get_row(self.tx, self.tenant, name)
        erasure.add_tombstones(self.tx, [erasure.tombstone(self.tenant, name, search.id)])
        self.events += 1
        for owner, own in user_log.places_of(self.tx, row.pk, [search.seq]).items():
            take_out(self.tx, owner, own)
        self._remove(row, events.entries_at(self.tx, row.reference, [search.seq])[0], {search.seq})

    def delete_conversation(self, row: ConversationRow) -> None:
        self._tombstone_events(row, None)
        self._tombstone_calls(row, None)
        self._tombstone_edits("conversation", row.pk)
        self.turns |= {turn.pk for turn in erasure.turns_of(self.tx, row.pk)}
        self.touched.add(row.pk)
        erasure.delete_conversation(self.tx, row.pk)
        self.conversations += 1

    def _take_out_of(self, row: ConversationRow, user: str) -> None:
        """From a group, whose other members keep their messages."""
        if seqs := self._tombstone_events(row, user):
            seqs |= self._tombstone_shared_answers(row, seqs)
            # Before it was a group, it may have been in another user's log.
            if user_log.places_of(self.tx, row.pk, seqs):
                self._unquote(row, events.at_seqs(self.tx, row.pk, seqs))
            self._take_out(row, seqs, user)

    def _take_out(self, row: ConversationRow, seqs: set[int], user: str | None = None) -> None:
        tx, log_state = self.tx, row.log_state()
        log_state.user = None if log_state.user == user else log_state.user
        self._tombstone_calls(row, seqs)
        log_state.calls = {name: call for name, call in log_state.calls.items() if call[1] not in seqs}
        log_state.results = {group: [seq for seq in own if seq not in seqs] for group, own in log_state.results.items()}
        erasure.delete_events(tx, row.pk, seqs, log_state.dump())
        first = min(seqs)
        for turn in erasure.turns_of(tx, row.pk):
            plan = turn.plan()
            if not seqs.isdisjoint(plan.seqs + plan.asked):
                self._delete_turn(row, turn, [seq for seq in plan.asked if seq in plan.seqs and seq not in seqs])
            elif turn.pk == row.open_turn:
                self._void(turn, plan.model_copy(update={"conversation": row.reference}), seqs)
            elif plan.as_of >= first or turn.due_at is not None or self._knew(plan):
                self._void(turn, plan, seqs)

    def _delete_turn(self, row: ConversationRow, turn: TurnRow, others: list[int]) -> None:
        """What others said in it, if it was still open, waits for a new turn."""
        tx = self.tx
        self.turns.add(turn.pk)
        self.touched.add(turn.conversation)
        turns.release(tx, [turn])
        erasure.delete_turn(tx, turn.pk)
        if turn.due_at is not None:
            erasure.add_tombstones(tx, [tombstone_of(self.tenant, row.name, reply_id(turn.id))])
        if turn.mode == "live" and (turn.due_at is not None or turn.state == TurnState.DEAD) and others:
            at, choice = turn.received_at, turn.plan().choice.model_copy(update={"metadata": None}).dump()
            inbox.add(tx, [inbox.Waiting(turn.conversation, seq, seq, others[0], 0, at, at, choice) for seq in others])
            inbox.look_now(tx, turn.conversation)

    def _void(self, turn: TurnRow, plan: Plan, seqs: Collection[int]) -> None:
        """A context that may quote what is erased loses its request. An open turn is built again."""
        tx = self.tx
        self.turns.add(turn.pk)
        self.touched.add(turn.conversation)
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
