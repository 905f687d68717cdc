"""Which documents a message needs: by the words that they share, by words of like meaning, and by whole passages."""

from collections import Counter as Tally
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.documents import Document
from prebrief.pipeline.rules.recall.english import QUESTION_FRAME, SMALL_TALK
from prebrief.pipeline.rules.recall.terms import Term, terms
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors

Asked = Mapping[Term, float]

FLOOR = 0.2
"""A document that scores less is not about the message."""
_NEAR_THE_BEST = 0.6
_LABEL_COUNTS = 3
_ALIKE = 0.35
"""Unrelated words can have a cosine up to about this."""
_MOST_CHARACTERS = 4000
_MOST_TERMS = 128
_FOLLOW_UP_TERMS = 4
_EARLIER_WEIGHT = 0.5
_EMPTY_WORDS = QUESTION_FRAME | SMALL_TALK


class Match(NamedTuple):
    document: Document
    score: float


def asked_in(text: str, weight: float = 1.0) -> dict[Term, float]:
    """The words that say what a message is about. Of a long one, those of its opening and its end."""
    half = _MOST_CHARACTERS // 2
    found = terms(text if len(text) <= _MOST_CHARACTERS else f"{text[:half]} {text[-half:]}")
    own = list(dict.fromkeys(term for term in found if term.word not in _EMPTY_WORDS))
    return dict.fromkeys(own[: _MOST_TERMS // 2] + own[-_MOST_TERMS // 2 :], weight)


def with_earlier(text: str, earlier: Sequence[str]) -> dict[Term, float]:
    return asked_in(" ".join(earlier), _EARLIER_WEIGHT) | asked_in(text)


class Shelf:
    """Documents, indexed once. Without vectors, only shared words count."""

    def __init__(self, documents: Sequence[Document], vectors: WordVectors | None) -> None:
        self.documents, self._vectors = documents, vectors
        self._holders: dict[int, Tally[int]] = {}
        words: dict[str, int] = {}
        own_words: list[list[int]] = []
        self._passages: list[list[list[Term]]] = []
        for place, document in enumerate(documents):
            label = terms(document.label)
            passages = [terms(f"{each.heading} {each.text}") for each in document.passages]
            every = [*label * _LABEL_COUNTS, *(term for passage in passages for term in passage)]
            for term in every:
                self._holders.setdefault(term.stem, Tally())[place] += 1
            own_words.append(sorted({words.setdefault(term.word, len(words)) for term in every}))
            self._passages.append([label, *passages])
        self._own_words = [np.array(each, np.int32) for each in own_words]
        if vectors is not None:
            table = vectors.of(vectors.pieces(list(words)))
            self._words = _unit(table)
            self._directions = [
                _unit(np.array([table[[words[term.word] for term in each]].sum(axis=0) for each in own]))
                for own in self._passages
            ]

    def needed(self, text: str, earlier: Sequence[str], most: int) -> list[Match]:
        """The best first. A short message may lean on the exchange before it, whose subject then counts too."""
        asked = asked_in(text)
        matches = self._best(asked, most)
        if earlier and len(asked) <= _FOLLOW_UP_TERMS:
            carried = self._best(with_earlier(text, earlier), 1)
            matches = carried + [each for each in matches if not carried or each.document is not carried[0].document]
        return matches[:most]

    def related(self, text: str, earlier: Sequence[str]) -> list[bool]:
        """For each on its own, whether the message may be about it."""
        asked = asked_in(text)
        scores = self.scores(asked)
        if earlier and len(asked) <= _FOLLOW_UP_TERMS:
            scores = np.maximum(scores, self.scores(with_earlier(text, earlier)))
        return list((scores >= FLOOR).tolist())

    def likeliest(self, text: str, most: int) -> list[Document]:
        """In the shelf's order."""
        if len(self.documents) <= most:
            return list(self.documents)
        return [self.documents[place] for place in sorted(np.argsort(-self.scores(asked_in(text)))[:most])]

    def scores(self, asked: Asked) -> Array:
        """For each document, from 0 to about 1."""
        if not asked or not self.documents:
            return np.zeros(len(self.documents))
        counts = np.zeros((len(asked), len(self.documents)))
        for row, term in zip(counts, asked, strict=True):
            held = self._holders.get(term.stem, Tally())
            row[list(held)] = list(held.values())
        weights = np.array(list(asked.values()))
        rarity = np.log1p((len(self.documents) + 1) / ((counts > 0).sum(axis=1) + 0.5)) * weights
        shared = counts / (counts + 1.2)
        if self._vectors is None:
            return np.asarray(rarity @ shared / rarity.sum())
        own = self._vectors.of(self._vectors.pieces([term.word for term in asked]))
        cosines = _unit(own) @ self._words.T
        nearest = np.stack([cosines[:, each].max(axis=1, initial=0) for each in self._own_words], axis=1)
        alike = np.clip((nearest - _ALIKE) / (1 - _ALIKE), 0, 1) * 0.5
        direction = _unit(weights @ own)
        whole = np.array([(each @ direction).max() for each in self._directions])
        return np.asarray((rarity @ np.maximum(shared, alike) / rarity.sum() + whole) / 2)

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

    def _best(self, asked: Asked, most: int) -> list[Match]:
        scores = self.scores(asked)
        least = max(FLOOR, _NEAR_THE_BEST * scores.max(initial=0))
        order = np.argsort(-scores, kind="stable")[:most]
        return [Match(self.documents[each], round(float(scores[each]), 3)) for each in order if scores[each] >= least]


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6), np.float32)
