"""Which facts a turn gets, and in what order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.recall.english import QUESTION_FRAME, SMALL_TALK
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.terms import Term, terms
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors, as_bytes, lengths
from prebrief.schemas.context import Tier
from prebrief.schemas.fact import Fact

RELEVANT = 0.3
ESSENTIAL = 0.8
WORTH_KNOWING = 0.5
_EMPTY_WORDS = QUESTION_FRAME | SMALL_TALK | {"user"}

Readings = dict[str, tuple[frozenset[int], bytes]]


class RankedFact(NamedTuple):
    fact: Fact
    tier: Tier
    relevance: float
    reason: str


def rank_facts(
    facts: Sequence[Fact], query: Query, vectors: WordVectors | None, readings: Readings | None = None
) -> list[RankedFact]:
    """The most important first. Those that are neither relevant nor important are left out.

    `readings` is filled as facts are read, and saves that work when it is given again.
    """
    ranked = []
    for fact, relevance in zip(
        facts, _relevances(facts, query, vectors, {} if readings is None else readings), strict=True
    ):
        if fact.pinned:
            ranked.append(RankedFact(fact, 1, relevance, "pinned"))
        elif relevance >= RELEVANT:
            ranked.append(RankedFact(fact, 2, relevance, "relevant to the new message"))
        elif fact.importance >= ESSENTIAL:
            ranked.append(RankedFact(fact, 2, relevance, "important whatever the subject"))
        elif fact.importance >= WORTH_KNOWING:
            ranked.append(RankedFact(fact, 3, relevance, "background"))
    # However many facts are relevant, they take turns with the essential ones: an allergy outranks a tenth soup.
    ranked.sort(key=_order)
    pinned = sum(each.tier == 1 for each in ranked)
    turn = {id(each): place for place, each in enumerate(ranked)}
    essential = [each for each in ranked if each.tier == 2 and each.fact.importance >= ESSENTIAL]
    for place, each in enumerate(sorted(essential, key=lambda each: -each.fact.importance)):
        turn[id(each)] = min(turn[id(each)], pinned + place)
    return sorted(ranked, key=lambda each: (each.tier, turn[id(each)], -each.fact.importance))


def stems_of(text: str) -> frozenset[int]:
    """What a text says, for telling whether another adds to it."""
    return frozenset(term.stem for term in terms(text) if term.word not in _EMPTY_WORDS)


def _order(ranked: RankedFact) -> tuple[int, float, float, float]:
    relevance = round(ranked.relevance, 2) if ranked.relevance >= RELEVANT else 0.0
    return ranked.tier, -relevance, -ranked.fact.importance, -ranked.fact.valid_from.timestamp()


def _relevances(facts: Sequence[Fact], query: Query, vectors: WordVectors | None, known: Readings) -> list[float]:
    asked = {
        term: weight for term, weight in zip(query.terms, query.weights, strict=True) if term.word not in _EMPTY_WORDS
    }
    if not facts or not asked:
        return [0.0] * len(facts)
    # A key such as "home" is often the word that a question uses.
    texts = [f"{fact.text} {fact.key or ''}" for fact in facts]
    readings = [known.get(text) or known.setdefault(text, _read(text, vectors)) for text in texts]
    weights = {term.stem: weight for term, weight in asked.items()}
    wanted, total = frozenset(weights), sum(weights.values())
    shared = np.array(
        [
            0.0
            if wanted.isdisjoint(stems)
            else math.fsum(map(weights.__getitem__, wanted & stems)) / (total * len(stems)) ** 0.5
            for stems, _ in readings
        ]
    )
    if vectors is not None:
        own = _direction(asked, vectors).astype(np.float32)
        theirs = np.frombuffer(b"".join(direction for _, direction in readings), np.int8).reshape(len(facts), -1)
        theirs = theirs.astype(np.float32)
        sizes = np.sqrt(np.einsum("ij,ij->i", theirs, theirs)) * lengths(own)
        shared = np.maximum(shared, np.einsum("ij,j->i", theirs, own) / np.maximum(sizes, 1))
    return list(np.round(np.minimum(shared, 1), 3).tolist())


def _read(text: str, vectors: WordVectors | None) -> tuple[frozenset[int], bytes]:
    found = {term: 1.0 for term in terms(text) if term.word not in _EMPTY_WORDS}
    return frozenset(term.stem for term in found), _direction(found, vectors).tobytes() if vectors else b""


def _direction(weighted: dict[Term, float], vectors: WordVectors) -> Array:
    rows = vectors.of(vectors.pieces([term.word for term in weighted]))
    return as_bytes((rows * np.array(list(weighted.values()))[:, None]).sum(axis=0))
