"""Lease the turns that are ready to be built: new live ones, queued ones, and those whose leases ran out."""

import logging
import random
import uuid
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Arrival, append, prepare
from prebrief.pipeline.steps.build import turn_from
from prebrief.pipeline.steps.choose import in_a_loop, setup_for
from prebrief.pipeline.steps.plan import Draft, loop_of, plan_for
from prebrief.pipeline.store import conversations, edits, events, inbox, jobs, policies, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.inbox import Waiting
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import digest
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.event import Entry, Event
from prebrief.schemas.options import Choice
from prebrief.schemas.plan import Claim, Scope
from prebrief.schemas.reports import TurnState
from prebrief.schemas.settings.general import Setup

log = logging.getLogger(__name__)

_MOST_IN_A_TURN = 100
_BUDGETS_IN_A_TURN = 8
_LEAST_TOKENS_AN_EVENT = 40
_BYTES_A_NOTE = 400
_LOST = "its workers stopped or hung each time that it was tried"


class Claimed(NamedTuple):
    """Turns that can share a batch."""

    policy: str
    claims: list[Claim]
    has_deadline: bool
    tenants: list[str]
    """Of each claim."""
    read: Mapping[int, Turn]
    """Those that the claim has read whole, by row."""


class _Opened(NamedTuple):
    rows: list[TurnRow]
    """Those that can be built."""
    read: dict[int, Turn]
    saved: dict[Hashable, Cache]
    """Where to note their policies as saved, once that is committed."""


class _Taken(NamedTuple):
    row: ConversationRow
    burst: list[Waiting]


def claim_live(
    services: Services, scope: Scope, node: str, limit: int, tenants: Collection[str] | None = None
) -> list[Claimed]:
    """A conversation that cannot be read becomes a dead letter, and the others go on."""
    rows: list[ConversationRow] = []
    try:
        with services.database.write() as tx:
            rows = inbox.lock_ready(tx, scope, limit, tenants)
            opened = _claim(tx, services, rows, node)
    except UnavailableError:
        raise
    except Exception:
        if not rows:
            raise
        return [each for row in rows for each in _claim_alone(services, scope, node, row)]
    return _noted(services, opened)


def _claim_alone(services: Services, scope: Scope, node: str, row: ConversationRow) -> list[Claimed]:
    try:
        with services.database.write() as tx:
            opened = _claim(tx, services, inbox.lock_ready(tx, scope, 1, pk=row.pk), node)
    except UnavailableError:
        raise
    except Exception as error:
        log.error("a conversation could not be read, and is now a dead letter: %s", type(error).__name__)
        cause = f"What is stored of the conversation cannot be read ({type(error).__name__}). Mend it, or erase it."
        with services.database.write() as tx:
            inbox.stop_looking(tx, row.pk)
            jobs.add_dead(tx, jobs.NewJob(row.tenant, row.pk, "conversation", {}, digest("unread", row.pk)), cause)
        return []
    return _noted(services, opened)


def _claim(tx: Tx, services: Services, rows: Sequence[ConversationRow], node: str) -> _Opened:
    if not rows:
        return _Opened([], {}, {})
    waiting, now, erasures, incarnation = inbox.first_of(tx, [row.pk for row in rows], _MOST_IN_A_TURN + 1)
    services.note_erasures(erasures, incarnation)
    taken, settled = list[_Taken](), []
    for row in rows:
        burst, look_at = _next_burst(tx, services, row, waiting[row.pk], now)
        settled.append(row._replace(ready_at=look_at))
        if burst:
            taken.append(_Taken(row, burst))
    opened = _open(tx, services, taken, node)
    pks = {turn.conversation: turn.pk for turn in opened.rows}
    with tx.together():
        inbox.remove(tx, [each for _, burst in taken for each in burst])
        conversations.save(tx, [row._replace(open_turn=pks.get(row.pk)) for row in settled], "open_turn", "ready_at")
    return opened


def _noted(services: Services, opened: _Opened) -> list[Claimed]:
    for key, cache in opened.saved.items():
        cache.put(key, True, _BYTES_A_NOTE)
    return _batches(services, opened.rows, opened.read)


