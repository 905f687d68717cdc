"""Turns messages into segments."""

import zlib
from collections.abc import Sequence

import numpy as np

from prebrief.pipeline.rules.importance import LOOK_BACK, weigh_all
from prebrief.pipeline.rules.recall.segment import Author, Segment
from prebrief.pipeline.rules.recall.terms import Term, term, words
from prebrief.pipeline.rules.recall.traits import Traits, traits
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors, as_bytes, lengths
from prebrief.schemas.event import Message

VERSION = 1
"""Raise it with any change to what a segment holds, so that stored ones are built again."""
SEARCHED_CHARACTERS = 200_000


def searched(text: str) -> str:
    """All of a text, or the opening and the end of a huge one."""
    half = SEARCHED_CHARACTERS // 2
    return text if len(text) <= SEARCHED_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def rough_tokens(text: str) -> int:
    """An estimate that needs no tokenizer, so that one index serves every policy."""
    return len(text.encode("utf-8", "replace")) * 2 // 9 + 1


def checksum(text: str) -> int:
    return zlib.crc32(" ".join(text.lower().split()).encode("utf-8", "replace"))


class Indexer:
    """Continues an index. Give it each run of messages once, in order."""

    def __init__(self, vectors: WordVectors | None, index: Segment | None = None, before: Sequence[Message] = ()):
        self._vectors = vectors
        keys = index.key.tolist() if index else []
        self._numbers: dict[int, int] = dict(zip(keys, range(len(keys)), strict=True))
        self._authors = {author: number for number, author in enumerate(index.authors if index else ())}
        self._before = list(before[-LOOK_BACK:])

    def add(self, messages: Sequence[Message], embeddings: Array | None = None) -> Segment:
        known_authors = len(self._authors)
        new: list[Term] = []
        used: dict[str, int] = {}
        numbers, counts, fresh, described, rows = [], [], [], [], []
        for message in messages:
            text = searched(message.text)
            spoken = words(text)
            described.append(traits(text, spoken))
            distinct, repeats = _distinct(spoken)
            known = len(new)
            for found in distinct:
                if found.key not in self._numbers:
                    self._numbers[found.key] = len(self._numbers)
                    new.append(found)
            numbers += [self._numbers[found.key] for found in distinct]
            counts += repeats
            fresh.append(len(new) - known)
            rows.append([used.setdefault(found.word, len(used)) for found in distinct])

        pieces, word_length, length = self._measure(list(used), [used[found.word] for found in new], rows)
        author = [self._author(message) for message in messages]
        return Segment(
            authors=tuple(self._authors)[known_authors:],
            seq=np.array([message.seq for message in messages], np.int32),
            at=np.array([message.at for message in messages], np.float64),
            session=np.array([message.session for message in messages], np.int32),
            author=np.array(author, np.int32),
            cost=np.array([rough_tokens(message.text) for message in messages], np.int32),
            checksum=np.array([checksum(message.text) for message in messages], np.uint32),
            importance=np.array(self._importance(messages), np.uint8),
            traits=np.array(described, np.uint8).reshape(-1, len(Traits._fields)),
            size=np.array(list(map(len, rows)), np.int32),
            fresh=np.array(fresh, np.int32),
            length=length.astype(np.float32),
            embedding=np.zeros((len(messages), 0), np.int8) if embeddings is None else as_bytes(embeddings),
            word=np.array(numbers, np.uint16 if len(self._numbers) <= 2**16 else np.uint32),
            count=np.minimum(counts, 255).astype(np.uint8),
            key=np.array([found.key for found in new], np.int64),
            stem=np.array([found.stem for found in new], np.int64),
            pieces=pieces,
            word_length=word_length.astype(np.float32),
        )

    def _measure(self, used: list[str], new: list[int], rows: list[list[int]]) -> tuple[Array, Array, Array]:
        """The pieces and lengths of the new words, and the length of each message."""
        if self._vectors is None:
            return np.zeros((len(new), 0), np.uint16), np.zeros(len(new)), np.zeros(len(rows))
        pieces = self._vectors.pieces(used)
        vectors = self._vectors.of(pieces)
        sums = np.zeros((len(rows), vectors.shape[1]), np.float32)
        for total, row in zip(sums, rows, strict=True):
            vectors.take(row, axis=0).sum(axis=0, out=total)
        return pieces[new], lengths(vectors[new]), lengths(sums)

    def _author(self, message: Message) -> int:
        return self._authors.setdefault(Author.of(message), len(self._authors))

    def _importance(self, messages: Sequence[Message]) -> list[int]:
        weights = weigh_all(messages, self._before)
        self._before = [*self._before, *messages][-LOOK_BACK:]
        return [round(100 * weight.score) for weight in weights]


def _distinct(spoken: list[str]) -> tuple[list[Term], list[int]]:
    """The first form of each stem, and how often the stem occurs."""
    first: dict[int, Term] = {}
    counts: dict[int, int] = {}
    for found in map(term, spoken):
        if found is None:
            continue
        if found.stem in first:
            counts[found.stem] += 1
        else:
            first[found.stem], counts[found.stem] = found, 1
    return list(first.values()), list(counts.values())
