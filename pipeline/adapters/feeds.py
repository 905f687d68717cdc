"""Feeds: what a model call has said so far, for readers on any node. None outlives its call by more than a minute."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from prebrief.pipeline.adapters.bus import TIMEOUT_SECONDS, Bus
from prebrief.schemas.base import Json
from prebrief.schemas.errors import UnavailableError

log = logging.getLogger(__name__)

KEPT_SECONDS = 60
_PREFIX, _ERASED = "prebrief:feed:", "prebrief:erased-call:"
_BLOCK_MILLISECONDS = 1000
_SWEEP_SECONDS = 1
# In one step, or a call in flight could write just after its feed was erased.
_APPEND = """
if redis.call('exists', KEYS[2]) == 0 then
    redis.call('xadd', KEYS[1], '*', 'items', ARGV[1])
    redis.call('expire', KEYS[1], ARGV[2])
end
"""


def feed_name(conversation: int, own: str) -> str:
    """With its conversation in front, for erasure."""
    return f"{conversation}:{own}"


def _call_of(item: Json) -> str:
    return f"{item['turn']}:{item['fence']}" if "turn" in item else ""


def _items_in(entries: Iterable[Any]) -> list[Json]:
    return [item for _, fields in entries for item in json.loads(fields[b"items"])]


@dataclass
class _Feed:
    items: list[Json] = field(default_factory=list)
    listeners: list[Callable[[], object]] = field(default_factory=list)
    cursor: bytes = b"0"
    touched: float = field(default_factory=time.monotonic)

    def extend(self, items: list[Json]) -> None:
        self.items += items
        self.touched = time.monotonic()
        for wake in self.listeners:
            wake()


class Feeds:
    """Without a shared Redis they are only lists. With one, a thread writes, and another copies those being read."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._feeds: dict[str, _Feed] = {}
        self._erased: dict[str, float] = {}
        """Calls that may add nothing more, with the time of their erasure."""
        self._outgoing: SimpleQueue[tuple[str, Json] | threading.Event] = SimpleQueue()
        self._bell = f"bell:{uuid.uuid4().hex}"
        self._lock = threading.RLock()
        self._threads: dict[str, threading.Thread] = {}
        self._closed = threading.Event()

    def add(self, name: str, item: Json) -> None:
        """It never waits, so an event loop may call it. What Redis fails to take is lost."""
        if self._bus.is_shared:
            self._outgoing.put((name, item))
            self._start(self._write)
            return
        with self._lock:
            if _call_of(item) not in self._erased:
                self._feed(name).extend([item])

    def flush(self) -> None:
        """Wait until other nodes can read all that was added."""
        if "_write" in self._threads and not self._closed.is_set():
            self._outgoing.put(done := threading.Event())
            done.wait(TIMEOUT_SECONDS)

    def kept(self, name: str) -> list[Json]:
        if not self._bus.is_shared:
            return list(self._feeds.get(name, _Feed()).items)
        with self._bus.reaching() as redis:
            return _items_in(redis.xrange(_PREFIX + name))

    @contextmanager
    def listening(self, name: str, wake: Callable[[], object]) -> Iterator[list[Json]]:
        """The feed from its start, as a list that grows. `wake` is called from another thread when it has."""
        with self._lock:
            feed = self._feed(name)
            feed.listeners.append(wake)
        if self._bus.is_shared:
            self.add(self._bell, {})
        try:
            yield feed.items
        finally:
            with self._lock:
                feed.listeners.remove(wake)
                if self._bus.is_shared and not feed.listeners:
                    del self._feeds[name]

    def erase(self, conversations: Collection[int]) -> None:
        """Their calls in flight add nothing more, though each runs on until its worker learns of it."""
        openings = tuple(feed_name(pk, "") for pk in conversations)
        with self._lock:
            for feed in (feed for name, feed in self._feeds.items() if name.startswith(openings)):
                if not self._bus.is_shared:
                    self._erased |= dict.fromkeys(filter(None, map(_call_of, feed.items)), time.monotonic())
                # Readers hold places in the list.
                feed.items[:] = [{}] * len(feed.items)
        if self._bus.is_shared and openings:
            with self._bus.reaching() as redis:
                for key in redis.scan_iter(f"{_PREFIX}*", count=1000):
                    if key.decode().removeprefix(_PREFIX).startswith(openings):
                        for call in set(map(_call_of, _items_in(redis.xrange(key)))) - {""}:
                            redis.set(_ERASED + call, b"", ex=KEPT_SECONDS)
                        redis.delete(key)

    def close(self) -> None:
        """What was added is written first, and no thread is left on a connection that is about to close."""
        self._closed.set()
        self._outgoing.put((self._bell, {}))
        for thread in tuple(self._threads.values()):
            thread.join(TIMEOUT_SECONDS)

    def _feed(self, name: str) -> _Feed:
        self._start(self._read if self._bus.is_shared else self._sweep)
        return self._feeds.get(name) or self._feeds.setdefault(name, _Feed())

    def _start(self, work: Callable[[], None]) -> None:
        with self._lock:
            if (name := work.__name__) not in self._threads:
                self._threads[name] = threading.Thread(target=work, name="prebrief-feeds", daemon=True)
                self._threads[name].start()

    def _sweep(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            oldest = time.monotonic() - KEPT_SECONDS
            with self._lock:
                self._feeds = {name: own for name, own in self._feeds.items() if own.listeners or own.touched > oldest}
                self._erased = {call: at for call, at in self._erased.items() if at > oldest}

    def _write(self) -> None:
        is_failing = False
        while not (self._closed.is_set() and self._outgoing.empty()):
            taken = [self._outgoing.get()]
            taken += [self._outgoing.get() for _ in range(self._outgoing.qsize())]
            try:
                self._send(each for each in taken if isinstance(each, tuple))
                is_failing = False
            except UnavailableError as error:
                log.log(logging.DEBUG if is_failing else logging.WARNING, "replies are not being streamed: %s", error)
                is_failing = True
            for done in (each for each in taken if isinstance(each, threading.Event)):
                done.set()

    def _send(self, added: Iterable[tuple[str, Json]]) -> None:
        by_call: dict[tuple[str, str], list[Json]] = {}
        for name, item in added:
            by_call.setdefault((name, _call_of(item)), []).append(item)
        with self._bus.reaching() as redis:
            pipe = redis.pipeline(transaction=False)
            for (name, call), items in by_call.items():
                if name == self._bell:
                    pipe.xadd(_PREFIX + name, {"items": "[]"}, maxlen=1).expire(_PREFIX + name, KEPT_SECONDS)
                else:
                    # Unlike orjson, it takes every number and text that a server may have sent.
                    pipe.eval(_APPEND, 2, _PREFIX + name, _ERASED + call, json.dumps(items), KEPT_SECONDS)
            pipe.execute()

    def _read(self) -> None:
        """A new listener rings the bell, which ends the wait so that its feed is read too."""
        bell = _Feed()
        while not self._closed.is_set():
            with self._lock:
                feeds = {_PREFIX + name: feed for name, feed in (self._feeds | {self._bell: bell}).items()}
            try:
                with self._bus.reaching() as redis:
                    found = redis.xread({key: feed.cursor for key, feed in feeds.items()}, block=_BLOCK_MILLISECONDS)
            except UnavailableError:
                self._closed.wait(0.2)
                continue
            for key, entries in found or ():
                feed, items = feeds[key.decode()], _items_in(entries)
                with self._lock:
                    feed.cursor = entries[-1][0]
                    feed.extend(items)
