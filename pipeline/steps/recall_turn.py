"""Recall for one turn: what it asks, what it gets, and why a message is not among that."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from prebrief.pipeline.rules.recall.indexing import checksum
from prebrief.pipeline.rules.recall.matching import worth_of_stems
from prebrief.pipeline.rules.recall.passages import passages
from prebrief.pipeline.rules.recall.query import FOLLOW_UP_WEIGHTS, Query, read_query
from prebrief.pipeline.rules.recall.ranking import Ranking
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.selection import Pick, Selection, floor_for, room_for, select
from prebrief.pipeline.steps.recall import Source, open_source
from prebrief.pipeline.store import events, segments
from prebrief.schemas.event import Message
from prebrief.schemas.recalled import Standing

if TYPE_CHECKING:
    from prebrief.pipeline.providers.base import Turn

WINDOW_READ = 400
"""A repeat of something further back in the recent window than this is let through."""


@dataclass
class Recall:
    """Each part is worked out when it is first needed, so a turn that asks for nothing reads nothing."""

    turn: "Turn"

    @cached_property
    def query(self) -> Query:
        turn = self.turn
        asker = Author.of(turn.request[-1]) if turn.request else None
        return read_query(turn.text, turn.now, before=lambda: [text for _, text in self._window], asker=asker)

    @cached_property
    def why_not(self) -> str | None:
        """Why nothing is looked for."""
        settings = self.turn.policy.recall
        if not (settings.enabled and settings.cap and settings.count):
            return "recall is turned off"
        if not self.turn.plan.conversation.pk or self.turn.plan.start <= 1:
            return "the recent window holds the whole conversation"
        return "the new message asks for nothing" if self.query.is_empty else None

    @cached_property
    def source(self) -> Source:
        turn = self.turn
        if self.why_not:
            return Source(None, None)
        return open_source(turn.services, turn.plan.conversation, turn.policy.recall, self.query, turn.plan.start)

    @cached_property
    def ranking(self) -> Ranking | None:
        return None if self.source.index is None else self.source.rank(self.source.index, self.query)

    @cached_property
    def selection(self) -> Selection:
        if self.source.index is None or self.ranking is None:
            return Selection([], [], 0, 0)
        turn = self.turn
        said = {checksum(text) for seq, text in self._window if seq >= turn.plan.start}
        said.update(checksum(message.text) for message in turn.request)
        # The recent window, the summary and the system prompt leave no more than this.
        cap = min(turn.policy.recall.cap, turn.policy.limit * 3 // 4)
        return select(self.source.index, self.query, self.ranking, turn.policy.recall, room_for(self.query, cap), said)

    def quotes(self) -> list[tuple[Pick, Message, str]]:
        picks = self.selection.picks
        if not picks or self.source.index is None or self.ranking is None:
            return []
        with self.turn.services.database.read() as tx:
            found = events.at_seqs(tx, self.turn.plan.conversation.pk, [pick.seq for pick in picks])
        messages = {message.seq: message for message in found}
        wanted = worth_of_stems(self.source.index, self.ranking.match) if any(pick.tokens for pick in picks) else {}
        return [
            (pick, message, passages(message.text, wanted, pick.tokens) if pick.tokens else message.text)
            for pick in picks
            if (message := messages.get(pick.seq)) and message.text.strip()
        ]

    @cached_property
    def _window(self) -> list[tuple[int, str]]:
        """What is read before the request. Nothing later counts, so that a tool loop keeps its block."""
        turn, plan = self.turn, self.turn.plan
        if not plan.conversation.pk or not turn.request:
            return []
        request = turn.request[0].seq
        first = min(plan.start, request - len(FOLLOW_UP_WEIGHTS))
        with turn.services.database.read() as tx:
            return segments.texts_before(tx, plan.conversation.pk, first, request, plan.as_of, WINDOW_READ)


def standing_of(turn: "Turn", seq: int) -> Standing:
    """How a message fares with the turn's recall. The join may still drop one that is offered."""
    recall = Recall(turn)
    floor = floor_for(recall.query, turn.policy.recall)
    unranked = Standing(seq=seq, rank=None, candidates=0, score=0, relevance=0, floor=floor, reason="")
    if seq >= turn.plan.start:
        reason = "it came after this turn" if seq > turn.plan.as_of else "it is not older than the recent window"
        return unranked.model_copy(update={"reason": reason})
    index, ranking = recall.source.index, recall.ranking
    if index is None or ranking is None or seq not in index.messages.seq:
        return unranked.model_copy(update={"reason": recall.why_not or "there is no such message"})
    seqs = index.messages.seq[ranking.rows]
    if seq not in seqs:
        reason = f"it is not among the {len(seqs)} messages nearest to the query"
        return unranked.model_copy(update={"reason": reason, "candidates": len(seqs)})
    place = int(np.searchsorted(seqs, seq))
    relevance = float(ranking.relevance[place])
    return Standing(
        seq=seq,
        rank=ranking.best_first().index(place) + 1,
        candidates=len(seqs),
        score=round(float(ranking.belief[place]), 4),
        relevance=relevance,
        floor=floor,
        reason=_verdict(recall.selection, seq, relevance, floor),
    )


def _verdict(selection: Selection, seq: int, relevance: float, floor: float) -> str:
    offered = [pick.seq for pick in selection.picks]
    if seq in offered:
        place = f"{offered.index(seq) + 1} of {len(offered)}"
        return f"it was offered as number {place}, and is kept if there is room and no fact says the same"
    if seq in selection.repeats:
        return "the context has the same words already"
    if relevance < floor:
        return f"its relevance, {relevance:.2f}, is under the floor of {floor:.2f}"
    return "it matches too weakly beside the messages that were offered" if offered else "nothing matches well enough"
