"""What the inspector shows of one tenant. A conversation's number is safe to use once `conversation` has found it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from prebrief.pipeline.admin.replay import turn_again
from prebrief.pipeline.memory.recall import search
from prebrief.pipeline.memory.recall_reach import Reach
from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.queries.traffic import traffic
from prebrief.pipeline.queries.what_if import Case, stored_case
from prebrief.pipeline.queries.why import explain
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.explain.reasons import Explanation, Way
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import assistant_of
from prebrief.pipeline.steps.choose import Binder, setup_for
from prebrief.pipeline.store import blobs, contexts, conversations, events, inspection, revisions, turns
from prebrief.pipeline.store.inspection import LAST as LAST
from prebrief.pipeline.store.inspection import ListedTurn
from prebrief.pipeline.store.inspection import Span as Span
from prebrief.schemas.base import Json, storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation, Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.summary import Summary

_ASKED_LENGTH, _SEARCHED_LENGTH, _MOST_WORDS = 700, 200_000, 8
# None of these can hold a script, as SVG and PDF can.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class ConversationTop(NamedTuple):
    """What every page of a conversation has at its top."""

    conversation: conversations.ConversationRow
    tail: LogState
    latest: ListedTurn | None


class TurnTop(NamedTuple):
    """What every page of a turn has at its top."""

    turn: turns.TurnRow
    plan: Plan
    asked: Message | None
    previous: str | None
    following: str | None
    stored: contexts.ContextRow | None

    @property
    def built(self) -> contexts.ContextRow:
        if self.stored is None:
            raise NotFoundError(f"This turn has no context: it is {self.turn.state}. {self.turn.error or ''}")
        return self.stored


class Picked(NamedTuple):
    messages: list[Message]
    earlier: int | None = None
    later: int | None = None
    """Each is the `upto` of that page."""
    is_search: bool = False
    holding: int = 0
    """How many hold the words. With none, the messages are only close to them."""


class Versions(NamedTuple):
    summaries: list[Summary]
    budget: int


class Inspection:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._database, self._tenant = services, services.database, tenant
        reader = services.database.reader
        self.now = reader(lambda tx: tx.now())
        self.clock_span = partial(reader(inspection.clock_span), tenant)
        self.find_turn = partial(reader(turns.find), tenant)
        self.newest_turns = partial(reader(inspection.newest_turns), tenant)
        self.newest_conversations = partial(reader(inspection.newest_conversations), tenant)
        self.at_address = partial(reader(inspection.at_address), tenant)
        self.address_of = reader(inspection.address_of)
        self.overtaken = partial(reader(inspection.overtaken), tenant)
        self.tenants = reader(inspection.tenants)
        self.conversation_named = partial(reader(conversations.get), tenant)
        self.traffic = partial(reader(traffic), services.cache, tenant)
        self.members = reader(inspection.members)
        self.openings_at = reader(inspection.openings_at)
        self.notes_on = reader(inspection.notes_on)
        self.set_aside_by = reader(inspection.set_aside_by)
        self.seqs_of = reader(inspection.seqs_of)
        self.turns_before = reader(inspection.turns_before)
        self.turns_ending_in = reader(inspection.turns_ending_in)

    def conversation(self, pk: int) -> ConversationTop:
        with self._database.read() as tx:
            row = conversations.by_pk(tx, pk)
            if row is None or row.tenant != self._tenant:
                raise NotFoundError("There is no such conversation. It may have been erased.")
            return ConversationTop(row, row.log_state(), inspection.last_built(tx, pk))

    def turn(self, turn_id: str) -> TurnTop:
        with self._database.read() as tx:
            row = turns.get(tx, self._tenant, turn_id)
            return TurnTop(
                row,
                plan := row.plan(),
                inspection.openings_at(tx, plan.conversation, [row.last_seq], _ASKED_LENGTH).get(row.last_seq),
                next((each.id for each in inspection.turns_before(tx, row.conversation, row.pk, 1)), None),
                inspection.turn_after(tx, row.conversation, row.pk),
                next(iter(contexts.by_pk(tx, [row.pk])), None),
            )

    def case_before(self, top: TurnTop) -> Case | None:
        with self._database.read() as tx:
            last = inspection.last_built(tx, top.turn.conversation, top.turn.pk)
            earlier = contexts.by_pk(tx, [last.pk]) if last else ()
        return stored_case(self._services, earlier[0]) if earlier else None

    def next_policy(self, top: ConversationTop) -> Policy:
        """That of the assistant who would answer a next message."""
        services, row = self._services, top.conversation
        with self._database.read() as tx:
            assistant = assistant_of(top.tail, row.stored_route())
            choice = Binder(tx, services, self._tenant, None).bind(row.reference, assistant, None)
            return setup_for(tx, services, self._tenant, choice, is_sender=True).policy

    def message(self, conversation: Conversation, seq: int | None) -> Message | None:
        """With the text that this revision of the conversation reads, even if it is set aside."""
        with self._database.read() as tx:
            logged = events.at_seqs(tx, conversation.pk, [seq]) if seq else []
            return next(iter(revisions.applied(tx, conversation, logged)), None)

    def image(self, top: ConversationTop, seq: int, number: int) -> tuple[bytes, str]:
        """The data and type of a message's attachment, counted from 1."""
        with self._database.read() as tx:
            files = [file for each in events.at_seqs(tx, top.conversation.pk, [seq]) for file in each.attachments or ()]
            for file in files[number - 1 : number]:
                if file["media_type"] in IMAGE_TYPES and (found := blobs.load(tx, [file.get("hash", "")])):
                    return found[file["hash"]], file["media_type"]
        raise NotFoundError("The message has no such image. It may have been erased.")

    def verdicts(self, case: Case, messages: Sequence[Message]) -> dict[int, str]:
        """A receipt's row covers a stretch of numbers, so it cannot tell which of them were set aside."""
        conversation = case.plan.conversation
        by = self.set_aside_by(conversation.pk, [each.seq for each in messages])
        aside = {seq for seq, version in by.items() if version <= conversation.revision}
        return {each.seq: "aside" if each.seq in aside else case.evidence.verdict(each) for each in messages}

    def explain(self, case: Case, message: Message, elsewhere: Conversation | None = None) -> Explanation:
        if elsewhere or self.verdicts(case, [message])[message.seq] != "aside":
            return explain(case, message, elsewhere)
        text = "A rewind or a regeneration had set it aside before this turn, so nothing could bring it in."
        return Explanation("dropped", [Way("Set aside", "no", text)])

    def messages_upto(
        self, top: ConversationTop, upto: int | None, size: int, length: int, read_as: Conversation | None = None
    ) -> Picked:
        """`read_as` is an earlier revision of the conversation, whose texts to give."""
        head = top.conversation.head
        upto = min(head, upto or head)
        with self._database.read() as tx:
            found = inspection.openings_before(tx, read_as or top.conversation.reference, upto + 1, size + 1, length)
        return Picked(found[-size:], found[0].seq if len(found) > size else None, upto + size if upto < head else None)

    def messages_matching(
        self,
        top: ConversationTop,
        words: str,
        size: int,
        length: int,
        plan: Plan | None = None,
        upto: int | None = None,
    ) -> Picked:
        """Those with this id or these words, or else those close to them. With a plan, only what its turn saw."""
        services, row, words = self._services, top.conversation, storable(words.strip())
        read_as, before = (plan.conversation, min(plan.as_of, row.head) + 1) if plan else (row.reference, row.head + 1)
        with self._database.read() as tx:
            apart = words.split()[:_MOST_WORDS]
            seqs = inspection.messages_holding(tx, read_as, [" ".join(apart)], before) if apart[1:] else []
            seqs = seqs or inspection.messages_holding(tx, read_as, apart, before)
        seqs = sorted({*seqs, *(seq for seq in self.seqs_of(row.pk, [words]).values() if seq < before)}, reverse=True)
        first = sum(seq > (upto or LAST) for seq in seqs)
        shown = seqs[first : first + size]
        if not seqs:
            reach = Reach(services, row.reference, before)
            shown = [hit.seq for hit in search(reach, services.settings.policy, words, limit=size)]
        found = self.openings_at(read_as, shown, _SEARCHED_LENGTH)
        messages = [found[seq]._replace(text=around(found[seq].text, words, length)) for seq in shown if seq in found]
        older, newer = seqs[first + size :][:1], seqs[max(0, first - size) : first][:1]
        return Picked(messages, next(iter(older), None), next(iter(newer), None), True, len(seqs))

    def matching_elsewhere(self, case: Case, words: str, size: int) -> list[tuple[Conversation, Message]]:
        """In the user's other conversations, as far as the turn could recall them."""
        if case.turn is None:
            return []
        hits = search(Reach.of_turn(case.turn, 1), case.turn.policy, storable(words), limit=size)
        places = [(self.conversation_named(hit.conversation), hit.seq) for hit in hits]
        return [
            (own, found)
            for own, seq in places
            if own.pk != case.plan.conversation.pk and (found := self.message(own, seq))
        ]

    def quoted_elsewhere(self, case: Case, length: int) -> dict[str, str]:
        """The openings of the messages that it recalls from other conversations, by their sources in the receipt."""
        rows = {row.source: row.conversation for row in case.context.receipt if row.conversation}
        with self._database.read() as tx:
            pks = conversations.pks_by_name(tx, self._tenant, set(rows.values())) if rows else {}
            keys = {
                source: (pks[name], source.removeprefix("message ").removesuffix(f" in {name}"))
                for source, name in rows.items()
                if name in pks
            }
            found = events.entries_by_id(tx, set(keys.values()))
        return {source: found[key].message.text[:length] for source, key in keys.items() if key in found}

    def keep_draft(self, fields: Json) -> str:
        return self._services.bus.keep_draft(self._tenant, fields)

    def draft(self, name: str) -> Json:
        return self._services.bus.draft(self._tenant, name)

    def summaries(self, top: ConversationTop, upto: int | None, limit: int) -> Versions:
        """The newest first. Where a model wrote a version, turns use it in place of the built-in one."""
        builder, policy = self._builder(top)
        by_end: dict[int, Summary] = {}
        with self._database.read() as tx:
            for name in [
                builder.recipe_at(upto or LAST, is_written=each)
                for each in sorted({False, policy.summary_writer == "model"})
            ]:
                found = inspection.summary_versions(tx, top.conversation.reference, name, upto or LAST, limit)
                by_end |= {each.upto: each for each in found}
        return Versions([by_end[end] for end in sorted(by_end, reverse=True)], policy.limit)

    def _builder(self, top: ConversationTop) -> tuple[SummaryBuilder, Policy]:
        """Each budget has its own summaries. These are the newest turn's, or those that an import made."""
        services, policy = self._services, self._services.settings.policy
        with self._database.read() as tx:
            stored = contexts.by_pk(tx, [top.latest.pk]) if top.latest else ()
        if stored and (turn := turn_again(services, stored[0])):
            return SummaryBuilder.of(turn), turn.policy
        counter, zone = services.counter(policy), ZoneInfo(policy.timezone)
        room = rooms_of(policy, counter).summary
        return SummaryBuilder(services, top.conversation.reference, room, counter, zone, services.cache), policy


def around(text: str, words: str, length: int) -> str:
    """The stretch of the text that has the first of the words."""
    start = text.lower().find(next(iter(words.lower().split()), "")) - min(length // 4, 24)
    return f"…{text[start : start + length - 1]}" if start > length // 4 else text[:length]
