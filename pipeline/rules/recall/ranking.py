"""Weighs the signals into a belief that each message is the one wanted."""

from dataclasses import dataclass

import numpy as np

from prebrief.pipeline.rules.recall.candidates import candidates
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.matching import Match, match_words
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.signals import Signals, signals
from prebrief.pipeline.rules.recall.traits import Traits
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors, as_bytes, lengths
from prebrief.pipeline.rules.recall.weights import ACROSS, WEIGHTS

OUTSIDE_WEIGHT = 0.5
"""Of an outside embedder, for each standard deviation."""
LENGTH_WEIGHT = 1.5
CHANCE_COSINE = 0.2
STANCE = 0.2
"""The relevance of any like or dislike to any request for advice."""
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Ranking:
    """One entry for each candidate, in the conversation's order."""

    rows: Array
    belief: Array
    """Adds up to 1, however poor the matches are."""
    relevance: Array
    """From 0 to 1, whatever the other messages hold."""
    match: Match

    def best_first(self) -> list[int]:
        """Places in these arrays. Of equals, the newest."""
        return list(np.lexsort((-self.rows, -self.belief)).tolist())


@dataclass(frozen=True)
class Evidence:
    rows: Array
    signals: Signals
    relevance: Array
    lean: Array
    """What is added to the weighted signals."""
    match: Match

    def weighed(self, weights: dict[str, float]) -> Ranking:
        names = [name for name in weights if name in self.signals]
        table = np.array([self.signals[name] for name in names], np.float32).reshape(len(names), len(self.rows))
        score = self.lean + np.einsum("i,ij->j", np.array([weights[name] for name in names], np.float32), table)
        # Rounding keeps the last bits of another processor's arithmetic out of the order.
        belief = np.exp(np.round(score - score.max(initial=-np.inf), 3))
        return Ranking(self.rows, belief / max(belief.sum(), 1), np.round(self.relevance, 4), self.match)


def weights_for(index: Index) -> dict[str, float]:
    return ACROSS if index.is_wide else WEIGHTS


def gather_evidence(
    index: Index,
    query: Query,
    vectors: WordVectors | None,
    *,
    embedding: Array | None = None,
    allowed: Array | None = None,
) -> Evidence:
    """`embedding` is the query's, from an outside embedder. `allowed` says of each message if it may be found."""
    match = match_words(index, query, vectors)
    outside = None if embedding is None else _outside_nearness(index, embedding)
    rows = candidates(index, query, match, allowed, outside)
    if not len(rows):
        return Evidence(rows, {}, np.zeros(0), np.zeros(0), match)
    found = signals(index, query, match, rows)
    # "Ok thanks" gains nothing from its neighbours, but "yes" does from a question.
    has_substance = Traits(*index.messages.traits.take(rows, axis=0).T).substance > 0
    relevance = _relevance(found) * (has_substance | (found["neighbours.question"] > 0.3) | (found["words.bm25"] > 0))
    lean = np.zeros(len(rows))
    if query.about_assistant:
        lean += found["speaker.named"]
    else:
        # A long answer touches on everything near its subject, and seldom holds what only this conversation knows.
        lean += LENGTH_WEIGHT * np.log(index.brevity[rows]) * (1 - found["speaker.named"])
    if outside is not None:
        lean += OUTSIDE_WEIGHT * np.minimum(outside[rows] / (outside.std() + 1e-6), 8)
        relevance = np.maximum(relevance, outside[rows])
    return Evidence(rows, found, relevance, lean, match)


def _relevance(found: Signals) -> Array:
    """How much of the query a message covers, or failing that, the messages around it."""
    around = np.maximum(0.7 * found["neighbours.near"], 0.5 * np.maximum(found["neighbours.far"], found["date.inside"]))
    # To "What does Ana enjoy?", whatever Ana said of herself may be an answer.
    around = np.maximum(np.maximum(around, 0.05 * found["speaker.of_themselves"]), STANCE * found["advice.stated"])
    alike = (found["meaning.cosine"] - CHANCE_COSINE) / (1 - CHANCE_COSINE)
    return np.asarray(np.minimum(np.maximum(np.maximum(found["related.cover"], alike), around), 1))


def _outside_nearness(index: Index, embedding: Array) -> Array:
    """Models differ in the cosine that they give unrelated texts, so it is measured from the median."""
    stored, wanted = index.messages.embedding, as_bytes(embedding).astype(np.float32)
    cosines = np.empty(len(stored), np.float32)
    for start in range(0, len(stored), _ROWS_AT_ONCE):
        block = stored[start : start + _ROWS_AT_ONCE].astype(np.float32)
        sizes = np.sqrt(np.einsum("ij,ij->i", block, block)) * lengths(wanted)
        cosines[start : start + _ROWS_AT_ONCE] = np.einsum("ij,j->i", block, wanted) / np.maximum(sizes, 1)
    usual = float(np.quantile(cosines, 0.5, method="lower"))
    return np.asarray((cosines - usual) / max(1 - usual, 0.05), np.float32)
