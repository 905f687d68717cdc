"""How near each word of a conversation is to each word of a query."""

from dataclasses import dataclass

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors, as_bytes, lengths

MAX_TERMS = 16
UNRELATED = 0.2
"""The cosine below which two words have nothing to do with each other."""
SYNONYM = 0.8
TYPICAL_LENGTH = 12.0
_PIECES_AT_ONCE = 512


@dataclass(frozen=True)
class Match:
    weights: Array
    """Of each term; they add up to 1."""
    mass: float
    """What they added up to before: how much the query has to go on."""
    words: Array
    """The conversation's words that are near any term."""
    nearness: Array
    """A row for each term and a column for each of `words`: 1 for the same stem, less for a related word."""
    pull: Array
    """Each word's vector times the query's direction."""
    authors: Array
    """For each author, from 0 to 1: how surely the query is about what they said."""


def match_words(index: Index, query: Query, vectors: WordVectors | None) -> Match:
    # A speaker's name says whose messages to look at. In the text it is mostly someone else's greeting.
    places = [place for place, term in enumerate(query.terms) if term.stem not in index.named]
    places = places or list(range(len(query.terms)))
    stems = np.array([query.terms[place].stem for place in places], np.int64)
    exact = index.messages.stem == stems[:, None]
    terms, words = np.nonzero(exact)
    frequency = np.bincount(terms, index.frequency[words], len(places))
    stress = np.array([query.weights[place] for place in places])
    weights = stress * index.rarity(np.maximum(frequency, 1))

    # Of a long message, a word that the conversation never used is the first to go.
    kept = np.sort(np.argsort(-np.round(weights * np.where(frequency, 1, 0.5), 6), kind="stable")[:MAX_TERMS])
    exact, weights, stress = exact[kept], weights[kept], stress[kept]
    nearness, pull = exact.astype(np.float32), np.zeros(exact.shape[1], np.float32)
    if vectors is not None and len(kept) and exact.size:
        own = vectors.of(vectors.pieces([query.terms[places[place]].word for place in kept]))
        sizes = lengths(own)
        weights = weights * np.where(sizes, np.minimum(sizes / TYPICAL_LENGTH, 1.5), 1) ** 0.5
        products = _products(index, vectors, own)
        cosines = products / np.maximum(index.messages.word_length, np.float32(1e-6))
        related = np.clip((cosines - UNRELATED) * (1 / (SYNONYM - UNRELATED)), 0, 0.9)
        nearness = np.maximum(nearness, related)
        shares = stress * sizes / max(float(lengths((own * stress[:, None]).sum(axis=0))), 1e-6)
        pull = (products * shares.astype(np.float32)[:, None]).sum(axis=0)
    mass = float(weights.sum())
    words = np.flatnonzero(nearness.any(axis=0))
    return Match(weights / max(mass, 1e-9), mass, words, nearness[:, words], pull, _authors(index, query))


def worth_of_stems(index: Index, match: Match) -> dict[int, float]:
    """What each stem near the query is worth to a passage."""
    worth = (match.weights[:, None] * match.nearness**2).max(axis=0, initial=0)
    order = np.argsort(worth, kind="stable")
    return dict(zip(index.messages.stem[match.words[order]].tolist(), np.round(worth[order], 4).tolist(), strict=True))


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
        wanted[:] = [0.6 * (author.role == "assistant") for author in authors]
    else:
        # What an assistant wrote can be written again; what its user said cannot.
        wanted[:] = [0.4 * (author.role == "user") for author in authors]
        if query.about_asker:
            asker = [author == query.asker for author in authors]
            wanted[asker if any(asker) else wanted > 0] = 0.9
    return wanted


def _products(index: Index, vectors: WordVectors, own: Array) -> Array:
    """The direction of each of the query's words times the vector of each of the conversation's."""
    directions = as_bytes(own).astype(np.float32)
    by_piece = np.empty((len(index.pieces), len(own)), np.float32)
    # Small blocks stay in the processor's cache, and keep BLAS from starting threads.
    for start in range(0, len(index.pieces), _PIECES_AT_ONCE):
        block = slice(start, start + _PIECES_AT_ONCE)
        np.matmul(vectors.table[index.pieces[block]].astype(np.float32), directions.T, out=by_piece[block])
    by_piece *= vectors.scales[index.pieces, None]
    by_word = by_piece.take(index.word_pieces[0], axis=0)
    for column in index.word_pieces[1:]:
        by_word += by_piece.take(column, axis=0)
    return np.ascontiguousarray(by_word.T) / np.maximum(lengths(directions), 1).astype(np.float32)[:, None]
