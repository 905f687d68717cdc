"""The messages of a long conversation that are worth ranking, so that the cost of ranking does not grow with it.

BM25's best alone would miss a reply that shares no word with the query. So related words count too, and a message
gains from its neighbours, its session, its author and its date, as it will in the ranking.
"""

import numpy as np

from prebrief.pipeline.rules.recall.index import CANDIDATES, Index
from prebrief.pipeline.rules.recall.matching import Match
from prebrief.pipeline.rules.recall.periods import DAY
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.vectors import Array

POSTINGS_READ = 24_000


def candidates(index: Index, query: Query, match: Match, allowed: Array | None, outside: Array | None) -> Array:
    """Rows, in order."""
    if allowed is not None and np.count_nonzero(allowed) <= CANDIDATES:
        return np.flatnonzero(allowed)
    if len(index) <= CANDIDATES:
        return np.arange(len(index))
    own = _word_scores(index, match)
    if outside is not None:
        own += outside
    own /= own.max() + np.float32(1e-6)
    if match.authors.any():
        own *= (0.6 + 0.4 * match.authors).astype(np.float32)[index.messages.author]

    score = own.copy()
    for distance, share in ((1, 0.5), (2, 0.3)):
        lent = own * np.float32(share)
        score[distance:] += lent[:-distance]
        score[:-distance] += lent[distance:]
    best_of_episode = np.maximum.reduceat(own, index.episode_starts)
    score += np.repeat(np.float32(0.4) * best_of_episode, index.episode_sizes)
    score += np.float32(0.3) * index.opens_conversation * score
    if query.wants_advice:
        score[index.stances[-CANDIDATES // 2 :]] += 1
    at = index.messages.at
    for period in query.periods:
        # A day says more than a year does.
        lift = np.float32(0.7 if period.end - period.start < 40 * DAY else 0.3)
        score += lift * ((at >= period.start - DAY) & (at < period.end + 7 * DAY))
    if allowed is not None:
        score[~allowed] = -1
    return _best(score)


def _word_scores(index: Index, match: Match) -> Array:
    value = match.worth
    # The words that say the most for the postings they cost come first.
    order = np.argsort(-np.round(value * index.rarity(index.frequency[match.words]), 6), kind="stable")
    costs = index.frequency[match.words[order]]
    read = order[np.cumsum(costs) - costs < POSTINGS_READ]
    rows, values = index.users_of(match.words[read], value[read])
    return np.bincount(rows, values, len(index)).astype(np.float32) * index.brevity


def _best(score: Array) -> Array:
    """Of equals, the newest."""
    least = np.partition(score, -CANDIDATES)[-CANDIDATES]
    better, equal = np.flatnonzero(score > least), np.flatnonzero(score == least)
    return np.sort(np.concatenate([better, equal[len(better) - CANDIDATES :]]))
