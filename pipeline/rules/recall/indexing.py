"""Turns messages into segments."""

import zlib
from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np

from prebrief.pipeline.rules.recall.segment import Author, Segment
from prebrief.pipeline.rules.recall.terms import Term, bounded, term, words
from prebrief.pipeline.rules.recall.traits import traits
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors, as_bytes, lengths
from prebrief.pipeline.rules.text.importance import read_all
from prebrief.schemas.event import Message, Placed
from prebrief.schemas.recalled import SEARCHED_CHARACTERS

VERSION = 3
"""Raise it with any change to what a segment holds, so that stored ones are built again."""

_CHUNKED = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("'") else 32 for byte in range(256)).lower()


def rough_tokens(text: str) -> int:
    """An estimate that needs no tokenizer, so that one index serves every policy."""
    return len(text.encode("utf-8", "replace")) * 2 // 9 + 1


class Indexer:
    """Continues an index. Give it each run of messages once, in order."""

    def __init__(self, vectors: WordVectors | None, index: Segment | None = None):
        self._vectors = vectors
        keys = index.key.tolist() if index else []
        self._numbers: dict[int, int] = dict(zip(keys, range(len(keys)), strict=True))
        self._authors = {author: number for number, author in enumerate(index.authors if index else ())}

    def add(self, placed: Sequence[Placed], embeddings: Array | None = None) -> Segment:
        messages = [each.message for each in placed]
        texts = [bounded(message.text, SEARCHED_CHARACTERS) for message in messages]
        spelled, spoken, owner = _numbered(texts)
        found = [term(word) for word in spelled]
        first, counts = _first_of_each_stem(found, spoken, owner)
        uses, user = spoken[first], owner[first]

        # Words are numbered in order of first use, which no choice of batches can change.
        number = np.zeros(len(found), np.uint32)
        new: dict[int, Term] = {}
        fresh = np.zeros(len(messages), np.int32)
        places = np.sort(np.unique(uses, return_index=True)[1])
        for word, row in zip(uses[places].tolist(), user[places].tolist(), strict=True):
            if (each := found[word]) and each.key not in self._numbers:
                self._numbers[each.key], new[word] = len(self._numbers), each
                fresh[row] += 1
            number[word] = self._numbers[each.key] if each else 0

        size = np.bincount(user, minlength=len(messages)).astype(np.int32)
        pieces, word_length, length = self._measure([each.word if each else "" for each in found], uses, size)
        known_authors = len(self._authors)
        author = [self._author(message) for message in messages]
        return Segment(
            authors=tuple(self._authors)[known_authors:],
            place=np.array([each.place for each in placed], np.int32),
            conversation=np.array([each.conversation for each in placed], np.int64),
            seq=np.array([message.seq for message in messages], np.int32),
            at=np.array([message.at for message in messages], np.float64),
            session=np.array([message.session for message in messages], np.int32),
            author=np.array(author, np.int32),
            cost=np.array([rough_tokens(message.text) for message in messages], np.int32),
            checksum=np.array([zlib.crc32(text.encode("utf-8", "replace").lower()) for text in texts], np.uint32),
            importance=np.array([round(100 * read_all([each], ())[0].weight.score) for each in messages], np.uint8),
            traits=traits(texts, spelled, spoken, owner),
            size=size,
            fresh=fresh,
            length=length.astype(np.float32),
            embedding=np.zeros((len(messages), 0), np.int8) if embeddings is None else as_bytes(embeddings),
            word=number[uses].astype(np.uint16 if len(self._numbers) <= 2**16 else np.uint32),
            count=np.minimum(counts, 255).astype(np.uint8),
            key=np.array([each.key for each in new.values()], np.int64),
            stem=np.array([each.stem for each in new.values()], np.int64),
            pieces=pieces[list(new)],
            word_length=word_length[list(new)].astype(np.float32),
        )

    def _measure(self, spelled: list[str], uses: Array, size: Array) -> tuple[Array, Array, Array]:
        """The pieces and length of each word, and the length of each message."""
        if self._vectors is None:
            return np.zeros((len(spelled), 0), np.uint16), np.zeros(len(spelled)), np.zeros(len(size))
        pieces = self._vectors.pieces(spelled)
        vectors = self._vectors.of(pieces)
        sums = np.zeros((len(size), vectors.shape[1]), np.float32)
        for total, end, count in zip(sums, np.cumsum(size).tolist(), size.tolist(), strict=True):
            np.add.reduce(vectors.take(uses[end - count : end], axis=0), out=total)
        return pieces, lengths(vectors), lengths(sums)

    def _author(self, message: Message) -> int:
        return self._authors.setdefault(Author.of(message), len(self._authors))


def _numbered(texts: Sequence[str]) -> tuple[list[str], Array, Array]:
    """The distinct words; the number of each word as it occurs; and the text that it occurs in."""
    numbers: dict[str, int] = {}

    @cache
    def read(chunk: bytes) -> list[int]:
        return [numbers.setdefault(word, len(numbers)) for word in words(chunk.decode())]

    # Cutting at ASCII punctuation first is many times quicker than the pattern, which then sees each chunk once.
    chunks = (text.encode("utf-8", "replace").translate(_CHUNKED).split() for text in texts)
    rows = [list(chain.from_iterable(map(read, each))) for each in chunks]
    owner = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return list(numbers), np.fromiter(chain.from_iterable(rows), np.intp, len(owner)), owner


def _first_of_each_stem(found: Sequence[Term | None], spoken: Array, owner: Array) -> tuple[Array, Array]:
    """Where each stem first occurs in each text, and how often it occurs there."""
    numbers: dict[int, int] = {}
    stem = np.array([numbers.setdefault(each.stem, len(numbers)) if each else -1 for each in found], int)[spoken]
    counted = np.flatnonzero(stem >= 0)
    _, first, counts = np.unique(owner[counted] * len(numbers) + stem[counted], return_index=True, return_counts=True)
    order = np.argsort(first)
    return counted[first[order]], counts[order]
