"""Roll a conversation's summary forward to a boundary.

Messages are folded in fixed blocks, and the last part block on top. So the summary at a boundary is the same whichever
boundaries were asked for before it, and on whichever worker.
"""

from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.memory.by_model import write_summary
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.summary.fold import fitted, fold, render
from prebrief.pipeline.rules.text.importance import LOOK_BACK
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import events, summaries
from prebrief.schemas.base import digest
from prebrief.schemas.plan import Conversation
from prebrief.schemas.summary import Summary

WRITTEN = "model:"
"""The start of a recipe whose summaries a model wrote."""

_FOLDING = 1
"""Raise it when the rules fold differently, so that stored summaries are rolled anew."""
_BLOCK = 128
_BLOCKS_BETWEEN_SAVES = 64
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

    def unrolled(self, upto: int) -> int:
        """How many messages a roll to this boundary would have to fold."""
        with self.services.database.read() as tx:
            return upto - (summaries.latest(tx, self.conversation, self.recipe, upto, _BLOCK) or Summary()).upto

    def roll(self, upto: int) -> Summary:
        if self.stand_in_room is not None:
            other = replace(self, room=self.stand_in_room, stand_in_room=None).roll(upto)
            return other if other.tokens <= self.room else fitted(other.stretches, other.lines, self.room, self.counter)
        key = ("summary", self.conversation.pk, self.conversation.generation, self.recipe, upto)
        summary: Summary | None = self.cache.get(key)
        if summary is None:
            summary = self._rolled(upto)
            self.cache.put(key, summary, 2000 + _BYTES_A_TOKEN * summary.tokens)
        return summary

    def text(self, upto: int, room: int) -> str:
        """For a join that has less room than was planned, or more to cover."""
        summary = self.roll(upto)
        return render(
            summary if summary.tokens <= room else fitted(summary.stretches, summary.lines, room, self.counter)
        )

    def written(self, upto: int) -> Summary | None:
        summary = self._last_written(upto)
        return summary if summary is not None and summary.upto == upto else None

    def write(self, upto: int) -> None:
        """Have the model carry its last summary forward."""
        previous = self._last_written(upto) or Summary()
        if previous.upto == upto:
            return
        with self.services.database.read() as tx:
            leaving = events.preceding(tx, self.conversation.pk, upto, _MOST_FOR_THE_MODEL, previous.upto)
        summary = write_summary(self.services, previous, self.roll(upto), leaving, room=self.room, counter=self.counter)
        self._save(WRITTEN + self.recipe, [summary])

    def _last_written(self, upto: int) -> Summary | None:
        with self.services.database.read() as tx:
            return summaries.latest(tx, self.conversation, WRITTEN + self.recipe, upto)

    def _rolled(self, upto: int) -> Summary:
        with self.services.database.read() as tx:
            summary = summaries.latest(tx, self.conversation, self.recipe, upto, _BLOCK) or Summary()
        made: list[Summary] = []
        while summary.upto < upto:
            end = min(upto, (summary.upto // _BLOCK + 1) * _BLOCK)
            with self.services.database.read() as tx:
                messages = events.between(tx, self.conversation.pk, summary.upto - LOOK_BACK, end)
            before = [each for each in messages if each.seq < summary.upto]
            leaving = messages[len(before) :]
            summary = fold(summary, leaving, before, upto=end, room=self.room, counter=self.counter, zone=self.zone)
            if end > upto - _BLOCK or end % (_BLOCK * _BLOCKS_BETWEEN_SAVES) == 0:
                made.append(summary)
        if made:
            self._save(self.recipe, made)
        return summary

    def _save(self, recipe: str, made: list[Summary]) -> None:
        with self.services.database.write() as tx:
            summaries.save(tx, self.conversation, recipe, made)
