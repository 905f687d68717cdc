"""Questions with their signals worked out once, so that many weightings can be scored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.recall.locomo import Chat, Question
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.indexing import Indexer
from prebrief.pipeline.rules.recall.query import Query, read_query
from prebrief.pipeline.rules.recall.ranking import Evidence, gather_evidence
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.selection import room_for, select
from prebrief.pipeline.rules.recall.vectors import WordVectors
from prebrief.schemas.event import Placed
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.recall import RecallSettings

DATE_TOKENS, CONVERSATION_TOKENS = 6, 7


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
            conversation = self.index.messages.conversation[seq - 1]
            day = conversation, self.chat.messages[seq - 1].at // 86_400
            heading = DATE_TOKENS + CONVERSATION_TOKENS * bool(conversation)
            cost = (passage or self.costs[seq]) + heading * (day not in days)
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
    numbers = chat.conversations or [0] * len(chat.messages)
    whole = Indexer(vectors).add(
        [Placed(each.seq, own, "", each) for own, each in zip(numbers, chat.messages, strict=True)]
    )
    indexes = {upto: Index(whole.before((upto or len(whole)) + 1)) for upto in {each.upto for each in chat.questions}}
    costs = {each.seq: counter.text(f"{each.speaker or each.role}: {each.text}") + 1 for each in chat.messages}
    cases = []
    for question in chat.questions:
        index = indexes[question.upto]
        query = read_query(question.text, question.at or chat.asked_at, asker=Author("user", "", ""))
        cases.append(Case(chat, question, index, query, gather_evidence(index, query, vectors), costs))
    return cases


def percent(cases: Sequence[Case], weights: dict[str, float], room: int, **settings: float) -> float:
    chosen = RecallSettings.model_validate(settings)
    return 100 * float(np.mean([case.share(weights, room, chosen) for case in cases]))
