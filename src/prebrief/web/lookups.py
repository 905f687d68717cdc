"""Database reads that every request needs, shared between the requests of one moment."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Generic, TypeVar

from prebrief.schemas.errors import UnavailableError

T = TypeVar("T")

PATIENCE_SECONDS = 30
_MOST_KEPT = 10_000


async def outcome(future: Future[T], seconds: float = PATIENCE_SECONDS) -> T:
    """Wait without a thread. A frozen database never fails by itself, hence the limit."""
    if not future.done():
        # Not wrap_future: others may wait for the same future, so giving up must not cancel it.
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The server has stopped.
                loop.call_soon_threadsafe(woken.set)

        future.add_done_callback(wake)
        timer = loop.call_later(seconds, woken.set)
        await woken.wait()
        timer.cancel()
        if not future.done():
            raise UnavailableError(f"The database did not answer in {seconds:g} s.")
    return future.result()


class Lookup(Generic[T]):
    """A caller gets the result of a read that was asked for at most `seconds` before."""

    def __init__(self, threads: Executor, read: Callable[[str], T], seconds: float) -> None:
        self._threads, self._read, self._seconds = threads, read, seconds
        self._kept: dict[str, tuple[float, Future[T]]] = {}
        self._lock = threading.Lock()

    def has(self, name: str) -> bool:
        return name in self._kept

    def of(self, name: str = "") -> Future[T]:
        with self._lock:
            now, kept = time.monotonic(), self._kept.get(name)
            # A read that still waits for a thread will be fresh enough.
            if kept is None or (kept[0] <= now and (kept[1].running() or kept[1].done())):
                if len(self._kept) >= _MOST_KEPT:
                    self._kept.clear()
                kept = self._kept[name] = now + self._seconds, self._threads.submit(self._read, name)
            return kept[1]
