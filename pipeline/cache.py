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
        self._large: dict[Hashable, Any] = {}
        self.size = 0

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._large)

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return self._large.get(key)
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: object, size: int, *, is_dear: bool = False) -> None:
        """`size` is the value's bytes in memory. One larger than the whole cache is not kept, unless it `is_dear`.

        The latest dear one that would take over half is held beside the rest, so that neither pushes the other out.
        """
        with self._lock:
            self._drop(key)
            if is_dear and size > self._capacity / 2 > 0:
                self._large = {key: value}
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
        self._large.pop(key, None)
        self.size -= self._entries.pop(key, (None, 0))[1]
