"""Recall for one turn: what it asks, what it gets, and why a message is not among that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.recall import Source, open_source
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.recall.matching import worth_of_stems
from prebrief.pipeline.rules.recall.passages import passages
from prebrief.pipeline.rules.recall.query import FOLLOW_UP_WEIGHTS, Query, read_query
from prebrief.pipeline.rules.recall.ranking import Ranking
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.selection import Pick, Selection, floor_for, room_for, select
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.store import events
from prebrief.schemas.recalled import Standing


class Quote(NamedTuple):
    pick: Pick
    id: str
    author: Author
    at: float
    text: str


@dataclass
class Recall:
    """Each part is worked out when it is first needed, so a turn that asks for nothing reads nothing."""

    turn: Turn

    @lazy
    def query(self) -> Query:
        turn = self.turn
        asker = Author.of(turn.asked[-1]) if turn.asked else None
        has_files = any(each.attachments for each in turn.asked)
        text = "\n".join(each.text for each in in_words(turn.asked)) if has_files else turn.text
        return read_query(text, turn.now, before=self._texts_before, asker=asker)

    @lazy
    def why_not(self) -> str | None:
        """Why nothing is looked for."""
        settings = self.turn.policy.recall
        if not (settings.enabled and settings.cap and settings.count):
            return "recall is turned off"
        if not self.turn.plan.conversation.pk or self.turn.plan.start <= 1:
            return "the recent window holds the whole conversation"
        return "the new message asks for nothing" if self.query.is_empty else None

    @lazy
    def source(self) -> Source:
        turn = self.turn
        if self.why_not:
            return Source(None, None)
        return open_source(turn.services, turn.plan.conversation, turn.policy.recall, self.query, turn.plan.start)

    @lazy
    def ranking(self) -> Ranking | None:
        return None if self.source.index is None else self.source.rank(self.source.index, self.query)

    @lazy
    def selection(self) -> Selection:
        if self.source.index is None or self.ranking is None:
            return Selection([], [], 0, 0)
        turn = self.turn
        # The recent window, the summary and the system prompt leave no more than this.
        cap = min(turn.policy.recall.cap, turn.policy.limit * 2 // 3)
        return select(self.source.index, self.query, self.ranking, turn.policy.recall, room_for(self.query, cap))

    @lazy
    def quotes(self) -> list[Quote]:
        """The picks, less those that the request holds anyway."""
        turn, index, picks = self.turn, self.source.index, self.selection.picks
        if not picks or index is None or self.ranking is None:
            return []
        seqs = [pick.seq for pick in picks]
        with turn.services.database.read() as tx:
            quotable = events.quotable(tx, turn.plan, turn.asked[0].seq, seqs)
            if repeated := set(seqs) - {each.seq for each in quotable}:
                # The same words, or none, with other attachments are another message.
                quotable += [each for each in events.at_seqs(tx, turn.plan.conversation, repeated) if each.attachments]
        found = {each.seq: (each.id, each.text) for each in in_words(quotable)}
        wanted = {} if all(pick.is_whole for pick in picks) else worth_of_stems(index, self.ranking.match)
        stored, asked = index.messages, {message.text for message in in_words(turn.asked)}
        rows = stored.seq.searchsorted(np.array(seqs, np.int32))
        quotes = []
        for pick, author, at in zip(picks, stored.author[rows].tolist(), stored.at[rows].tolist(), strict=True):
            name, text = found.get(pick.seq, ("", ""))
            if text.strip() and text not in asked:
                quoted = text if pick.is_whole else passages(text, wanted, turn.policy.recall.snippet)
                quotes.append(Quote(pick, name, stored.authors[author], at, quoted))
        return quotes

    def _texts_before(self) -> list[str]:
        turn, plan = self.turn, self.turn.plan
        if not plan.conversation.pk or not turn.asked:
            return []
        with turn.services.database.read() as tx:
            count = len(FOLLOW_UP_WEIGHTS)
            return [
                each.text for each in events.read_before(tx, plan.conversation, turn.asked[0].seq, plan.as_of, count)
            ]


def standing_of(turn: Turn, seq: int) -> Standing:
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
        reason=_verdict(recall, seq, relevance, floor),
    )


def _verdict(recall: Recall, seq: int, relevance: float, floor: float) -> str:
    offered = [quote.pick.seq for quote in recall.quotes]
    if seq in offered:
        place = f"{offered.index(seq) + 1} of {len(offered)}"
        return f"it was offered as number {place}, and is kept if there is room and no fact says the same"
    if seq in recall.selection.repeats or any(pick.seq == seq for pick in recall.selection.picks):
        return "the same words are in the context already, or in a later message"
    if relevance < floor:
        return f"its relevance, {relevance:.2f}, is under the floor of {floor:.2f}"
    return "it matches too weakly beside the messages that were offered" if offered else "nothing matches well enough"
