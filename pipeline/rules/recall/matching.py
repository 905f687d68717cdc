"""How near each word of a conversation is to each word of a query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.kinds import examples_of
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.terms import Term, is_unspaced
from prebrief.pipeline.rules.recall.vectors import STEP, Array, WordVectors, as_bytes, lengths

QUESTION_TERMS, STATEMENT_TERMS = 14, 7
"""The most that are matched. Each costs time, and a statement recalls only its few best matches."""
TERMS_A_WORD = 3
UNRELATED = 0.27
"""The cosine below which two words have nothing to do with each other."""
UNKNOWN = 0.5
SYNONYM = 0.8
EXAMPLE = 0.7
"""How near a thing is to the word for its kind."""
NAME_STRESS = 0.15
"""A speaker's name says whose messages to look at. In the text it is mostly someone else's greeting."""
TYPICAL_LENGTH = 9.0
_PRODUCTS_AT_ONCE = 2000


@dataclass(frozen=True)
class Match:
    weights: Array
    """Of each term; they add up to 1."""
    words: Array
    """The conversation's words that are near any term."""
    nearness: Array
    """A row for each term and a column for each of `words`: 1 for the same stem, less for a related word."""
    pull: Array
    """For every word, its vector times the query's direction."""
    authors: Array
    """For each author, from 0 to 1: how surely the query is about what they said."""

    @property
    def worth(self) -> Array:
        """Of each of `words`."""
        return np.asarray((self.weights[:, None] * self.nearness**2).max(axis=0, initial=0))


def match_words(index: Index, query: Query, vectors: WordVectors | None) -> Match:
    forms = [index.forms_of([term]) for term in query.terms]
    frequency = np.array([index.frequency[found].sum() for found in forms])
    stress = np.array(query.weights) * [NAME_STRESS if term.stem in index.named else 1 for term in query.terms]
    weights = stress * index.rarity(np.maximum(frequency, 1))
    # Of a long message, a word that the conversation never used is the first to go.
    order = np.argsort(-np.round(weights * np.where(frequency, 1, 0.5), 6), kind="stable")
    # Without spaces a word makes several terms, and a pair that nobody has used is seldom a word at all.
    unspaced = np.array([is_unspaced(term.word) for term in query.terms], bool)
    order = order[(frequency[order] > 0) | ~unspaced[order]]
    spent = np.cumsum(np.where(unspaced[order], 1 / TERMS_A_WORD, 1))
    kept = np.sort(order[spent <= (QUESTION_TERMS if query.need > 0.5 else STATEMENT_TERMS)])
    terms, weights = [query.terms[place] for place in kept], weights[kept]

    nearness = np.zeros((len(terms), len(index.frequency)), np.float32)
    pull = np.zeros(len(index.frequency), np.float32)
    if vectors is not None and nearness.size and not unspaced[kept].all():
        nearness, pull, weights = _by_vectors(index, vectors, terms, weights)
    for row, term, place in zip(nearness, terms, kept, strict=True):
        if examples := examples_of(term):
            found = index.forms_of(examples)
            row[found] = np.maximum(row[found], EXAMPLE)
        row[forms[place]] = 1
    words = np.flatnonzero(nearness.max(axis=0, initial=0) > 0)
    return Match(weights / max(weights.sum(), 1e-9), words, nearness.take(words, axis=1), pull, _authors(index, query))


def worth_of_stems(index: Index, match: Match) -> dict[int, float]:
    """What each stem near the query is worth to a passage."""
    worth = np.round(match.worth, 4)
    order = np.argsort(worth, kind="stable")
    return dict(zip(index.messages.stem[match.words[order]].tolist(), worth[order].tolist(), strict=True))


def _by_vectors(
    index: Index, vectors: WordVectors, terms: Sequence[Term], weights: Array
) -> tuple[Array, Array, Array]:
    """Nearness, pull, and the weights again, now that it is known how much each term says."""
    own = np.array([vectors.of_word(term.word) for term in terms])
    sizes = lengths(own)
    kinds = [place for place, term in enumerate(terms) if examples_of(term)]
    centres = [vectors.centre(tuple(each.word for each in examples_of(terms[place]))) for place in kinds]
    products = _products(index, vectors, np.array([*own, *centres, (own * weights[:, None]).sum(axis=0)]))
    cosines = products[:-1] * index.inverse_word_length
    # A word of many pieces is one that the vectors do not know, and it shares a piece with many by chance.
    unrelated = np.array([[UNKNOWN if len(vectors.split(term.word)) > 3 else UNRELATED] for term in terms], np.float32)
    nearness = np.clip((cosines[: len(terms)] - unrelated) * (1 / (SYNONYM - unrelated)), 0, 0.9)
    like_examples = np.clip((cosines[len(terms) :] - UNRELATED) * 2.5, 0, EXAMPLE)
    nearness[kinds] = np.maximum(nearness[kinds], like_examples)
    return nearness, products[-1], weights * np.where(sizes, np.minimum(sizes / TYPICAL_LENGTH, 1.5), 1) ** 0.75


def _products(index: Index, vectors: WordVectors, rows: Array) -> Array:
    """The direction of each row times the vector of each of the conversation's words."""
    directions = as_bytes(rows).astype(np.float32)
    by_piece = np.empty((len(index.pieces), len(rows)), np.float32)
    columns, step = np.ascontiguousarray(directions.T), _PRODUCTS_AT_ONCE // len(rows)
    # Small blocks stay in the processor's cache, and keep BLAS from starting threads.
    for start in range(0, len(index.pieces), step):
        block = vectors.table.take(index.pieces[start : start + step], axis=0).astype(np.float32)
        np.matmul(block, columns, out=by_piece[start : start + step])
    by_word = by_piece.take(index.word_pieces[0], axis=0)
    for column in index.word_pieces[1:]:
        by_word += by_piece.take(column, axis=0)
    scale = (STEP / np.maximum(lengths(directions), 1)).astype(np.float32)
    return np.asarray(np.multiply(by_word.T, scale[:, None], order="C"))


def _authors(index: Index, query: Query) -> Array:
    authors = index.messages.authors
    wanted = np.zeros(len(authors))
    named = list(dict.fromkeys(author for term in query.terms for author in index.named.get(term.stem, ())))
    if named:
        # Of two names, the first is more often the subject.
        first = authors[named[0]].speaker
        is_alone = all(authors[number].speaker == first for number in named)
        wanted[named] = [1.0 if is_alone else 0.7 if authors[number].speaker == first else 0.4 for number in named]
    elif query.about_assistant:
        wanted[:] = [author.role == "assistant" for author in authors]
    else:
        # What an assistant wrote can be written again; what its user said cannot.
        wanted[:] = [0.4 * (author.role == "user") for author in authors]
        if query.about_asker:
            asker = [author == query.asker for author in authors]
            wanted[asker if any(asker) else wanted > 0] = 0.9
    return wanted
