"""Database reads that every request needs, shared between the requests of one moment."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

from prebrief.schemas.errors import UnavailableError

T = TypeVar("T")

PATIENCE_SECONDS = 30
_MOST_KEPT = 10_000


async def outcome(future: Future[T], seconds: float = PATIENCE_SECONDS) -> T:
    """Wait without a thread. A frozen database never fails by itself, hence the limit."""
    if future.done():
        return future.result()
    try:
        # Others may wait for the same future, so giving up must not cancel it.
        return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(future)), seconds)
    except TimeoutError:
        raise UnavailableError(f"The database did not answer in {seconds:g} s.") from None


class Lookup(Generic[T]):
    """A caller gets the result of a read that was asked for at most `seconds` before."""

    def __init__(self, threads: Executor, read: Callable[[str], T], seconds: float) -> None:
        self._threads, self._read, self._seconds = threads, read, seconds
        self._kept: dict[str, tuple[float, Future[T]]] = {}
        self._lock = threading.Lock()

    def of(self, name: str = "") -> Future[T]:
        with self._lock:
            now, kept = time.monotonic(), self._kept.get(name)
            if kept is None or (kept[0] <= now and _has_begun(kept[1])):
                if len(self._kept) >= _MOST_KEPT:
                    self._kept.clear()
                kept = self._kept[name] = now + self._seconds, self._threads.submit(self._read, name)
            return kept[1]


def _has_begun(future: Future[T]) -> bool:
    """A read that still waits for a thread will be fresh enough."""
    return future.running() or future.done()
