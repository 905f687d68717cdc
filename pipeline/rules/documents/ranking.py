"""Which documents a message needs, by the words that they share with it and by words of like meaning.

A score says whether the message is about any document at all. Beliefs then say which: one or two are loaded where the
words are plain, and more where they are not. The weights were fitted on the tuning half of benchmarks/focus.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.documents.parse import Document
from prebrief.pipeline.rules.recall.english import QUESTION_FRAME, SMALL_TALK
from prebrief.pipeline.rules.recall.terms import Term, bounded, terms
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors
from prebrief.pipeline.rules.text.stop_words import COMMON_WORDS

Asked = Mapping[Term, float]

_WORDS_WEIGHT, _SUBJECT_WEIGHT = 2.1, 5.6
_LABEL_COUNTS = 3
_UNRELATED, _ALIKE = 0.2, 0.35
"""Cosines of two words: below the first they are no evidence, and above the second one can stand for the other."""
_RELATED = 0.2
_COMMON_WEIGHT, _EARLIER_WEIGHT = 0.4, 0.5
_SHARE_OF_CHANCE = 0.4
_SURE = 0.4
_MOST_CHARACTERS = 4000
_MOST_TERMS = 128
_MOST_CLAUSES = 4
_FOLLOW_UP_TERMS = 4
_EMPTY_WORDS = QUESTION_FRAME | SMALL_TALK
_CLAUSE_END = re.compile(r"[?!;\n]|\.\s|\s(?:and|or)\s")


class Match(NamedTuple):
    document: Document
    belief: float


class Bar(NamedTuple):
    """What it takes to be loaded."""

    score: float
    """Of the best document."""
    belief: float


def asked_in(text: str, weight: float = 1.0) -> dict[Term, float]:
    """The words that say what a message is about. Of a long one, those of its opening and its end."""
    found = terms(bounded(text, _MOST_CHARACTERS))
    own = list(dict.fromkeys(term for term in found if term.word not in _EMPTY_WORDS))
    kept = own[: _MOST_TERMS // 2] + own[-_MOST_TERMS // 2 :]
    return {term: weight * (_COMMON_WEIGHT if term.word in COMMON_WORDS else 1) for term in kept}


def with_earlier(text: str, earlier: Sequence[str]) -> dict[Term, float]:
    return asked_in(" ".join(earlier), _EARLIER_WEIGHT) | asked_in(text)


def _readings(text: str, earlier: Sequence[str]) -> list[Asked]:
    """A short message may lean on the exchange before it."""
    asked = asked_in(text)
    return [asked, with_earlier(text, earlier)] if earlier and len(asked) <= _FOLLOW_UP_TERMS else [asked]


class _Evidence(NamedTuple):
    scores: Array
    """For each document on its own, from 0 to about 1."""
    beliefs: Array
    """They add up to 1."""


class DocumentIndex:
    """Documents, indexed once. Without vectors, only shared words count."""

    def __init__(self, documents: Sequence[Document], vectors: WordVectors | None) -> None:
        self.documents, self._vectors = documents, vectors
        self._holders: dict[int, Counter[int]] = {}
        self._passages: list[list[list[Term]]] = []
        """Of each document, with its label first."""
        words: dict[str, int] = {}
        tallies: list[Counter[int]] = []
        for place, document in enumerate(documents):
            label = terms(document.label)
            passages = [terms(f"{each.heading} {each.text}") for each in document.passages]
            every = [*label * _LABEL_COUNTS, *(term for passage in passages for term in passage)]
            for stem, count in Counter(term.stem for term in every).items():
                self._holders.setdefault(stem, Counter())[place] = count
            # The empty word has no vector, and gives a document with no words an entry to add up.
            tallies.append(Counter(words.setdefault(word, len(words)) for word in ["", *(term.word for term in every)]))
            self._passages.append([label, *passages])
        sizes = np.array([tally.total() for tally in tallies], np.float32)
        self._lengths = sizes / (sizes.mean() if tallies else 1)
        if vectors is None or not documents:
            return
        self._entries = np.array([word for tally in tallies for word in tally], np.int32)
        self._counts = np.array([count for tally in tallies for count in tally.values()], np.float32)
        self._firsts = np.cumsum([0, *map(len, tallies[:-1])])
        table = vectors.of(vectors.pieces(list(words)))
        self._words = _unit(table)
        sums = [
            np.array([table[[words[term.word] for term in each]].sum(axis=0) for each in own]) for own in self._passages
        ]
        self._directions = [_unit(own) for own in sums]
        subjects = _unit(np.array([own.sum(axis=0) for own in sums]))
        # What all the documents have in common tells none from another.
        self._subjects = _unit(subjects - subjects.mean(axis=0))

    def needed(self, text: str, earlier: Sequence[str], most: int, bar: Bar) -> list[Match]:
        """The likeliest first."""
        found = [each.beliefs for each in map(self._weigh, _readings(text, earlier)) if _best(each) >= bar.score]
        if not found:
            return []
        beliefs = np.mean(found, axis=0)
        # Of two subjects in one message, the plainer would otherwise take all the belief.
        clauses = [asked for clause in _CLAUSE_END.split(text[:_MOST_CHARACTERS]) if (asked := asked_in(clause))]
        for each in map(self._weigh, clauses[-_MOST_CLAUSES:] if clauses[1:] else ()):
            if _best(each) >= bar.score:
                beliefs = np.maximum(beliefs, each.beliefs * (each.beliefs >= _SURE) / len(clauses[-_MOST_CLAUSES:]))
        least = min(max(bar.belief, _SHARE_OF_CHANCE / len(beliefs)), beliefs.max())
        order = np.argsort(-beliefs, kind="stable")[:most]
        return [Match(self.documents[each], round(float(beliefs[each]), 3)) for each in order if beliefs[each] >= least]

    def related(self, text: str, earlier: Sequence[str]) -> list[bool]:
        """For each on its own, whether the message may be about it."""
        scores = np.max([self._weigh(asked).scores for asked in _readings(text, earlier)], axis=0)
        return list((scores >= _RELATED).tolist())

    def likeliest(self, text: str, earlier: Sequence[str], most: int) -> list[Document]:
        """In the shelf's order."""
        if len(self.documents) <= most:
            return list(self.documents)
        beliefs = np.sum([self._weigh(asked).beliefs for asked in _readings(text, earlier)], axis=0)
        return [self.documents[place] for place in sorted(np.argsort(-beliefs, kind="stable")[:most])]

    def passage_scores(self, document: Document, asked: Asked) -> list[float]:
        place = self.documents.index(document)
        stems = [{term.stem for term in passage} for passage in self._passages[place][1:]]
        scores = np.zeros(len(stems))
        for term, weight in asked.items():
            holds = np.array([term.stem in each for each in stems])
            scores += holds * weight / max(1, holds.sum()) ** 0.5
        if self._vectors is not None and asked:
            own = self._vectors.of(self._vectors.pieces([term.word for term in asked]))
            scores += self._directions[place][1:] @ _unit(np.array(list(asked.values())) @ own)
        return list(scores.tolist())

    def _weigh(self, asked: Asked) -> _Evidence:
        size = len(self.documents)
        if not asked or not size:
            return _Evidence(np.zeros(size), np.zeros(size))
        counts = np.zeros((len(asked), size))
        for row, term in zip(counts, asked, strict=True):
            held = self._holders.get(term.stem, Counter())
            row[list(held)] = list(held.values())
        weights = np.array(list(asked.values()))
        rarity = np.log1p((size + 1) / ((counts > 0).sum(axis=1) + 0.5))
        shares = rarity * weights / (rarity @ weights)
        shared = counts / (counts + 1.2)
        if self._vectors is None:
            return _Evidence(shares @ shared, _beliefs(self._by_words(counts, weights * rarity**0.5)))

        own = self._vectors.of(self._vectors.pieces([term.word for term in asked]))
        nearest = np.zeros_like(counts)
        for place, word in enumerate(_unit(own)):
            # einsum stays on this thread, where BLAS would wake one for each core.
            cosines = np.einsum("ij,j->i", self._words, word)
            nearest[place] = np.maximum.reduceat(cosines[self._entries], self._firsts)
            soft = (_above(cosines, _UNRELATED) ** 1.5)[self._entries] * self._counts
            counts[place] = np.maximum(counts[place], np.add.reduceat(soft, self._firsts))
        direction = _unit(weights @ own)
        best_passages = np.array([(each @ direction).max() for each in self._directions])
        scores = (shares @ np.maximum(shared, _above(nearest, _ALIKE) / 2) + best_passages) / 2

        # A longer vector is a word that says more. A number has none, and counts as an ordinary word.
        says = np.linalg.norm(own, axis=1)
        says[says == 0] = says.mean() or 1
        by_subject = _SUBJECT_WEIGHT * (self._subjects @ _unit(shares @ own))
        return _Evidence(scores, _beliefs(self._by_words(counts, weights * rarity**0.5 * says) + by_subject))

    def _by_words(self, counts: Array, weights: Array) -> Array:
        """How much more often each document uses the words than the others do."""
        rates = counts / self._lengths + 0.3
        lift = np.log(rates / rates.mean(axis=1, keepdims=True))
        return np.asarray(_WORDS_WEIGHT * (weights @ lift) / np.linalg.norm(weights))


def _best(evidence: _Evidence) -> float:
    return float(evidence.scores.max(initial=0))


def _beliefs(evidence: Array) -> Array:
    odds = np.exp(evidence - evidence.max())
    return np.asarray(odds / odds.sum())


def _above(cosines: Array, floor: float) -> Array:
    return np.asarray(np.clip((cosines - floor) / (1 - floor), 0, 1))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6), np.float32)
