"""Remove a user, a conversation or a message, keeping only hashed ids so that a redelivery revives nothing."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from prebrief.pipeline.admin.erasure import Erasure
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import (
    contexts,
    conversations,
    erasure,
    keys,
    pieces,
    policies,
)
from prebrief.schemas.base import storable
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.reports import Erased

_SCRUB_SECONDS = 30
_AT_ONCE = 200


def erase_user(services: Services, tenant: str, user: str) -> Erased:
    return erasing(services, tenant, lambda work: work.of_user(storable(user)))


def erase_conversation(services: Services, tenant: str, conversation: str) -> Erased:
    return erasing(services, tenant, lambda work: work.of_conversation(storable(conversation)))


def erase_message(services: Services, tenant: str, conversation: str, message: str) -> Erased:
    return erasing(services, tenant, lambda work: work.of_message(storable(str(conversation)), storable(str(message))))


def erase_tenant(services: Services, tenant: str) -> Erased:
    """A few conversations at a time, so that no lock is held for long. Erasing again finishes one that was stopped."""
    total, after = Counter[str](), 0
    with services.database.write() as tx:
        keys.revoke_all(tx, tenant)
        used = policies.used_by(tx, tenant)
    while rows := services.database.reader(conversations.page)(tenant, after, _AT_ONCE):
        with services.database.write() as tx:
            work = Erasure(tx, services, tenant)
            for row in conversations.lock(tx, [row.pk for row in rows]).values():
                work.delete_conversation(row)
        if services.has_bus:
            _scrub_redis(services, tenant, work)
        total.update(conversations=work.conversations, events=work.events, edits=work.edits)
        after = rows[-1].pk
    total.update(erasing(services, tenant, lambda work: work.of_the_rest(used)).model_dump())
    return Erased(**total)


def withdraw_what_is_gone(services: Services) -> None:
    """After the database was restored to an earlier point, Redis still has contexts of turns that never were."""
    services.bus.erase_everywhere(partial(_gone, services))


def _gone(services: Services, entries: Mapping[bytes, str]) -> list[bytes]:
    with services.database.read() as tx:
        kept = contexts.unexpired_ids(tx, set(entries.values()))
    return [entry for entry, turn in entries.items() if turn not in kept]


def erasing(services: Services, tenant: str, what: Callable[[Erasure], None]) -> Erased:
    with services.database.write() as tx:
        what(work := Erasure(tx, services, tenant))
        pieces.sweep(tx, work.touched)
        erasures = erasure.count_one(tx)
    services.note_erasures(erasures)
    _scrub_file(services)
    if services.has_bus:
        _scrub_redis(services, tenant, work)
    services.wake()
    return Erased(conversations=work.conversations, events=work.events, edits=work.edits)


def _scrub_file(services: Services) -> None:
    give_up = time.monotonic() + _SCRUB_SECONDS
    while not services.database.scrub():
        if time.monotonic() > give_up:
            raise UnavailableError("The rows are erased, but a reader keeps SQLite's log from emptying. Erase again.")
        time.sleep(0.1)


def _scrub_redis(services: Services, tenant: str, work: Erasure) -> None:
    """What SQL no longer holds goes. So an erasure that Redis missed is finished by running it again."""
    try:
        services.bus.erase(tenant, partial(_gone, services), work.turns)
        services.feeds.erase(work.touched)
    except UnavailableError as error:
        raise UnavailableError(
            f"The database is erased, and Redis is not yet. Erase again when it is back. {error}"
        ) from error
