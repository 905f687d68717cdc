"""Lease the turns that are ready to be built: new live ones, queued ones, and those whose leases ran out."""

import random
import uuid
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Arrival, append, prepare
from prebrief.pipeline.steps.plan import Draft, plan_for
from prebrief.pipeline.store import conversations, edits, events, inbox, policies, turns
from prebrief.pipeline.store.database import Row, Tx
from prebrief.pipeline.store.inbox import Waiting
from prebrief.schemas.base import digest
from prebrief.schemas.event import Event
from prebrief.schemas.plan import Claim, Plan, Scope

_MOST_IN_A_TURN = 100
_LEAST_TOKENS_AN_EVENT = 40
_LOST = "its workers stopped or hung each time that it was tried"


class Claimed(NamedTuple):
    """Turns that can share a batch."""

    policy: str
    claims: list[Claim]
    has_deadline: bool


def claim_live(services: Services, scope: Scope, node: str, limit: int) -> list[Claimed]:
    settings = services.settings
    with services.database.write() as tx:
        rows = inbox.lock_ready(tx, scope, limit)
        if not rows:
            return []
        waiting = inbox.first_of(tx, [row.pk for row in rows], _MOST_IN_A_TURN + 1)
        taken: list[tuple[Row, list[Waiting]]] = []
        settled: dict[int, dict[str, object]] = {}
        for row in rows:
            burst, look_at = _next_burst(tx, services, row, waiting[row.pk])
            settled[row.pk] = {"pk": row.pk, "open_turn": None, "ready_at": look_at}
            if burst:
                taken.append((row, burst))
        new = _new_turns(tx, services, taken) if taken else []
        turns.add(tx, new, node, settings.worker.lease_seconds)
        claims = turns.claims_by_id(tx, [turn.plan.turn for turn in new])
        for turn in new:
            settled[turn.plan.conversation.pk]["open_turn"] = claims[turn.plan.turn].pk
        inbox.remove(tx, [each for _, burst in taken for each in burst])
        inbox.settle(tx, list(settled.values()))
    return [Claimed(settings.policy.id, sorted(claims.values()), has_deadline=True)] if claims else []


def claim_queued(services: Services, scope: Scope, node: str, limit: int) -> list[Claimed]:
    with services.database.write() as tx:
        rows = turns.claim_queued(tx, scope, node, limit, services.settings.worker.lease_seconds)
    batches: dict[object, Claimed] = {}
    for row in sorted(rows, key=lambda row: int(row.pk)):
        plan = Plan.model_validate_json(row.plan)
        key = (plan.policy, plan.mode, row.is_solo and row.pk)
        batches.setdefault(key, Claimed(plan.policy, [], plan.mode == "live")).claims.append(Claim(row.pk, row.fence))
    return list(batches.values())


def sweep(services: Services, scope: Scope) -> None:
    """Queue each turn of an expired batch on its own, so that one bad turn cannot fail the rest again."""
    with services.database.write() as tx:
        for row in turns.lock_expired(tx, scope, 500):
            try_again(tx, services, row, _LOST)


def try_again(tx: Tx, services: Services, turn: Row, cause: str) -> None:
    if turn.attempts >= services.settings.worker.attempts:
        turns.end(tx, turn, "dead", cause)
    else:
        # The spread keeps a turn that kills its worker from taking the same neighbours with it each time.
        turns.requeue(tx, turn.pk, random.uniform(0, turn.attempts), cause)


def _next_burst(tx: Tx, services: Services, row: Row, waiting: Sequence[Waiting]) -> tuple[list[Waiting], float | None]:
    """The events of a conversation's next turn, if it may have one now; and when to look at it again."""
    if not waiting:
        return [], None
    settings, first = services.settings, waiting[0]
    most = max(1, min(_MOST_IN_A_TURN, settings.policy.limit // _LEAST_TOKENS_AN_EVENT))
    burst = list(takewhile(lambda each: each.burst == first.burst, waiting))
    calls = LogState.parse(row.tail).newest_calls if row.held_until is not None else {}
    if calls and first.anchor > next(iter(calls.values()))[0]:
        if row.held_until > row.now:
            return [], row.held_until
        _close_calls(tx, services, row, list(calls))
        return [], row.now
    quiet_at = min(max(each.quiet_until for each in burst), first.received_at + settings.bursts.longest_seconds)
    if quiet_at > row.now and len(burst) == len(waiting) < most:
        return [], quiet_at
    if first.anchor == first.seq:
        burst = burst[:most]
    return burst, row.now if len(waiting) > len(burst) else None


def _close_calls(tx: Tx, services: Services, row: Row, calls: Sequence[str]) -> None:
    """The placeholders make no turn: a model that called again would hold the waiting messages for ever."""
    results = [
        Event(
            conversation=row.name, role="tool", text=NO_RESULT, tool_call_id=call, id=digest("timeout", row.head, call)
        )
        for call in calls
    ]
    append(tx, services, row.tenant, [prepare(services, event) for event in results], Arrival(is_live=False))
    conversations.end_hold(tx, row.pk)


def _new_turns(tx: Tx, services: Services, taken: Sequence[tuple[Row, list[Waiting]]]) -> list[turns.NewTurn]:
    settings = services.settings
    policies.save(tx, settings.policy)
    entries = events.entries_in(tx, [(each.conversation, each.seq) for _, burst in taken for each in burst])
    authors: dict[str, set[str]] = {}
    for row, burst in taken:
        authors.setdefault(row.tenant, set()).update(entries[row.pk, each.seq].message.user for each in burst)
    users = {tenant: edits.find_users(tx, tenant, names) for tenant, names in authors.items()}
    new = []
    for row, burst in taken:
        own = [entries[row.pk, each.seq] for each in burst]
        retry_after = burst[0].anchor if burst[0].is_retry else None
        conversation, log_state = conversations.reference(row), LogState.parse(row.tail)
        draft = Draft(
            uuid.uuid4().hex[:24], "live", conversation, log_state, row.state_version, own, row.head, retry_after
        )
        plan = plan_for(tx, services, settings.policy, draft, users[row.tenant])
        new.append(turns.NewTurn(plan, own[-1].message.at, burst[0].received_at, settings.reply))
    return new
