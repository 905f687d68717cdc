"""Questions with their signals worked out once, so that many weightings can be scored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.recall.locomo import Chat, Question
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.memory.recall_index import in_place
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.indexing import Indexer
from prebrief.pipeline.rules.recall.query import Query, read_query
from prebrief.pipeline.rules.recall.ranking import Evidence, gather_evidence
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.selection import room_for, select
from prebrief.pipeline.rules.recall.vectors import WordVectors
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.recall import RecallSettings

DATE_TOKENS = 6


class Case(NamedTuple):
    chat: Chat
    question: Question
    index: Index
    query: Query
    evidence: Evidence
    costs: dict[int, int]
    """The exact tokens of each message's line, by seq."""

    def share_within(self, room: int, offered: Iterable[tuple[int, int | None]]) -> float:
        """Of the evidence, once the room is filled in order. A passage takes its tokens and counts for nothing."""
        kept, days = set(), set()
        for seq, passage in offered:
            day = self.chat.messages[seq - 1].at // 86_400
            cost = (passage or self.costs[seq]) + DATE_TOKENS * (day not in days)
            if cost <= room:
                room -= cost
                days.add(day)
                kept.add(0 if passage else seq)
        return len(kept & self.question.evidence) / len(self.question.evidence)

    def share(self, weights: dict[str, float], room: int, settings: RecallSettings) -> float:
        ranking = self.evidence.weighed(weights)
        picks = select(self.index, self.query, ranking, settings, room_for(self.query, room)).picks
        return self.share_within(room, ((pick.row + 1, None if pick.is_whole else settings.snippet) for pick in picks))


def cases_of(chat: Chat, vectors: WordVectors | None) -> list[Case]:
    counter = counter_for(Policy(), offline=True)
    index = Index(Indexer(vectors).add(in_place(1, chat.name, chat.messages)))
    costs = {each.seq: counter.text(f"{each.speaker or each.role}: {each.text}") + 1 for each in chat.messages}
    asker = Author("user", "", "")
    queries = [read_query(question.text, chat.asked_at, asker=asker) for question in chat.questions]
    return [
        Case(chat, question, index, query, gather_evidence(index, query, vectors), costs)
        for question, query in zip(chat.questions, queries, strict=True)
    ]


def percent(cases: Sequence[Case], weights: dict[str, float], room: int, **settings: float) -> float:
    chosen = RecallSettings.model_validate(settings)
    return 100 * float(np.mean([case.share(weights, room, chosen) for case in cases]))
