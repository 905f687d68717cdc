"""A run of indexed messages, as flat arrays that load without parsing.

Words are numbered in order of first use, and a segment holds only the words that are new in it. So the index of a
log is its segments laid end to end, and is the same wherever it was cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson

from prebrief.pipeline.rules.recall.vectors import Array
from prebrief.schemas.event import Message

_ALIGNMENT = 8


class Author(NamedTuple):
    role: str
    speaker: str
    user: str
    space: str = ""

    @classmethod
    def of(cls, message: Message) -> "Author":
        user = message.user if message.role == "user" else ""
        return cls(message.role, message.speaker or "", user, message.space or "")


@dataclass(frozen=True, eq=False)
class Segment:
    authors: tuple[Author, ...]
    """Those who first write in this segment."""

    # One row for each message.
    place: Array
    conversation: Array
    seq: Array
    at: Array
    session: Array
    author: Array
    cost: Array
    """About how many tokens its text takes."""
    checksum: Array
    importance: Array
    traits: Array
    size: Array
    """How many distinct stems it has, and so how many rows of `word`."""
    fresh: Array
    """How many words it is the first to use, and so how many rows of `key`."""
    length: Array
    """The length of the sum of its words' vectors."""
    embedding: Array
    """From an outside embedder; it has no columns otherwise."""

    # One row for each distinct stem of each message.
    word: Array
    count: Array

    # One row for each new word.
    key: Array
    stem: Array
    pieces: Array
    word_length: Array

    def __len__(self) -> int:
        return len(self.seq)

    @property
    def last_place(self) -> int:
        return int(self.place[-1])

    @cached_property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in _ARRAYS) + 200 * (len(_ARRAYS) + len(self.authors))

    def before(self, place: int) -> "Segment":
        """The messages before `place`, and nothing that later ones brought. Only for a log's whole index."""
        messages = int(np.searchsorted(self.place, np.int32(place)))
        if messages == len(self):
            return self
        cut = self._cut(messages)
        return Segment(self.authors[: cut["authors"]], **{name: getattr(self, name)[: cut[name]] for name in _ARRAYS})

    def since(self, place: int) -> "Segment":
        """All that `before` leaves out."""
        cut = self._cut(int(np.searchsorted(self.place, np.int32(place))))
        return Segment(self.authors[cut["authors"] :], **{name: getattr(self, name)[cut[name] :] for name in _ARRAYS})

    def _cut(self, messages: int) -> dict[str, int]:
        return (
            dict.fromkeys(_ARRAYS, messages)
            | dict.fromkeys(("word", "count"), int(self.size[:messages].sum()))
            | dict.fromkeys(("key", "stem", "pieces", "word_length"), int(self.fresh[:messages].sum()))
            | {"authors": int(self.author[:messages].max(initial=-1)) + 1}
        )

    def to_bytes(self) -> bytes:
        arrays = [getattr(self, name) for name in _ARRAYS]
        header = orjson.dumps([list(map(list, self.authors)), [(array.dtype.str, array.shape) for array in arrays]])
        parts = [len(header).to_bytes(_ALIGNMENT), header, *(array.tobytes() for array in arrays)]
        return b"".join(part + bytes(-len(part) % _ALIGNMENT) for part in parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Segment":
        place = _ALIGNMENT + int.from_bytes(data[:_ALIGNMENT])
        authors, shapes = orjson.loads(data[_ALIGNMENT:place])
        arrays = {}
        for name, (kind, shape) in zip(_ARRAYS, shapes, strict=True):
            place += -place % _ALIGNMENT
            arrays[name] = np.ndarray(shape, kind, data, place)
            place += arrays[name].nbytes
        return cls(tuple(Author(*author) for author in authors), **arrays)


_ARRAYS = tuple(field.name for field in fields(Segment) if field.name != "authors")


def joined(segments: Sequence[Segment]) -> Segment:
    """Neighbouring segments as one."""
    if len(segments) == 1:
        return segments[0]
    authors = tuple(author for segment in segments for author in segment.authors)
    return Segment(authors, **{name: np.concatenate([getattr(part, name) for part in segments]) for name in _ARRAYS})


def with_rows(segment: Segment, rows: Array) -> Segment:
    """Those of its messages, in that order. It keeps every word, and so can no longer be cut."""
    uses = spans((np.cumsum(segment.size, dtype=np.int64) - segment.size)[rows], segment.size[rows])
    by_message = {name: getattr(segment, name)[rows] for name in _ARRAYS[: _ARRAYS.index("word")]}
    return replace(segment, word=segment.word[uses], count=segment.count[uses], **by_message)


def without(segment: Segment, places: Sequence[int]) -> Segment:
    """A whole index as it would be had those messages never been in it. None of their words stays behind."""
    kept = with_rows(segment, np.flatnonzero(np.isin(segment.place, places, invert=True)))
    (words, word, first), (authors, author, _) = _by_first_use(kept.word), _by_first_use(kept.author)
    fresh = np.bincount(np.cumsum(kept.size).searchsorted(first, "right"), minlength=len(kept)).astype(np.int32)
    by_word = {name: getattr(kept, name)[words] for name in _ARRAYS[_ARRAYS.index("key") :]}
    own = tuple(segment.authors[number] for number in authors)
    return replace(kept, authors=own, author=author, word=word, fresh=fresh, **by_word)


def _by_first_use(numbers: Array) -> tuple[Array, Array, Array]:
    """The distinct numbers in that order, each one's new number, and where the first uses are."""
    distinct, first, each = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order)[each].astype(numbers.dtype), first


def spans(starts: Array, sizes: Array) -> Array:
    """Several ranges, end to end."""
    ends = np.cumsum(sizes)
    return np.asarray(np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0))
