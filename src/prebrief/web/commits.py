"""Group commit: the posts that arrive during one transaction share the next. Nothing waits to fill a group."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from prebrief.client import Client
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.event import Accepted, Event
from prebrief.web.lookups import outcome

_THREADS = 8
_MOST_POSTS = 128
_WRITERS_A_TENANT = 3
_STALLED_SECONDS = 0.15


class _Post(NamedTuple):
    events: Sequence[Event]
    done: Future[list[Accepted]]


@dataclass
class _Lane:
    client: Client
    posts: deque[_Post] = field(default_factory=deque)
    writers: int = 0
    moved_at: float = 0.0


class Commits:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "prebrief-commit")
        self._lanes: dict[str, _Lane] = {}
        self._lock = threading.Lock()

    async def send(self, client: Client, events: Sequence[Event]) -> list[Accepted]:
        """Returns only once the events are committed."""
        post = _Post(events, Future())
        with self._lock:
            lane = self._lanes.setdefault(client.tenant, _Lane(client))
            lane.posts.append(post)
            if not lane.writers:
                self._add_writer(lane)
        timer = asyncio.get_running_loop().call_later(2 * _STALLED_SECONDS, self._relieve, lane)
        try:
            return await outcome(post.done)
        finally:
            timer.cancel()

    def _relieve(self, lane: _Lane) -> None:
        """A group that waits on one conversation's lock must not hold up the tenant's other conversations."""
        with self._lock:
            if lane.posts and lane.writers < _WRITERS_A_TENANT and time.monotonic() - lane.moved_at > _STALLED_SECONDS:
                self._add_writer(lane)

    def _add_writer(self, lane: _Lane) -> None:
        lane.writers, lane.moved_at = lane.writers + 1, time.monotonic()
        self._threads.submit(self._write, lane)

    def _write(self, lane: _Lane) -> None:
        with self._lock:
            group = [lane.posts.popleft() for _ in range(min(len(lane.posts), _MOST_POSTS))]
            lane.moved_at = time.monotonic()
        if group:
            _commit(lane.client, group)
        with self._lock:
            if lane.posts:
                # To the back of the queue, so that tenants take turns.
                self._threads.submit(self._write, lane)
            else:
                lane.writers -= 1
                if not lane.writers:
                    del self._lanes[lane.client.tenant]


def _commit(client: Client, group: Sequence[_Post]) -> None:
    """A group that fails is halved until the post at fault stands alone."""
    try:
        accepted = iter(client.send([event for post in group for event in post.events]))
    except Exception as error:
        if len(group) == 1 or isinstance(error, UnavailableError):
            for post in group:
                post.done.set_exception(error)
        else:
            _commit(client, group[: len(group) // 2])
            _commit(client, group[len(group) // 2 :])
    else:
        for post in group:
            post.done.set_result(list(islice(accepted, len(post.events))))
