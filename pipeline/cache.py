"""A worker's memory of what it can read again: bounded in bytes, shared by its threads, emptied by an erasure."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class Cache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0
        self.erasures = 0

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: object, size: int, *, erasures: int | None = None) -> None:
        """`size` is the value's bytes in memory. One larger than the whole cache is not kept.

        `erasures` is their count from before the value was read. If one has come since, the value may hold its text.
        """
        with self._lock:
            self.size -= self._entries.pop(key, (None, 0))[1]
            if size > self._capacity or (erasures is not None and erasures < self.erasures):
                return
            self._entries[key] = (value, size)
            self.size += size
            while self.size > self._capacity:
                self.size -= self._entries.popitem(last=False)[1][1]

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self.size -= self._entries.pop(key, (None, 0))[1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size = 0

    def note_erasures(self, erasures: int) -> None:
        if erasures > self.erasures:
            self.erasures = erasures
            self.clear()
