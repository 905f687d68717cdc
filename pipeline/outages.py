"""Tell a service that is down from a piece of work that it refuses. Only the second uses up attempts."""

import time

from prebrief.pipeline.store import outages
from prebrief.pipeline.store.database import Tx


class Outages:
    def __init__(self, longest_seconds: float) -> None:
        self._longest = longest_seconds
        self._answered: dict[str, float] = {}
        self._failures: dict[str, int] = {}

    def note_failure(self, service: str) -> None:
        self._failures[service] = self._failures.get(service, 0) + 1

    def note_success(self, tx: Tx, service: str, waiting_since: float | None) -> None:
        if self._failures.pop(service, 0) > 1 or waiting_since is not None:
            outages.end(tx, service)
        self._answered[service] = time.monotonic()

    def should_wait(self, tx: Tx, service: str, waiting_since: float | None, *, is_given_up: bool) -> bool:
        """After a failure that an outage would cause. Work fails on its own if others got through while it waited."""
        if waiting_since is None:
            return is_given_up and self._longest > 0
        waited = tx.now() - waiting_since
        others_got_through = time.monotonic() - self._answered.get(service, -float("inf")) < waited
        return waited < self._longest and not (others_got_through and self._failures.get(service, 0) <= 1)

    def is_failing(self, service: str) -> bool:
        return self._failures.get(service, 0) > 2
