"""Lease the turns that are ready to be built: new live ones, queued ones, and those whose leases ran out."""

import random
import uuid
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Arrival, append, prepare
from prebrief.pipeline.steps.plan import Draft, plan_for
from prebrief.pipeline.store import conversations, edits, events, inbox, policies, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.inbox import Waiting
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import digest
from prebrief.schemas.event import Event
from prebrief.schemas.plan import Claim, Scope
from prebrief.schemas.reports import TurnState

_MOST_IN_A_TURN = 100
_LEAST_TOKENS_AN_EVENT = 40
_LOST = "its workers stopped or hung each time that it was tried"


class Claimed(NamedTuple):
    """Turns that can share a batch."""

    policy: str
    claims: list[Claim]
    has_deadline: bool


class _Taken(NamedTuple):
    row: ConversationRow
    burst: list[Waiting]


def claim_live(services: Services, scope: Scope, node: str, limit: int) -> list[Claimed]:
    settings = services.settings
    with services.database.write() as tx:
        rows = inbox.lock_ready(tx, scope, limit)
        if not rows:
            return []
        waiting = inbox.first_of(tx, [row.pk for row in rows], _MOST_IN_A_TURN + 1)
        now, taken, settled = tx.now(), list[_Taken](), []
        for row in rows:
            burst, look_at = _next_burst(tx, services, row, waiting[row.pk], now)
            settled.append(row._replace(ready_at=look_at))
            if burst:
                taken.append(_Taken(row, burst))
        new = _new_turns(tx, services, taken) if taken else []
        turns.add(tx, new, node, settings.worker.lease_seconds)
        made = turns.by_id(tx, [turn.plan.turn for turn in new]).values()
        opened = {turn.conversation: turn.pk for turn in made}
        inbox.remove(tx, [each for _, burst in taken for each in burst])
        conversations.save(tx, [row._replace(open_turn=opened.get(row.pk)) for row in settled], "open_turn", "ready_at")
    return _batches(made)


def claim_queued(services: Services, scope: Scope, node: str, limit: int) -> list[Claimed]:
    with services.database.write() as tx:
        rows = turns.claim_queued(tx, scope, node, limit, services.settings.worker.lease_seconds)
    return _batches(rows)


def _batches(rows: Iterable[TurnRow]) -> list[Claimed]:
    batches: dict[object, Claimed] = {}
    for row in sorted(rows):
        policy = row.plan().policy
        key = (policy, row.mode, row.is_solo and row.pk)
        batches.setdefault(key, Claimed(policy, [], row.mode == "live")).claims.append(row.claim)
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
    most = max(1, min(_MOST_IN_A_TURN, settings.policy.limit // _LEAST_TOKENS_AN_EVENT))
    burst = list(takewhile(lambda each: each.burst == first.burst, waiting))
    calls = row.log_state().newest_calls if row.held_until is not None else {}
    if calls and first.anchor > next(iter(calls.values()))[0]:
        if row.held_until and row.held_until > now:
            return [], row.held_until
        _close_calls(tx, services, row, list(calls))
        return [], now
    quiet_at = min(max(each.quiet_until for each in burst), first.received_at + settings.bursts.longest_seconds)
    if quiet_at > now and len(burst) == len(waiting) < most:
        return [], quiet_at
    if first.anchor == first.seq:
        burst = burst[:most]
    return burst, now if len(waiting) > len(burst) else None


def _close_calls(tx: Tx, services: Services, row: ConversationRow, calls: Sequence[str]) -> None:
    """The placeholders make no turn: a model that called again would hold the waiting messages for ever."""
    results = [
        Event(
            conversation=row.name, role="tool", text=NO_RESULT, tool_call_id=call, id=digest("timeout", row.head, call)
        )
        for call in calls
    ]
    append(tx, services, row.tenant, [prepare(services, event) for event in results], Arrival(is_live=False))
    conversations.save(tx, [row._replace(held_until=None)], "held_until")


def _new_turns(tx: Tx, services: Services, taken: Sequence[_Taken]) -> list[turns.NewTurn]:
    settings = services.settings
    policies.save(tx, settings.policy)
    found = events.entries_in(tx, [(row.reference, [each.seq for each in burst]) for row, burst in taken])
    authors: dict[str, set[str]] = {}
    for (row, _), entries in zip(taken, found, strict=True):
        authors.setdefault(row.tenant, set()).update(entry.message.user for entry in entries.values())
    users = {tenant: edits.find_users(tx, tenant, names) for tenant, names in authors.items()}
    new = []
    for (row, burst), entries in zip(taken, found, strict=True):
        own = [entries[each.seq] for each in burst]
        retry_after = burst[0].anchor if burst[0].is_retry else None
        conversation, log_state = row.reference, row.log_state()
        draft = Draft(
            uuid.uuid4().hex[:24],
            "live",
            conversation,
            log_state,
            row.state_version,
            own,
            row.head,
            retry_after,
            follows_loop=retry_after is None,
        )
        plan = plan_for(tx, services, settings.policy, draft, users[row.tenant])
        new.append(turns.NewTurn(plan, own[-1].message.at, burst[0].received_at, settings.reply))
    return new