def take_early(tx: Tx, services: Services, row: ConversationRow, burst: list[Waiting]) -> list[TurnRow]:
    """Make the turn of events that still wait, out of its order, for a caller that is about to cancel it."""
    inbox.remove(tx, burst)
    return _open(tx, services, [_Taken(row, burst)], "cancel").rows


def bursts_of(tx: Tx, row: ConversationRow) -> list[list[Waiting]]:
    """All that waits, by the turns that it would make."""
    bursts: list[list[Waiting]] = []
    for each in inbox.first_of(tx, [row.pk], row.head).waiting[row.pk]:
        if not (bursts and _go_together(each, bursts[-1][0])):
            bursts.append([])
        bursts[-1].append(each)
    return bursts


def give_up(services: Services, claims: Sequence[Claim], cause: str) -> None:
    with services.database.write() as tx:
        for row in turns.lock_held(tx, claims, TurnState.GATHERING):
            turns.end(tx, row, TurnState.DEAD, cause)


def claim_queued(services: Services, scope: Scope, node: str, limit: int) -> list[Claimed]:
    with services.database.write() as tx:
        rows = turns.claim_queued(tx, scope, node, limit, services.settings.worker.lease_seconds)
    return _batches(services, rows, {})


def _batches(services: Services, rows: Iterable[TurnRow], read: Mapping[int, Turn]) -> list[Claimed]:
    batches: dict[object, Claimed] = {}
    for row in sorted(rows):
        try:
            policy = (read[row.pk].plan if row.pk in read else row.plan()).policy
        except ValueError:
            give_up(services, [row.claim], "Its plan cannot be read. Drop it, and send the message again.")
            continue
        batch = batches.setdefault(
            (policy, row.mode, row.is_solo and row.pk), Claimed(policy, [], row.mode == "live", [], read)
        )
        batch.claims.append(row.claim)
        batch.tenants.append(row.tenant)
    return list(batches.values())


def sweep(services: Services, scope: Scope) -> None:
    """Queue each turn of an expired batch on its own, so that one bad turn cannot fail the rest again."""
    with services.database.write() as tx:
        for row in turns.lock_expired(tx, scope, 500):
            try_again(tx, services, row, _LOST)


def try_again(tx: Tx, services: Services, turn: TurnRow, cause: str) -> None:
    if turn.attempts >= services.settings.worker.attempts:
        turns.end(tx, turn, TurnState.DEAD, cause)
    else:
        # The spread keeps a turn that kills its worker from taking the same neighbours with it each time.
        turns.requeue(tx, turn.pk, random.uniform(0, turn.attempts), cause)


