"""A log's messages before some point, with the statistics that every query of them shares."""

from collections.abc import Sequence

import numpy as np

from prebrief.pipeline.rules.recall.query import name_terms
from prebrief.pipeline.rules.recall.segment import Segment, spans
from prebrief.pipeline.rules.recall.terms import Term
from prebrief.pipeline.rules.recall.traits import Traits
from prebrief.pipeline.rules.recall.vectors import Array

EPISODE_MESSAGES = 48
"""A longer session is scored in parts, since its topics drift."""
ORDINARY_SIZE = 30
"""Distinct words."""
CANDIDATES = 720
"""Up to this many messages are all ranked. Of more, so many are picked first."""


class Postings:
    """For each word, the messages that use it, from row `first` on. It is quicker to build than to store."""

    def __init__(self, segment: Segment, first: int = 0) -> None:
        self.end = len(segment)
        sizes = segment.size[first:]
        words = segment.word[len(segment.word) - int(sizes.sum()) :]
        self.frequency = np.bincount(words, minlength=len(segment.key)).astype(np.int32)
        self._starts = np.cumsum(self.frequency, dtype=np.int32) - self.frequency
        rows = np.arange(first, self.end, dtype=np.uint16 if self.end <= 2**16 else np.int32)
        self._rows = np.repeat(rows, sizes)[np.argsort(words, kind="stable")]

    @property
    def nbytes(self) -> int:
        return int(self.frequency.nbytes + self._starts.nbytes + self._rows.nbytes)

    def find(self, words: Array, values: Array) -> tuple[Array, Array]:
        """The rows that use each word, end to end, and that word's value beside each."""
        known = words < len(self.frequency)
        words, sizes = words[known], self.frequency[words[known]]
        return self._rows[spans(self._starts[words], sizes)], np.repeat(values[known], sizes)


class Index:
    """Never changed once built, so threads share it."""

    def __init__(self, segment: Segment, earlier: "Index | None" = None) -> None:
        """An `earlier` index of the same log saves work, and changes no result."""
        self.messages = segment
        self.starts = np.cumsum(segment.size, dtype=np.int64) - segment.size
        self.mean_size = max(1.0, len(segment.word) / max(1, len(segment)))

        self.postings: list[Postings] = _postings(segment, earlier.postings if earlier else [])
        self.frequency = np.zeros(len(segment.key), np.int64)
        for part in self.postings:
            self.frequency[: len(part.frequency)] += part.frequency
        self.inverse_word_length = 1 / np.maximum(segment.word_length, np.float32(1e-6))
        self._by_stem = np.argsort(segment.stem)
        self._stems = segment.stem[self._by_stem]

        rows = np.arange(len(segment), dtype=np.int32)
        opens = (np.diff(segment.session, prepend=-1) != 0) | (np.diff(segment.conversation, prepend=-1) != 0)
        self.session = np.cumsum(opens, dtype=np.int32)
        self.place_in_session = rows - np.maximum.accumulate(np.where(opens, rows, 0))
        self.episode_starts = np.flatnonzero(self.place_in_session % EPISODE_MESSAGES == 0)
        self.episode_sizes = np.diff(self.episode_starts, append=len(segment))
        self.episode = np.repeat(rows[: len(self.episode_starts)], self.episode_sizes)
        # A long message holds something near any word, so its matches say less.
        self.brevity = np.sqrt(ORDINARY_SIZE / np.maximum(segment.size, ORDINARY_SIZE).astype(np.float32))

        self.is_user = np.array([author.role == "user" for author in segment.authors])[segment.author]
        self.opens_conversation = self.is_user & (np.diff(segment.conversation, prepend=0) != 0)
        self.is_wide = bool(self.opens_conversation[1:].any())
        traits = Traits(*segment.traits.T)
        self.corrections = np.flatnonzero(traits.corrects)
        self.stances = np.flatnonzero(traits.stance * self.is_user)

        # Words share pieces, so a query is compared with each piece once.
        used = np.zeros(int(segment.pieces.max(initial=0)) + 1, bool)
        used[segment.pieces] = True
        self.pieces = np.flatnonzero(used)
        self.word_pieces = (np.cumsum(used) - 1).astype(np.uint16)[segment.pieces.T]

        self.named: dict[int, list[int]] = {}
        for number, author in enumerate(segment.authors):
            for stem in name_terms(author.speaker):
                self.named.setdefault(stem, []).append(number)

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def nbytes(self) -> int:
        """Without the segment, which it shares."""
        arrays = sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))
        return 6000 + 200 * len(self.named) + arrays + sum(each.nbytes for each in self.postings)

    def forms_of(self, terms: Sequence[Term]) -> Array:
        """The words that share a stem with any of the terms."""
        stems = np.array([term.stem for term in terms], np.int64)
        starts, ends = self._stems.searchsorted(stems), self._stems.searchsorted(stems, "right")
        return self._by_stem[slice(starts[0], ends[0]) if len(terms) == 1 else spans(starts, ends - starts)]

    def row_of(self, conversation: int, seq: int) -> int | None:
        """Of an edited message, its last form."""
        rows = np.flatnonzero((self.messages.conversation == conversation) & (self.messages.seq == seq))
        return int(rows[-1]) if len(rows) else None

    def users_of(self, words: Array, values: Array) -> tuple[Array, Array]:
        """The rows that use each word, and that word's value beside each."""
        rows, beside = zip(*(part.find(words, values) for part in self.postings), strict=True)
        return np.concatenate(rows), np.concatenate(beside)

    def rarity(self, frequency: Array) -> Array:
        """BM25's inverse document frequency."""
        return np.asarray(np.log1p((np.maximum(len(self) - frequency, 0) + 0.5) / (frequency + 0.5)))

    def uses(self, rows: Array) -> Array | slice:
        """Where the words of those messages are."""
        if len(rows) == len(self):
            return slice(None)
        return spans(self.starts[rows], self.messages.size[rows])


def _postings(segment: Segment, earlier: list[Postings]) -> list[Postings]:
    if earlier and earlier[0].end <= len(segment) <= earlier[0].end * 1.1:
        return [earlier[0], Postings(segment, earlier[0].end)]
    return [Postings(segment)]
