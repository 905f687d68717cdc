"""Static word vectors. A word is the sum of its pieces, so an index stores a few piece numbers in place of a vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prebrief.pipeline.rules.recall.terms import is_unspaced
from prebrief.pipeline.rules.text.erasable_cache import remembered

Array = NDArray[Any]

STEP = 1 / 32
"""What 1 in the table stands for. A power of two, so that sums of vectors are exact in any order."""
MAX_PIECES = 5
_PADDING = (0,) * MAX_PIECES


@dataclass(frozen=True, eq=False)
class WordVectors:
    table: Array
    """One row of bytes for each piece. Row 0 is zero, and pads short words."""
    split: Callable[[str], Sequence[int]]

    def pieces(self, words: Sequence[str]) -> Array:
        """One row for each word."""
        found = [() if not _has_vector(word) else self.split(word) for word in words]
        return np.array([(*each, *_PADDING)[:MAX_PIECES] for each in found], np.uint16).reshape(-1, MAX_PIECES)

    def of(self, pieces: Array) -> Array:
        """The vectors of those words. A longer one is a word that says more."""
        total = np.zeros((len(pieces), self.table.shape[1]), np.float32)
        for column in pieces.T:
            used = np.flatnonzero(column)
            total[used] += self.table.take(column[used], axis=0)
        return total * STEP

    @remembered(2048)
    def of_word(self, word: str) -> Array:
        pieces = [] if not _has_vector(word) else list(self.split(word)[:MAX_PIECES])
        return np.asarray(self.table[pieces].sum(axis=0) * STEP, np.float32)

    @remembered(256)
    def centre(self, words: tuple[str, ...]) -> Array:
        """The direction that several words share."""
        rows = self.of(self.pieces(words))
        return np.asarray((rows / np.maximum(lengths(rows), 1e-6)[:, None]).sum(axis=0), np.float32)


def _has_vector(word: str) -> bool:
    """1984 is no nearer to 1985 than to any other, and the table knows few characters of scripts without spaces."""
    return bool(word) and not word.isdigit() and not is_unspaced(word)


def lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.square(rows, dtype=np.float64).sum(axis=-1)))


def as_bytes(rows: Array) -> Array:
    """The same directions in whole numbers, whose products add up exactly in any order, on any BLAS."""
    largest = np.abs(rows).max(axis=-1, keepdims=True, initial=1e-12)
    return np.asarray(np.rint(rows * (127 / largest)), np.int8)