def _next_burst(
    tx: Tx, services: Services, row: ConversationRow, waiting: Sequence[Waiting], now: float
) -> tuple[list[Waiting], float | None]:
    """The events of a conversation's next turn, if it may have one now; and when to look at it again."""
    if not waiting:
        return [], None
    settings, first = services.settings, waiting[0]
    budget = _setup(tx, services, row, Choice.parse(first.choice))[0].policy.limit
    most = max(1, min(_MOST_IN_A_TURN, budget // _LEAST_TOKENS_AN_EVENT))
    burst = list(takewhile(lambda each: _go_together(each, first), waiting))
    calls = row.log_state().newest_calls if row.held_until is not None else {}
    if calls and first.anchor > next(iter(calls.values()))[0]:
        if row.held_until and row.held_until > now:
            return [], row.held_until
        # The placeholders make no turn: a model that called again would hold the waiting messages for ever.
        close_calls(tx, services, row, list(calls), is_live=False)
        conversations.save(tx, [row._replace(held_until=None)], "held_until")
        return [], now
    quiet_at = min(max(each.quiet_until for each in burst), first.received_at + settings.bursts.longest_seconds)
    if quiet_at > now and len(burst) == len(waiting) < most:
        return [], quiet_at
    if first.anchor == first.seq:
        # A turn reads its events whole, so one of many huge messages would take memory that no budget bounds.
        before = accumulate((each.tokens or 0 for each in burst[: most - 1]), initial=0)
        burst = burst[: sum(tokens <= _BUDGETS_IN_A_TURN * budget for tokens in before)]
    return burst, now if len(waiting) > len(burst) else None


def _go_together(one: Waiting, other: Waiting) -> bool:
    is_alike = one.choice == other.choice or Choice.parse(one.choice).key == Choice.parse(other.choice).key
    return one.burst == other.burst and is_alike


def _setup(tx: Tx, services: Services, row: ConversationRow, choice: Choice) -> tuple[Setup, str | None]:
    """With the cause, if this node cannot make it. The turn is then planned only to become a dead letter."""
    try:
        return setup_for(tx, services, row.tenant, choice), None
    except SettingsError as error:
        return Setup(services.settings.policy, services.settings.reply), str(error)


def close_calls(tx: Tx, services: Services, row: ConversationRow, calls: Sequence[str], *, is_live: bool) -> None:
    """With placeholders for their results."""
    results = [
        Event(
            conversation=row.name, role="tool", text=NO_RESULT, tool_call_id=call, id=digest("timeout", row.head, call)
        )
        for call in calls
    ]
    append(tx, services, row.tenant, [prepare(services, event) for event in results], Arrival(is_live))


def _open(tx: Tx, services: Services, taken: Sequence[_Taken], node: str) -> _Opened:
    if not taken:
        return _Opened([], {}, {})
    cache = services.cache
    found = events.entries_in(tx, [(row.reference, [each.seq for each in burst]) for row, burst in taken])
    authors: dict[str, set[str]] = {}
    for (row, _), entries in zip(taken, found, strict=True):
        authors.setdefault(row.tenant, set()).update(entry.message.user for entry in entries.values())
    users = {tenant: edits.find_users(tx, tenant, names) for tenant, names in authors.items()}
    new, failures, read, saved = [], {}, {}, dict[Hashable, Cache]()
    for (row, burst), entries in zip(taken, found, strict=True):
        own, turn = [entries[each.seq] for each in burst], uuid.uuid4().hex[:24]
        choice, follows_loop = _choice_for(tx, row, burst, own)
        setup, failures[turn] = _setup(tx, services, row, choice)
        key = ("saved", setup.policy.id, *choice.blobs.values())
        if key not in saved and not cache.get(key):
            policies.save(tx, setup.policy, choice)
            saved[key] = cache
        services.remember(setup.policy)
        retry_after = burst[0].anchor if burst[0].is_retry else None
        draft = Draft(turn, "live", row.reference, row.log_state(), row.state_version, own, row.head, retry_after)
        draft = draft._replace(follows_loop=follows_loop, choice=choice, model=setup.model)
        plan = plan_for(tx, services, setup.policy, draft, users[row.tenant])
        new.append(turns.NewTurn(plan, own[-1].message.at, burst[0].received_at, setup.reply))
        read[turn] = turn_from(tx, services, cache, plan, entries)
    made = turns.add(tx, new, node, services.settings.worker.lease_seconds)
    for failed in (each for each in made if failures[each.id]):
        turns.end(tx, failed, TurnState.DEAD, failures[failed.id])
    rows = [each for each in made if not failures[each.id]]
    return _Opened(rows, {each.pk: whole for each in rows if (whole := read[each.id])}, saved)


def _choice_for(tx: Tx, row: ConversationRow, burst: Sequence[Waiting], own: Sequence[Entry]) -> tuple[Choice, bool]:
    """And whether it is still that of the tool loop which the turn carries on."""
    choice, given = Choice.parse(burst[-1].choice), [entry.message.choice or {} for entry in own]
    if own[-1].message.role == "user" or burst[0].is_retry or not (loop := loop_of(tx, row.reference, own)):
        metadata = next((each["metadata"] for each in reversed(given) if "metadata" in each), choice.metadata)
        return choice if metadata == choice.metadata else choice.model_copy(update={"metadata": metadata}), False
    choice = in_a_loop(loop.choice, choice, given)
    return choice, choice.key == loop.choice.key
