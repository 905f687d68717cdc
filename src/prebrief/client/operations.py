"""`client.dead_letters` and `client.replay`."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TypedDict, Unpack

from prebrief.client.arguments import settings_from
from prebrief.pipeline.admin import dead_letters
from prebrief.pipeline.queries import stored
from prebrief.pipeline.services import Services
from prebrief.schemas.policy import Policy
from prebrief.schemas.reports import DeadLetter, Difference, Verified


class Which(TypedDict, total=False):
    """Which turns to replay; by default, all. Times are those of the turns' newest events."""

    conversation: str | None
    turn: str | None
    since: datetime | None
    until: datetime | None
    progress: Callable[[int], None] | None
    """Told how many turns are done."""


class DeadLetters:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._tenant = services, tenant

    def list(self, *, limit: int = 1000) -> list[DeadLetter]:
        return dead_letters.listed(self._services, self._tenant, limit)

    def retry(self, letter: str) -> None:
        """A turn whose conversation has moved on becomes a new turn."""
        dead_letters.retry(self._services, self._tenant, letter)

    def drop(self, letter: str) -> None:
        """Give it up."""
        dead_letters.drop(self._services, self._tenant, letter)


class Replay:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._tenant = services, tenant

    def verify(self, **which: Unpack[Which]) -> Verified:
        """Build each context again from the log and its recorded inputs, and compare the bytes."""
        from prebrief.pipeline.admin.replay import verify

        return verify(self._services, rows_of(self._services, self._tenant, which))

    def diff(self, policy: Policy | str | Path | None = None, *, top: int = 10, **which: Unpack[Which]) -> Difference:
        """What past traffic would have been under a policy or settings file; with neither, under its own policy."""
        from prebrief.pipeline.admin.replay import difference

        return difference(self._services, rows_of(self._services, self._tenant, which), _policy(policy), top)

    def publish(self, policy: Policy | str | Path | None = None, **which: Unpack[Which]) -> int:
        """Put contexts on the replay stream, as stored or under another policy. Returns how many."""
        from prebrief.pipeline.admin.replay import publish_as_replays

        return sum(
            1 for _ in publish_as_replays(self._services, rows_of(self._services, self._tenant, which), _policy(policy))
        )


def rows_of(services: Services, tenant: str, which: Which) -> Iterator[stored.ContextRow]:
    progress = which.pop("progress", None)
    chosen = stored.choose(services, tenant, **which)  # type: ignore[misc]
    return stored.stored_rows(services, tenant, chosen, progress)


def _policy(given: Policy | str | Path | None) -> Policy | None:
    return given if given is None or isinstance(given, Policy) else settings_from(given).policy
