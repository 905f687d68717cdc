"""The ways into the log: live events, history, and recorded traffic. Each is safe to run twice."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from prebrief.pipeline.memory import assistants, edits
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import take_back
from prebrief.pipeline.steps.append import Appended, Arrival, Prepared, append, check_repeat, prepare
from prebrief.pipeline.steps.choose import check_options, sender_of
from prebrief.pipeline.steps.plan import recorded_turns
from prebrief.pipeline.store import conversations, dead, events, policies, turns
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError, UnavailableError
from prebrief.schemas.event import Accepted, Event, as_event
from prebrief.schemas.fact import Edit, as_edit
from prebrief.schemas.policy import Policy

T = TypeVar("T")
Record = Event | Edit | Json
Placed = tuple[Event | Edit, str]

_CHUNK_EVENTS = 1000
_CHUNK_CHARACTERS = 2_000_000


def send(
    services: Services, tenant: str, records: Iterable[Record], *, quiet: float | None = None, route: Json | None = None
) -> list[Accepted]:
    """Commit live events, all or none."""
    items = _prepared(services, _placed(records), is_checked=True)
    if not items:
        return []
    arrival = Arrival(True, quiet, route, sender=sender_of(services))
    results = _committed(services, lambda tx: _store(tx, services, tenant, items, arrival))
    services.wake()
    services.withdraw([posted for result in results for posted in result.answered])
    return [accepted for result in results for accepted in result.accepted]


def check(services: Services, tenant: str, records: Iterable[Record]) -> int:
    """Read everything, and raise if a record is bad or its id is taken. Returns how many there are."""
    count = 0
    firsts: dict[tuple[str, str], Event] = {}
    for chunk in _chunks(_placed(records)):
        count += len(chunk)
        for edit, _ in chunk:
            if isinstance(edit, Edit) and edit.kind == "assistant":
                assistants.checked(services.settings, edit.body)
        named = [(event, event.id, place) for event, place in chunk if isinstance(event, Event) and event.id]
        with services.database.read() as tx:
            pks = conversations.pks_by_name(tx, tenant, {event.conversation for event, _, _ in named})
            keys = {(pks[event.conversation], id_) for event, id_, _ in named if event.conversation in pks}
            stored = events.entries_by_id(tx, keys)
        for event, id_, place in named:
            if (entry := stored.get((pks.get(event.conversation, 0), id_))) is not None:
                check_repeat(event, entry, place, getattr(records, "revisable", ()))
            # A file may not fit in memory, so its reader compares its own ids.
            elif isinstance(records, Sequence):
                first = firsts.setdefault((event.conversation, id_), event)
                if first is not event and (event.reply_to is None or event.reply_to != first.reply_to):
                    check_repeat(event, LogState().place(first, id_, 1, 0, 0, None, math.inf)[0], place, ())
    return count


def store_history(
    services: Services, tenant: str, records: Iterable[Record]
) -> Iterator[tuple[Counter[str], set[int]]]:
    """Commit a chunk at a time, making no turns. Yields each chunk's counts by status, and its conversations."""
    for chunk in _chunks(_placed(records)):
        items, counts = _prepared(services, chunk), Counter[str]()
        with services.database.write() as tx:
            results = _store(tx, services, tenant, items, _history(records), counts)
        counts.update(accepted.status for result in results for accepted in result.accepted)
        yield counts, {log.row.pk for result in results for log in result.logs.values()}


def record(
    services: Services, tenant: str, records: Iterable[Record], policy: Policy, owner: Callable[[], str | None]
) -> Iterator[list[str]]:
    """Commit recorded traffic with a queued turn for each prompt. Yields the turns' ids, a chunk at a time."""
    for chunk in _chunks(_placed(records), _CHUNK_EVENTS // 4):
        items = _prepared(services, chunk, is_checked=True)
        with services.database.write() as tx:
            policies.save(tx, policy)
            results = _store(tx, services, tenant, items, _history(records))
            new = [turn for result in results for turn in recorded_turns(tx, services, policy, result, owner())]
            ids = [turn.plan.turn for turn in new]
            dead.requeue_recorded(tx, ids)
            turns.adopt(tx, new)
            turns.add(tx, list({turn.plan.turn: turn for turn in new}.values()))
        yield ids


def _history(records: Iterable[Record]) -> Arrival:
    return Arrival(is_live=False, revisable=getattr(records, "revisable", ()))


def _committed(services: Services, work: Callable[[Tx], T]) -> T:
    """A second try gets past a connection that a restart left dead, and past a deadlock."""
    try:
        with services.database.write() as tx:
            return work(tx)
    except UnavailableError:
        with services.database.write() as tx:
            return work(tx)


def _store(
    tx: Tx,
    services: Services,
    tenant: str,
    items: Sequence[Prepared | Edit],
    arrival: Arrival,
    edit_counts: Counter[str] | None = None,
) -> list[Appended]:
    results = []
    for kind, run in groupby(items, key=lambda item: isinstance(item, Edit) and item.kind):
        if not kind:
            own = [item for item in run if isinstance(item, Prepared)]
            results.append(appended := append(tx, services, tenant, own, arrival))
            for (event, *_), accepted in zip(own, appended.accepted, strict=True):
                if arrival.is_live and event.options and event.options.interrupt and accepted.status == "stored":
                    appended.answered.extend(take_back.interrupt(tx, services, tenant, accepted))
            continue
        given = [item for item in run if isinstance(item, Edit)]
        if kind == "revision":
            results.append(Appended([], [], {}, {}, []))
            statuses = [take_back.apply(tx, services, tenant, each, results[-1].answered) for each in given]
        elif kind == "assistant":
            statuses = [assistants.restore(tx, services, tenant, each) for each in given]
        else:
            statuses = edits.apply(tx, tenant, given)
        if edit_counts is not None:
            edit_counts.update(statuses)
    return results


def _placed(records: Iterable[Record]) -> Iterator[Placed]:
    for number, given in enumerate(records, 1):
        place = getattr(records, "place", "")
        try:
            is_edit = isinstance(given, Edit) or (isinstance(given, dict) and "kind" in given)
            yield as_edit(given) if is_edit else as_event(given), place  # type: ignore[arg-type]
        except InputError as error:
            is_alone = isinstance(records, Sequence) and len(records) == 1
            raise error if is_alone else InputError(f"{place or f'event {number}'}: {error}") from None


def _prepared(services: Services, placed: Iterable[Placed], *, is_checked: bool = False) -> list[Prepared | Edit]:
    """Only what will be answered `is_checked` against the operator's limits. History is as it was."""
    items = [item if isinstance(item, Edit) else prepare(services, item, place) for item, place in placed]
    for item in items if is_checked else ():
        if isinstance(item, Prepared):
            check_options(services, item.event.options)
    return items


def _chunks(placed: Iterable[Placed], most: int = _CHUNK_EVENTS) -> Iterator[list[Placed]]:
    chunk: list[Placed] = []
    characters = 0
    for item in placed:
        chunk.append(item)
        characters += len(item[0].text or "") if isinstance(item[0], Event) else 0
        if len(chunk) >= most or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
