"""A mapping that moves to a temporary file as it grows, so that memory stays bounded on any input."""

import sqlite3
from typing import Generic, TypeVar

from prebrief.schemas.errors import InputError

Value = TypeVar("Value", int, str)

IN_MEMORY = 200_000


class Scratch(Generic[Value]):
    """Keys are 64-bit hashes. The file is private to this object and has nothing to do with the store."""

    def __init__(self) -> None:
        self._recent: dict[int, Value] = {}
        self._file: sqlite3.Connection | None = None
        # One bit for each key in the file spares nearly every look-up of a new key a read.
        self._filed = bytearray()

    def get(self, key: int) -> Value | None:
        value = self._recent.get(key)
        if value is None and self._file and self._filed[key >> 3 & 0xFFFFFF] & 1 << (key & 7):
            row = self._file.execute("SELECT value FROM kept WHERE key = ?", (key,)).fetchone()
            return row[0] if row else None
        return value

    def put(self, key: int, value: Value) -> None:
        self._recent[key] = value
        if len(self._recent) >= IN_MEMORY:
            try:
                self._spill()
            except sqlite3.Error as error:
                raise InputError(f"Cannot write a temporary file: {error}. Free some space, or set TMPDIR.") from None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self) -> None:
        if self._file is None:
            self._file, self._filed = sqlite3.connect("", check_same_thread=False), bytearray(1 << 24)
            self._file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE kept (key INTEGER PRIMARY KEY, value)")
        keys = sorted(self._recent)
        with self._file:
            self._file.executemany("REPLACE INTO kept VALUES (?, ?)", ((key, self._recent[key]) for key in keys))
        for key in keys:
            self._filed[key >> 3 & 0xFFFFFF] |= 1 << (key & 7)
        self._recent.clear()
