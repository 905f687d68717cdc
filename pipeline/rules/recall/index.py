"""A conversation's messages before some point, with the statistics that every query of them shares."""

import numpy as np

from prebrief.pipeline.rules.recall.query import name_terms
from prebrief.pipeline.rules.recall.segment import Segment
from prebrief.pipeline.rules.recall.vectors import Array

EPISODE_MESSAGES = 48
"""A longer session is scored in parts, since its topics drift."""


class Index:
    """Never changed once built, so threads share it."""

    def __init__(self, segment: Segment) -> None:
        self.messages = segment
        self.starts = np.concatenate([[0], np.cumsum(segment.size, dtype=np.int64)])
        self.frequency = np.bincount(segment.word, minlength=len(segment.key))
        self.mean_size = max(1.0, len(segment.word) / max(1, len(segment)))

        rows = np.arange(len(segment), dtype=np.int32)
        opens = np.diff(segment.session, prepend=-1) != 0
        self.place_in_session = rows - np.maximum.accumulate(np.where(opens, rows, 0))
        self.episode = np.cumsum(self.place_in_session % EPISODE_MESSAGES == 0, dtype=np.int32) - 1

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
        return 1000 + sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def rarity(self, frequency: Array) -> Array:
        """BM25's inverse document frequency."""
        return np.asarray(np.log1p((len(self) - frequency + 0.5) / (frequency + 0.5)))

    def uses(self, rows: Array) -> Array | slice:
        """Where the words of those messages are."""
        if len(rows) == len(self):
            return slice(None)
        return spans(self.starts[rows], self.messages.size[rows])


def spans(starts: Array, sizes: Array) -> Array:
    """Several ranges, end to end."""
    ends = np.cumsum(sizes)
    return np.asarray(np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0))
