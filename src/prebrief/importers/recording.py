"""Keep the checked records of one pass in a temporary file, so that the next pass need not parse them again."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from prebrief.schemas.event import Event
from prebrief.schemas.fact import Edit

# The temporary folder may be in memory. Past this size, the files themselves are read again.
MAX_RECORDED_BYTES = 64 * 1024 * 1024


class Batch(NamedTuple):
    document: int
    """Its place among the documents of the reading."""
    bytes_done: int
    records: list[tuple[Event | Edit, int, str]]
    """Each with its line and item."""


class Recording:
    """Only a short cut: if it grows too large or the disk is full, it is dropped."""

    def __init__(self) -> None:
        self.is_whole = True
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []

    def add(self, batch: Batch) -> None:
        if not self.is_whole:
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
            self._starts.append(self._file.tell())
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            if self._file.tell() > MAX_RECORDED_BYTES:
                self.close()
        except OSError:
            self.close()

    def __iter__(self) -> Iterator[Batch]:
        for start in self._starts:
            assert self._file
            self._file.seek(start)
            # The file is unnamed and written only here, so unpickling it is safe.
            yield pickle.load(self._file)

    def close(self) -> None:
        self.is_whole = False
        if self._file:
            with suppress(OSError):
                self._file.close()
