"""Spends the room for recall: the most belief for each token, and nothing under the floor."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.ranking import Ranking
from prebrief.schemas.recall_settings import RecallSettings

LINE_TOKENS = 5
"""A name, a line break and a part of a date."""
STATEMENT_SHARE = 0.12
"""Of the cap. A statement seldom needs the past, and what is recalled for it no prompt cache pays for."""
STATEMENT_FLOOR = 3.0
"""Times the floor of a question."""
CHANCE, CERTAINTY = 0.1, 0.3
"""Best relevances: one that any query reaches by chance, and one that shows that its subject came up before."""
LEAST_BELIEF = 2e-4
"""Of the best message's. Beside a clear answer, the rest would only fill room."""
WHOLE_BELIEF = 1e-4
"""For each token: what makes a long message worth quoting whole."""
SPARE = 1.15
"""Costs here are estimates, and the join has the last word."""


class Pick(NamedTuple):
    seq: int
    belief: float
    relevance: float
    tokens: int | None
    """The length that its passages may have; None to quote it whole."""


class Selection(NamedTuple):
    picks: list[Pick]
    """The most worth its tokens first."""
    repeats: list[int]
    """The seqs of those that say what the context has already."""
    under_floor: int
    no_room: int


def floor_for(query: Query, settings: RecallSettings) -> float:
    return min(1.0, settings.floor * (STATEMENT_FLOOR - (STATEMENT_FLOOR - 1) * query.need))


def room_for(query: Query, cap: int) -> int:
    return round(cap * (STATEMENT_SHARE + (1 - STATEMENT_SHARE) * query.need**2))


def select(
    index: Index, query: Query, ranking: Ranking, settings: RecallSettings, room: int, said: Collection[int] = ()
) -> Selection:
    """`said` holds the checksums of the texts that the context has anyway."""
    messages = index.messages
    floor = floor_for(query, settings)
    is_relevant = (ranking.relevance >= floor) & (messages.cost[ranking.rows] > 1)
    left = room * SPARE
    if floor:
        is_relevant &= ranking.belief >= LEAST_BELIEF * ranking.belief.max(initial=0)
        left *= np.clip((ranking.relevance.max(initial=0) - CHANCE) / (CERTAINTY - CHANCE), 0, 1)
    above = np.flatnonzero(is_relevant & (left > 0))
    rows, belief = ranking.rows[above], ranking.belief[above]
    cost = messages.cost[rows]
    is_whole = (cost <= settings.snippet) | (
        (belief >= WHOLE_BELIEF * cost) & (cost <= min(settings.whole, 0.7 * room))
    )
    cost = np.where(is_whole, cost, settings.snippet) + LINE_TOKENS
    # Of equals, the newest.
    order = np.lexsort((-rows, -belief / cost))

    picks: list[Pick] = []
    repeats: list[int] = []
    seen: set[tuple[int, int]] = set()
    for place in order.tolist():
        if left <= 0 or len(picks) >= settings.count:
            break
        row = rows[place]
        seq, checksum = int(messages.seq[row]), int(messages.checksum[row])
        if checksum in said or (key := (checksum, int(messages.author[row]))) in seen:
            repeats.append(seq)
            continue
        seen.add(key)
        # Passages seldom take all that they may.
        left -= cost[place] if is_whole[place] else cost[place] // 2
        tokens = None if is_whole[place] else settings.snippet
        picks.append(Pick(seq, float(belief[place]), float(ranking.relevance[above[place]]), tokens))
    return Selection(picks, repeats, len(index) - len(above), len(above) - len(picks) - len(repeats))
