"""Feeds: what a model call has said so far, for readers on any node. None outlives its call by more than a minute."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue

import orjson

from prebrief.pipeline.adapters.bus import Bus
from prebrief.schemas.base import Json
from prebrief.schemas.errors import UnavailableError

log = logging.getLogger(__name__)

KEPT_SECONDS = 60
_PREFIX = "prebrief:feed:"
_BLOCK_MILLISECONDS = 1000


def feed_name(conversation: int, own: str) -> str:
    """With its conversation in front, for erasure."""
    return f"{conversation}:{own}"


@dataclass
class _Feed:
    items: list[Json] = field(default_factory=list)
    listeners: list[Callable[[], object]] = field(default_factory=list)
    cursor: bytes = b"0"
    touched: float = field(default_factory=time.monotonic)


class Feeds:
    """Without a shared Redis they are only lists. With one, a thread writes, and another copies those being read."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._feeds: dict[str, _Feed] = {}
        self._outgoing: SimpleQueue[tuple[str, Json] | threading.Event | None] = SimpleQueue()
        self._bell = f"{_PREFIX}bell:{uuid.uuid4().hex}"
        self._lock = threading.Lock()
        self._threads: dict[str, threading.Thread] = {}
        self._is_closed = False
        self._swept = 0.0

    def add(self, name: str, item: Json) -> None:
        """It never waits, so an event loop may call it. What Redis fails to take is lost."""
        if self._bus.is_shared:
            self._outgoing.put((name, item))
            self._start(self._write)
        else:
            with self._lock:
                feed = self._feed(name)
            self._extend(feed, [item])

    def flush(self) -> None:
        """Wait until other nodes can read all that was added."""
        if self._bus.is_shared:
            self._outgoing.put(done := threading.Event())
            self._start(self._write)
            done.wait(5)

    def kept(self, name: str) -> list[Json]:
        if not self._bus.is_shared:
            return list(self._feeds.get(name, _Feed()).items)
        with self._bus.reaching() as redis:
            return [item for _, fields in redis.xrange(_PREFIX + name) for item in orjson.loads(fields[b"items"])]

    @contextmanager
    def listening(self, name: str, wake: Callable[[], object]) -> Iterator[list[Json]]:
        """The feed from its start, as a list that grows. `wake` is called from another thread when it has."""
        with self._lock:
            feed = self._feed(name)
            feed.listeners.append(wake)
        if self._bus.is_shared:
            self._start(self._read)
            self.add(self._bell.removeprefix(_PREFIX), {})
        try:
            yield feed.items
        finally:
            with self._lock:
                feed.listeners.remove(wake)
                if self._bus.is_shared and not feed.listeners:
                    self._feeds.pop(name, None)

    def erase(self, conversations: Collection[int]) -> None:
        openings = tuple(feed_name(pk, "") for pk in conversations)
        with self._lock:
            for name in [name for name in self._feeds if name.startswith(openings)]:
                del self._feeds[name]
        if self._bus.is_shared and openings:
            with self._bus.reaching() as redis:
                for key in redis.scan_iter(f"{_PREFIX}*", count=1000):
                    if key.decode().removeprefix(_PREFIX).startswith(openings):
                        redis.delete(key)

    def close(self) -> None:
        if self._threads:
            self.flush()
        self._is_closed = True
        self._outgoing.put(None)

    def _feed(self, name: str) -> _Feed:
        now = time.monotonic()
        if now > self._swept + 1:
            self._swept = now
            self._feeds = {n: f for n, f in self._feeds.items() if f.listeners or f.touched > now - KEPT_SECONDS}
        feed = self._feeds.get(name) or self._feeds.setdefault(name, _Feed())
        feed.touched = now
        return feed

    def _extend(self, feed: _Feed, items: list[Json]) -> None:
        feed.items += items
        for wake in tuple(feed.listeners):
            wake()

    def _start(self, work: Callable[[], None]) -> None:
        with self._lock:
            if work.__name__ not in self._threads:
                self._threads[work.__name__] = thread = threading.Thread(
                    target=work, name="prebrief-feeds", daemon=True
                )
                thread.start()

    def _write(self) -> None:
        while not self._is_closed:
            taken = [self._outgoing.get()]
            taken += [self._outgoing.get() for _ in range(self._outgoing.qsize())]
            by_feed: dict[str, list[Json]] = {}
            for name, item in (each for each in taken if isinstance(each, tuple)):
                by_feed.setdefault(_PREFIX + name, []).append(item)
            try:
                with self._bus.reaching() as redis:
                    pipe = redis.pipeline(transaction=False)
                    for key, items in by_feed.items():
                        pipe.xadd(key, {"items": orjson.dumps(items)}, maxlen=1 if key == self._bell else None)
                        pipe.expire(key, KEPT_SECONDS)
                    pipe.execute()
            except UnavailableError as error:
                log.warning("part of a reply was not streamed: %s", error)
            for done in (each for each in taken if isinstance(each, threading.Event)):
                done.set()

    def _read(self) -> None:
        """A new listener rings the bell, which ends the wait so that its feed is read too."""
        bell = _Feed()
        while not self._is_closed:
            with self._lock:
                feeds = {_PREFIX + name: feed for name, feed in self._feeds.items()} | {self._bell: bell}
            try:
                with self._bus.reaching() as redis:
                    found = redis.xread({key: feed.cursor for key, feed in feeds.items()}, block=_BLOCK_MILLISECONDS)
            except (UnavailableError, ValueError):
                time.sleep(0.2)
                continue
            for key, entries in found or ():
                feed = feeds[key.decode()]
                feed.cursor = entries[-1][0]
                if feed is not bell:
                    self._extend(feed, [item for _, fields in entries for item in orjson.loads(fields[b"items"])])
