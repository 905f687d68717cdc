"""What one reader may recall: every boundary is drawn here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.recall_index import Recipe, in_place, index_before, owner_of, readable
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.memory.user_memory import memory_of
from prebrief.pipeline.rules.facts.user_memory import UserMemory
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.segment import Segment
from prebrief.pipeline.rules.recall.vectors import Array
from prebrief.pipeline.rules.text.forgetting import asks_to_forget
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, edits, events, user_log
from prebrief.pipeline.store.segments import Owner
from prebrief.schemas.event import Placed
from prebrief.schemas.plan import Conversation, Plan, UserVersion
from prebrief.schemas.settings.recall import Scope

FORGOTTEN = "the user asked for it to be forgotten"


@dataclass
class Reach:
    services: Services
    conversation: Conversation
    before: int
    """Its own messages are read up to this one."""
    user: UserVersion | None = None
    """Whose private conversations are read too. A group's and a temporary one are in nobody's log."""
    space: str | None = None
    memories: Sequence[UserMemory] = ()
    """They say what has been forgotten."""

    @classmethod
    def of_turn(cls, turn: Turn, before: int) -> "Reach":
        plan = turn.plan
        is_wide = not plan.is_group and turn.policy.recall.scope != "conversation"
        user = next((each for each in plan.users[:1] if is_wide and each.place), None)
        return cls(turn.services, plan.conversation, before, user, turn.space, turn.user_memories)

    @classmethod
    def as_it_stands(cls, services: Services, conversation: Conversation, scope: Scope) -> "Reach":
        with services.database.read() as tx:
            cache, row = services.follow_erasures(tx), conversations.by_pk(tx, conversation.pk)
            if row is None:
                return cls(services, conversation, 1)
            state = row.log_state()
            user = edits.find_users(tx, row.tenant, [state.owner]).get(state.owner) if state.owner else None
        memories = [memory_of(services, cache, user)] if user else []
        return cls(
            services, conversation, row.head + 1, None if scope == "conversation" else user, state.space, memories
        )

    @lazy
    def extent(self) -> user_log.Extent | None:
        if self.user is None:
            return None
        with self.services.database.read() as tx:
            return user_log.extent(tx, self.user, self.conversation.pk, self.before)

    @property
    def is_empty(self) -> bool:
        return not (self.extent and self.extent.upto) if self.user else self.before <= 1

    def index(self, recipe: Recipe) -> Index | None:
        if self.user is None:
            return index_before(self.services, owner_of(self.conversation), recipe, self.before, self.conversation)
        generation, upto, _ = self.extent or (0, 0, 0)
        return index_before(self.services, Owner("users", self.user.pk, generation), recipe, upto + 1)

    def barred(self, messages: Segment) -> dict[str, Array]:
        """Each reason that keeps messages of the index from this reader, and whether it holds for each of them."""
        is_own, barred = messages.conversation == self.conversation.pk, {}
        if self.user and self.extent:
            barred["it is not older than the recent window"] = is_own & (messages.seq >= self.before)
            elsewhere = np.array([author.space != (self.space or "") for author in messages.authors])
            if elsewhere.any():
                barred["an assistant keeps its memory to itself"] = elsewhere[messages.author] & ~is_own
            if self.extent.last_ending:
                with self.services.database.read() as tx:
                    ended = user_log.ended_by(tx, self.user.pk, self.extent.last_ending)
                barred["it was taken back, or is no longer private"] = np.isin(messages.place, ended)
        if memories := [each for each in self.memories if each.withheld]:
            barred[FORGOTTEN] = np.any([self._withheld(each, messages, is_own) for each in memories], axis=0)
        return barred

    def _withheld(self, memory: UserMemory, messages: Segment, is_own: Array) -> Array:
        """A reply repeats what it answers, so it goes too. A conversation still remembers itself."""
        tenant, names = self.conversation.tenant, {name for name, _ in memory.withheld}
        with self.services.database.read() as tx:
            pks = conversations.pks_by_name(tx, tenant, names | memory.withheld_conversations)
            said = events.with_answers(tx, {(pks[name], id_) for name, id_ in memory.withheld if name in pks})
        whole = [pks[name] for name in memory.withheld_conversations if name in pks]
        is_said = np.isin((messages.conversation << 32) + messages.seq, [(pk << 32) + seq for pk, seq in said])
        is_past = (messages.at <= memory.withheld_until) & (self.user is not None)
        return np.asarray(is_said | is_past | (np.isin(messages.conversation, whole) & ~is_own))

    def read(self, places: Collection[int], beside: Plan | None = None) -> dict[int, Placed]:
        """Less those that name what is forgotten, and those that the recent window of `beside` repeats."""
        own, user = self.conversation, self.user
        with self.services.database.read() as tx:
            if user:
                found = user_log.at_places(tx, user.pk, places, beside)
            else:
                messages = events.quotable(tx, beside, places) if beside else events.at_seqs(tx, own, places)
                found = in_place(own.pk, own.name, messages)
        return {
            each.place: each
            for each in readable(found)
            if each.message.text.strip()
            # Messages that were stored before such requests were noted have no note.
            and not (each.conversation != own.pk and each.message.role == "user" and asks_to_forget(each.message.text))
            and not any(memory.has_forgotten(each.message.text, each.message.at) for memory in self.memories)
        }
