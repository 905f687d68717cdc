"""A worker's memory of what it can read again: bounded in bytes, and shared by its threads.

An erasure closes it, and `Services` opens another. So take the cache before you read what you will put in it: a thread
that was reading during an erasure then has a closed one, which keeps nothing.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class Cache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._large: dict[str, tuple[Hashable, Any]] = {}
        self.size = 0

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._large)

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return next((value for own, value in self._large.values() if own == key), None)
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: object, size: int, *, kind: str | None = None) -> None:
        """`size` is the value's bytes in memory. One larger than the whole cache is not kept, unless it has a `kind`.

        That is for what grows with a history, and is dear to read again. Of each kind, the latest that would take over
        a third of the cache is held beside it, so that the parts of one turn do not push each other out.
        """
        with self._lock:
            self._drop(key)
            if kind and size > self._capacity / 3 > 0:
                self._large[kind] = key, value
                return
            if size > self._capacity:
                return
            self._entries[key] = (value, size)
            self.size += size
            while self.size > self._capacity:
                self.size -= self._entries.popitem(last=False)[1][1]

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._drop(key)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._large.clear()
            self.size = 0

    def close(self) -> None:
        self._capacity = -1
        self.clear()

    def _drop(self, key: Hashable) -> None:
        self._large = {kind: held for kind, held in self._large.items() if held[0] != key}
        self.size -= self._entries.pop(key, (None, 0))[1]
