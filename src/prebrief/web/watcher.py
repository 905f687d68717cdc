"""One thread polls the database for every waiting request, so that waiting costs neither threads nor queries."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Hashable, Mapping
from concurrent.futures import Future
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from prebrief.schemas.errors import UnavailableError

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_QUICK_PAUSE, _SLOW_PAUSE = 0.01, 0.05
_QUICK_FOR_SECONDS = 1.0
_LOOK_ANYWAY_SECONDS = 5.0
_UNSEEN = object()


class Watcher(Generic[K]):
    """`marks` gives, for each subject, a value that changes whenever a look at it could find something new."""

    def __init__(self, marks: Callable[[Collection[K]], Mapping[K, object]]) -> None:
        self._marks = marks
        self._waiting: dict[Future[object], tuple[K, object]] = {}
        self._lock = threading.Lock()
        self._lines: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._is_polling = False
        self.is_released = False
        self._newest = 0.0

    async def changes(self, subject: K, seconds: float) -> AsyncIterator[None]:
        """Yields at once, and then whenever it is worth looking again, for at most `seconds`."""
        give_up, seen = time.monotonic() + seconds, _UNSEEN
        yield
        while (left := give_up - time.monotonic()) > 0 and not self.is_released:
            changed = self._watch(subject, seen)
            try:
                await asyncio.wait([asyncio.wrap_future(changed)], timeout=min(left, _LOOK_ANYWAY_SECONDS))
            finally:
                with self._lock:
                    if self._waiting.pop(changed, None):
                        changed.set_result(seen)
            seen = changed.result()
            yield

    async def in_line(self, subject: K, seconds: float) -> AsyncGenerator[None, None]:
        """Like `changes`, for what only one can have. Only the first in line looks, however many wait."""
        give_up, line = (
            time.monotonic() + seconds,
            self._lines.setdefault((asyncio.get_running_loop(), subject), asyncio.Lock()),
        )
        try:
            async with asyncio.timeout(seconds):
                await line.acquire()
        except TimeoutError:
            yield
            return
        try:
            async for _ in self.changes(subject, give_up - time.monotonic()):
                yield
        finally:
            line.release()

    def release(self) -> None:
        """End every wait, now and from now on. It takes no lock, so a signal handler may call it."""
        self.is_released = True

    def _watch(self, subject: K, seen: object) -> Future[object]:
        changed: Future[object] = Future()
        with self._lock:
            self._waiting[changed], self._newest = (subject, seen), time.monotonic()
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, name="prebrief-watcher", daemon=True).start()
        return changed

    def _poll(self) -> None:
        while True:
            time.sleep(_QUICK_PAUSE if time.monotonic() - self._newest < _QUICK_FOR_SECONDS else _SLOW_PAUSE)
            with self._lock:
                waiting = dict(self._waiting)
                if not waiting:
                    self._is_polling = False
                    return
            marks = self._read({subject for subject, _ in waiting.values()})
            with self._lock:
                for changed, (subject, seen) in waiting.items():
                    mark = seen if marks is None else marks.get(subject)
                    if (mark != seen or self.is_released) and changed in self._waiting:
                        del self._waiting[changed]
                        changed.set_result(mark)

    def _read(self, subjects: Collection[K]) -> Mapping[K, object] | None:
        try:
            return self._marks(subjects)
        except Exception as error:
            log.warning("waiting requests go on waiting: %s", error, exc_info=not isinstance(error, UnavailableError))
            time.sleep(1)
            return None
