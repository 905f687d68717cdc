"""A token bucket for each name."""

import threading
import time
from collections.abc import Callable

_BURST_SECONDS = 2
_MOST_NAMES = 10_000


class RateLimit:
    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second, self._clock = per_second, clock
        self._buckets: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def allows(self, name: str, cost: float = 1) -> bool:
        with self._lock:
            if len(self._buckets) > _MOST_NAMES:
                self._buckets.clear()
            now, full = self._clock(), self.per_second * _BURST_SECONDS
            tokens, then = self._buckets.get(name, (full, now))
            tokens = min(full, tokens + (now - then) * self.per_second)
            self._buckets[name] = tokens - cost if tokens >= 1 else tokens, now
            return tokens >= 1
