"""Roll a conversation's summary forward to a boundary.

Messages are folded in fixed blocks, and the last part block on top. So the summary at a boundary is the same whichever
boundaries were asked for before it, and on whichever worker.

A revision starts a new line of summaries from the last one before its message. An edit far back in a long conversation
would mean folding all of it again, so that one is made in the finished summary instead.
"""

from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.by_model import write_summary
from prebrief.pipeline.memory.revisions import revisions_of
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.positions import last_before
from prebrief.pipeline.rules.summary.fold import amended, fitted, fold, render
from prebrief.pipeline.rules.text.importance import LOOK_BACK
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import events, revisions, summaries
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import digest
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation
from prebrief.schemas.revision import Revised
from prebrief.schemas.summary import Summary

WRITTEN = "model:"
"""The start of a recipe whose summaries a model wrote."""

_FOLDING = 2
"""Raise it when the rules fold differently, so that stored summaries are rolled anew."""
_BLOCK = 128
_READ_OF_EACH = 60_000
_BLOCKS_BETWEEN_SAVES = 64
_FAR = 1024
"""Messages between an edit and the one that it changes."""
_MOST_FOR_THE_MODEL = 2000
_BYTES_A_TOKEN = 24


@dataclass
class SummaryBuilder:
    services: Services
    conversation: Conversation
    room: int
    counter: TokenCounter
    zone: tzinfo
    cache: Cache
    stand_in_room: int | None = None

    @classmethod
    def of(cls, turn: Turn) -> Self:
        conversation, room = turn.plan.conversation, turn.rooms.summary
        return cls(turn.services, conversation, room, turn.counter, turn.zone, turn.cache, turn.stand_in_room)

    @cached_property
    def recipe(self) -> str:
        return digest(_FOLDING, self.room, self.counter.name, self.zone, length=12)

    @lazy
    def _revised(self) -> list[Revised]:
        return revisions_of(self.services, self.conversation)

    @lazy
    def _folded(self) -> list[Revised]:
        return [each for each in self._revised if each.kind == "rewind" or each.head - each.seq <= _FAR]

    def recipe_at(self, upto: int, *, is_written: bool = False) -> str:
        """A model's words cannot be mended afterwards, so every revision starts a new line of those."""
        version = last_before(self._revised if is_written else self._folded, upto)
        # What a model wrote was paid for, and outlasts a change of the rules.
        recipe = WRITTEN + digest(1, self.room, self.counter.name, self.zone, length=12) if is_written else self.recipe
        return f"{recipe}/{version}" if version else recipe

    def _latest(self, upto: int, step: int, *, is_written: bool = False) -> Summary | None:
        """The newest stored one that still holds: in the line of this boundary, or else in those that it grew from."""
        revised, end = self._revised if is_written else self._folded, upto
        with self.services.database.read() as tx:
            while True:
                found = summaries.latest(
                    tx, self.conversation, self.recipe_at(end, is_written=is_written), end, step, upto
                )
                if found or not (version := last_before(revised, end)):
                    return found
                end = next(each.seq for each in revised if each.version == version)

    def unrolled(self, upto: int) -> int:
        """How many messages a roll to this boundary would have to fold."""
        return upto - (self._latest(upto, _BLOCK) or Summary()).upto

    def roll(self, upto: int) -> Summary:
        if self.stand_in_room is not None:
            other = replace(self, room=self.stand_in_room, stand_in_room=None).roll(upto)
            return other if other.tokens <= self.room else fitted(other.stretches, other.lines, self.room, self.counter)
        key = ("summary", self.conversation._replace(revision=last_before(self._revised, upto)), self.recipe, upto)
        summary: Summary | None = self.cache.get(key)
        if summary is None:
            summary = self._with_far_edits(self._rolled(upto))
            self.cache.put(key, summary, 2000 + _BYTES_A_TOKEN * summary.tokens)
        return summary

    def text(self, upto: int, room: int) -> str:
        """For a join that has less room than was planned, or more to cover."""
        summary = self.roll(upto)
        return render(
            summary if summary.tokens <= room else fitted(summary.stretches, summary.lines, room, self.counter)
        )

    def written(self, upto: int) -> Summary | None:
        summary = self._latest(upto, 1, is_written=True)
        return summary if summary is not None and summary.upto == upto else None

    def write(self, upto: int) -> None:
        """Have the model carry its last summary forward."""
        previous = self._latest(upto, 1, is_written=True) or Summary()
        if previous.upto == upto:
            return
        with self.services.database.read() as tx:
            leaving = in_words(
                events.preceding(tx, self.conversation, upto, _MOST_FOR_THE_MODEL, previous.upto, most=_READ_OF_EACH)
            )
        summary = write_summary(self.services, previous, self.roll(upto), leaving, room=self.room, counter=self.counter)
        self._save([summary], is_written=True)

    def _rolled(self, upto: int) -> Summary:
        summary = self._latest(upto, _BLOCK) or Summary()
        made: list[Summary] = []
        while summary.upto < upto:
            end = min(upto, (summary.upto // _BLOCK + 1) * _BLOCK)
            with self.services.database.read() as tx:
                read = events.between(tx, self.conversation.pk, summary.upto - LOOK_BACK, end, most=_READ_OF_EACH)
                messages = self._as_folded(tx, read)
            messages = in_words(messages)
            before = [each for each in messages if each.seq < summary.upto]
            leaving = messages[len(before) :]
            summary = fold(summary, leaving, before, upto=end, room=self.room, counter=self.counter, zone=self.zone)
            if end > upto - _BLOCK or end % (_BLOCK * _BLOCKS_BETWEEN_SAVES) == 0:
                made.append(summary)
        if made:
            self._save(made)
        return summary

    def _as_folded(self, tx: Tx, logged: list[Message]) -> list[Message]:
        if not self._revised or not logged:
            return logged
        seen = set(events.seen_seqs(tx, self.conversation, logged[0].seq, logged[-1].seq + 1))
        return revisions.applied(tx, self.conversation, [each for each in logged if each.seq in seen], _FAR)

    def _with_far_edits(self, summary: Summary) -> Summary:
        if not (seqs := {each.seq for each in self._revised if each.seq < summary.upto and each not in self._folded}):
            return summary
        with self.services.database.read() as tx:
            old = revisions.applied(tx, self.conversation, events.at_seqs(tx, self.conversation.pk, seqs), _FAR)
            new = events.at_seqs(tx, self.conversation, seqs)
        return amended(summary, in_words(old), in_words(new), room=self.room, counter=self.counter, zone=self.zone)

    def _save(self, made: list[Summary], *, is_written: bool = False) -> None:
        with self.services.database.write() as tx:
            summaries.save(
                tx, self.conversation, [(self.recipe_at(one.upto, is_written=is_written), one) for one in made]
            )
