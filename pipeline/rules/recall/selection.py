"""Spends the room for recall: the most belief for each token, and nothing under the floor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.ranking import Ranking
from prebrief.schemas.settings.recall import RecallSettings

LINE_TOKENS = 5
"""A name, a line break and a part of a date."""
STATEMENT_SHARE = 0.12
"""Of the cap. A statement seldom needs the past, and what is recalled for it no prompt cache pays for."""
BESIDE_A_CACHE = 0.8, 0.4
"""Of a question's room and of a statement's, beside a long history that a prompt cache does pay for."""
STATEMENT_FLOOR = 3.0
"""Times the floor of a question."""
CHANCE, CERTAINTY = 0.1, 0.3
"""Best relevances: one that any query reaches by chance, and one that shows that its subject came up before."""
LEAST_BELIEF = 2e-4
"""Of the best message's. Beside a clear answer, the rest would only fill room."""
LONG = 400
"""Messages. In a shorter conversation most are near a match, so more belief is asked of them."""
WHOLE_BELIEF = 1e-4
"""For each token: what makes a long message worth quoting whole."""
WHOLE_SNIPPETS = 5
SPARE = 1.15
"""Costs here are estimates, and the join has the last word."""


class Pick(NamedTuple):
    row: int
    belief: float
    relevance: float
    is_whole: bool
    """If not, it is cut to passages."""
    cost: int
    is_closest: bool
    """No other message covers as much of the question, so it comes before cheaper ones."""


class Selection(NamedTuple):
    picks: list[Pick]
    """The most worth its tokens first."""
    repeats: list[int]
    """The rows of those that their author also sent, in the same words, as a better match."""
    under_floor: int
    no_room: int


def floor_for(query: Query, settings: RecallSettings) -> float:
    return min(1.0, settings.floor * (STATEMENT_FLOOR - (STATEMENT_FLOOR - 1) * query.need))


def room_for(query: Query, cap: int, *, is_beside_a_cache: bool = False) -> int:
    question, statement = BESIDE_A_CACHE if is_beside_a_cache else (1, 1)
    least = STATEMENT_SHARE * statement
    return round(cap * (least + (question - least) * query.need**2))


def select(
    index: Index, query: Query, ranking: Ranking, settings: RecallSettings, room: int, filler: int | None = None
) -> Selection:
    """The messages of the conversation `filler` take any room that is left, relevant or not."""
    messages = index.messages
    floor = floor_for(query, settings)
    is_relevant = (ranking.relevance >= floor) & (messages.cost[ranking.rows] > 1)
    left = room * SPARE
    if floor:
        least = LEAST_BELIEF * min(max(1, LONG / len(index)) ** 2, 100)
        is_relevant &= ranking.belief >= least * ranking.belief.max(initial=0)
        left *= min(1.0, (float(ranking.relevance.max(initial=0)) - CHANCE) / (CERTAINTY - CHANCE))
    is_relevant &= left > 0
    if filler is not None:
        is_relevant |= (messages.conversation[ranking.rows] == filler) & (messages.cost[ranking.rows] > 1)
        left = room * SPARE
    above = np.flatnonzero(is_relevant)
    rows, belief, relevance = ranking.rows[above], ranking.belief[above], ranking.relevance[above]
    is_closest = relevance == relevance.max(initial=0)
    is_closest &= is_closest.sum() == 1
    cost = messages.cost[rows]
    # One who asks what the assistant wrote mostly wants all of it: the list, the recipe, the code.
    needed = WHOLE_BELIEF / 10 if query.about_assistant or filler is not None else WHOLE_BELIEF
    longest = WHOLE_SNIPPETS * settings.snippet if settings.whole is None else settings.whole
    is_wanted_whole = (belief >= needed * cost) & (cost <= min(longest, 0.8 * room))
    is_whole = (cost <= settings.snippet) | is_wanted_whole
    cost = np.where(is_whole, cost, settings.snippet) + LINE_TOKENS

    # Of equals, the newest.
    order = np.lexsort((-rows, -belief / cost, ~is_closest))
    wording = messages.checksum[rows[order]] + (messages.author[rows[order]].astype(np.int64) << 32)
    distinct = np.sort(np.unique(wording, return_index=True)[1])
    best = order[distinct[: settings.count]]
    # Passages seldom take all that they may.
    spent = np.where(is_whole[best], cost[best], cost[best] // 2)
    best = best[np.cumsum(spent) - spent < left]
    columns = (rows, belief, relevance, is_whole, cost, is_closest)
    picks = list(map(Pick, *(column[best].tolist() for column in columns)))
    repeats = rows[np.delete(order, distinct)].tolist()
    return Selection(picks, repeats, len(index) - len(above), len(distinct) - len(picks))


def with_later_words(index: Index, picks: Sequence[Pick], later: Mapping[int, Sequence[int]]) -> list[Pick]:
    """In order of worth again, now that some must bring along messages that were not picked for themselves."""
    own, cost = {pick.row for pick in picks}, index.messages.cost

    def worth(pick: Pick) -> tuple[bool, float]:
        brought = sum(int(cost[row]) + LINE_TOKENS for row in later.get(pick.row, ()) if row not in own)
        return pick.is_closest, pick.belief / (pick.cost + brought)

    return sorted(picks, key=worth, reverse=True)
