"""Recall for one turn: what it asks, what it gets, and why a message is not among that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.recall import Source, open_source
from prebrief.pipeline.memory.recall_reach import FORGOTTEN, Reach
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.recall.last_word import last_words
from prebrief.pipeline.rules.recall.matching import worth_of_stems
from prebrief.pipeline.rules.recall.passages import Spans, best_spans, excerpt
from prebrief.pipeline.rules.recall.query import FOLLOW_UP_WEIGHTS, Query, read_query
from prebrief.pipeline.rules.recall.ranking import Ranking
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.selection import Selection, floor_for, room_for, select, with_later_words
from prebrief.pipeline.rules.recall.terms import bounded
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.store import events
from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import Placed
from prebrief.schemas.recalled import SEARCHED_CHARACTERS, Standing


class Quote(NamedTuple):
    placed: Placed
    spans: Spans = ()
    """Of a message that is cut to passages."""
    needs: Sequence[int] = ()
    """The places of its author's later words, without which it may mislead."""
    reason: str = "as recorded, since an erasure has changed the ranking"
    belief: float | None = None

    @property
    def text(self) -> str:
        return excerpt(self.placed.message.text, self.spans)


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
    def reach(self) -> Reach:
        return Reach.of_turn(self.turn, self.turn.plan.start)

    @lazy
    def why_not(self) -> str | None:
        """Why nothing is looked for."""
        settings = self.turn.policy.recall
        if not (settings.enabled and settings.cap and settings.count):
            return "recall is turned off"
        if self.reach.is_empty:
            return "the recent window holds the whole conversation"
        return "the new message asks for nothing" if self.query.is_empty else None

    @lazy
    def source(self) -> Source:
        return Source(None, None) if self.why_not else open_source(self.reach, self.turn.policy.recall, self.query)

    @lazy
    def ranking(self) -> Ranking | None:
        return None if self.source.index is None else self.source.rank(self.source.index, self.query)

    @lazy
    def selection(self) -> Selection:
        if self.source.index is None or self.ranking is None:
            return Selection([], [], 0, 0)
        turn = self.turn
        # The recent window, the summary and the system prompt leave no more than this.
        cap = min(turn.policy.recall.cap, turn.policy.limit * 3 // 4)
        room = room_for(self.query, cap, is_beside_a_cache=turn.plan.start > 1 and not turn.rooms.memories_are_short)
        # "Write out the whole plan" names none of its parts. With the room for it, nothing is worth leaving out.
        is_little = 0 < turn.plan.tokens_before_start <= 1.25 * room
        is_asked = self.query.wants_all or (is_little and self.query.need == 1)
        filler = turn.plan.conversation.pk if turn.plan.start > 1 and is_asked else None
        return select(self.source.index, self.query, self.ranking, turn.policy.recall, room, filler)

    @lazy
    def quotes(self) -> list[Quote]:
        """The picks, each after its author's last word on it, less those that the request holds anyway."""
        turn, index, picks = self.turn, self.source.index, self.selection.picks
        if not picks or index is None or self.ranking is None:
            return []
        later = last_words(index, [pick.row for pick in picks], self.source.allowed)
        rows = [*(pick.row for pick in picks), *(row for own in later.values() for row in own)]
        place = dict(zip(rows, index.messages.place[rows].tolist(), strict=True))
        found = self.reach.read(place.values(), turn.plan)
        asked = {message.text for message in in_words(turn.asked)}
        found = {key: each for key, each in found.items() if each.message.text not in asked}
        wanted = {} if all(pick.is_whole for pick in picks) else worth_of_stems(index, self.ranking.match)
        quotes: dict[int, Quote] = {}
        for pick in with_later_words(index, picks, later):
            if not (placed := found.get(place[pick.row])):
                continue
            needs = [place[row] for row in later.get(pick.row, ()) if place[row] in found]
            if len(quotes) + len({*needs, placed.place}.difference(quotes)) > turn.policy.recall.count:
                continue
            for each in needs:
                quotes.setdefault(each, Quote(found[each], reason="a later word on a recalled message"))
            spans = () if pick.is_whole else best_spans(placed.message.text, wanted, turn.policy.recall.snippet)
            reason = f"relevance {pick.relevance:.2f}" + ("; only the passages that match" if spans else "")
            # One that was placed as a later word keeps that place, ahead of those that it would need itself.
            quotes.setdefault(placed.place, Quote(placed, spans, needs, reason, round(pick.belief, 4)))
        return list(quotes.values())

    def citation(self, quotes: Sequence[Quote]) -> Json | None:
        """An erasure changes how all of a user's messages rank, so a turn records what it chose from their log."""
        if self.why_not or self.reach.extent is None:
            return None
        chosen = [
            each.placed.place
            if not (each.spans or each.needs)
            else [each.placed.place, [*map(list, each.spans)], each.needs]
            for each in quotes
        ]
        return {"generation": self.reach.extent.generation, "for": self._question, "quotes": chosen}

    def as_cited(self, cited: Json | None) -> list[Quote] | None:
        """None unless ranking again would give something else."""
        if not cited or cited["for"] != self._question or not self.reach.extent:
            return None
        if cited["generation"] == self.reach.extent.generation:
            return None
        chosen = [[each] if isinstance(each, int) else each for each in cited["quotes"]]
        found = self.reach.read([place for place, *_ in chosen])
        return [Quote(found[place], *rest) for place, *rest in chosen if place in found]

    @property
    def _question(self) -> str:
        asked = bounded(self.turn.text, SEARCHED_CHARACTERS)
        return digest(self.turn.plan.policy, self.turn.plan.start, asked, length=8)

    def _texts_before(self) -> list[str]:
        turn, plan = self.turn, self.turn.plan
        if not plan.conversation.pk or not turn.asked:
            return []
        with turn.services.database.read() as tx:
            count = len(FOLLOW_UP_WEIGHTS)
            return [
                each.text for each in events.read_before(tx, plan.conversation, turn.asked[0].seq, plan.as_of, count)
            ]


def standing_of(turn: Turn, seq: int, conversation: int | None = None) -> Standing:
    """How a message, by default of the turn's conversation, fares. The join may still drop one that is offered."""
    recall, own = Recall(turn), turn.plan.conversation.pk
    floor = floor_for(recall.query, turn.policy.recall)
    unranked = Standing(seq=seq, rank=None, candidates=0, score=0, relevance=0, floor=floor, reason="")
    if conversation in (None, own) and seq >= turn.plan.start:
        reason = "it came after this turn" if seq > turn.plan.as_of else "it is not older than the recent window"
        return unranked.model_copy(update={"reason": reason})
    index, ranking = recall.source.index, recall.ranking
    row = index.row_of(conversation or own, seq) if index else None
    if ranking is None or row is None:
        return unranked.model_copy(update={"reason": _why_unseen(recall, conversation not in (None, own))})
    if row not in ranking.rows:
        reason = f"it is not among the {len(ranking.rows)} messages nearest to the query"
        reason = next((why for why, barred in recall.source.barred.items() if barred[row]), reason)
        return unranked.model_copy(update={"reason": reason, "candidates": len(ranking.rows)})
    place = int(np.searchsorted(ranking.rows, row))
    relevance = float(ranking.relevance[place])
    return Standing(
        seq=seq,
        rank=ranking.best_first().index(place) + 1,
        candidates=len(ranking.rows),
        score=round(float(ranking.belief[place]), 4),
        relevance=relevance,
        floor=floor,
        reason=_verdict(recall, row, relevance, floor),
    )


def _why_unseen(recall: Recall, is_elsewhere: bool) -> str:
    turn = recall.turn
    if not is_elsewhere:
        return recall.why_not or "there is no such message"
    if turn.is_group or not turn.plan.users:
        return f"a {'group' if turn.is_group else 'temporary conversation'} recalls only its own messages"
    if turn.policy.recall.scope == "conversation":
        return 'scope is "conversation" in [policy.recall]'
    unseen = "it was not in one of this user's private conversations when the turn began"
    return unseen if recall.reach.is_empty else recall.why_not or unseen


def _verdict(recall: Recall, row: int, relevance: float, floor: float) -> str:
    place = int(recall.source.index.messages.place[row]) if recall.source.index else 0
    offered = [quote.placed.place for quote in recall.quotes]
    if place in offered:
        number = f"{offered.index(place) + 1} of {len(offered)}"
        return f"it was offered as number {number}, and is kept if there is room and no fact says the same"
    if row in recall.selection.repeats or any(pick.row == row for pick in recall.selection.picks):
        return (
            "the same words are in the context already, or in a later message"
            if recall.reach.read([place])
            else FORGOTTEN
        )
    if relevance < floor:
        given = recall.turn.policy.recall.floor
        raised = f", to which floor = {given:g} is raised for a message that asks little" * (floor > 1.01 * given)
        return f"its relevance, {relevance:.3f}, is under {floor:.3f}, the floor{raised}"
    return "it was not among those that recall chose"
