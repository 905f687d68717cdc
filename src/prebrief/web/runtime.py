"""What the requests of one server share."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.requests import HTTPConnection

from prebrief.client import Client
from prebrief.client.operator import TRUSTED_SECONDS, Operator
from prebrief.web.commits import Commits
from prebrief.web.lookups import Lookup, outcome
from prebrief.web.rate import RateLimit
from prebrief.web.watcher import Watcher

WRONG_KEYS_A_SECOND = 10

_LOOKUP_THREADS = 4
_COUNT_TRUSTED_SECONDS = 1.0
_COUNT_USABLE_SECONDS = 3.0


class Runtime:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.operator = operator = Operator(client)
        self.settings = client.settings.server
        self.rate = RateLimit(self.settings.requests_per_second)
        self.wrong_keys, self.known_keys = RateLimit(WRONG_KEYS_A_SECOND), set[str]()
        self.commits = Commits()
        self.turns = Watcher(operator.newest_turns)
        self.claims = Watcher(operator.claimable)
        self.is_locked = False
        """Known to have had a key, which never stops being so."""

        # Threads of their own, so that slow requests cannot keep others from being let in.
        threads = ThreadPoolExecutor(_LOOKUP_THREADS, "prebrief-lookup")
        self.has_keys = Lookup(threads, lambda _: self._has_keys(), TRUSTED_SECONDS)
        self.keys = Lookup(threads, operator.valid_key, TRUSTED_SECONDS)
        self.status = Lookup(threads, lambda _: operator.status(), _COUNT_TRUSTED_SECONDS)
        self._erasures = Lookup(threads, lambda _: operator.follow_erasures(), _COUNT_TRUSTED_SECONDS)
        self.schema = Lookup(threads, lambda _: operator.check_schema(), _COUNT_USABLE_SECONDS)
        self._counting = Lookup(threads, lambda _: self._count_backlogs(), _COUNT_TRUSTED_SECONDS)
        self._backlogs: dict[str, int] = {}
        self._usable_until = 0.0

    async def backlog(self, tenant: str) -> int:
        """Under steady traffic the last count serves while the next is made, so that no post waits for one."""
        counting = self._counting.of()
        if time.monotonic() >= self._usable_until:
            # A failed count may be older than the database's return. The write that follows finds out for itself.
            with suppress(Exception):
                await outcome(counting)
        return self._backlogs.get(tenant, 0)

    def follow_erasures(self) -> None:
        """Previews fill the cache, and with a Redis URL there is no dispatcher here to empty it."""
        if self.operator.has_cached:
            self._erasures.of()

    def stop_waiting(self) -> None:
        self.turns.release()
        self.claims.release()

    def _has_keys(self) -> bool:
        if not self.is_locked and self.operator.has_keys():
            self.is_locked = True
        return self.is_locked

    def _count_backlogs(self) -> None:
        self._backlogs = self.operator.backlogs()
        self._usable_until = time.monotonic() + _COUNT_USABLE_SECONDS


def runtime_of(request: HTTPConnection) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime
