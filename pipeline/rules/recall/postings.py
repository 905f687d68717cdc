"""The index turned inside out: for each word, the messages that use it. It is quicker to build than to store."""

import numpy as np

from prebrief.pipeline.rules.recall.segment import Segment
from prebrief.pipeline.rules.recall.vectors import Array


class Postings:
    """Of the messages from row `first` to the end of a segment."""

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


def spans(starts: Array, sizes: Array) -> Array:
    """Several ranges, end to end."""
    ends = np.cumsum(sizes)
    return np.asarray(np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0))
