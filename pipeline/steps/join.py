"""Join a batch's parts into contexts, and commit each with its receipt and its turn's next state."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.providers.registry import Bound, providers_of
from prebrief.pipeline.providers.run import cause_of, missing, parts_for, with_all_of_tier_1
from prebrief.pipeline.rules.explain.changes import tokens_by_section
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import publish
from prebrief.pipeline.steps.build import context_from, inputs_of
from prebrief.pipeline.steps.claim import try_again
from prebrief.pipeline.steps.focus import decide
from prebrief.pipeline.steps.gather import Gathered, collect, decode, held_turns
from prebrief.pipeline.store import blobs, contexts, events, jobs, pieces, policies, turns
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.turns import TurnRow
from prebrief.pipeline.telemetry import metrics, tracing
from prebrief.schemas.base import digest
from prebrief.schemas.context import Context
from prebrief.schemas.errors import BudgetError, UnavailableError
from prebrief.schemas.part import Part
from prebrief.schemas.plan import Batch
from prebrief.schemas.reports import TurnState

log = logging.getLogger(__name__)

LATE = "it missed the join's deadline"

_PUBLISH_WITHIN_SECONDS = 2.0


class _Built(NamedTuple):
    turn: Turn
    parts: Sequence[Part]
    context: Context
    packed: contexts.Packed
    stretches: blobs.Blobs


def join(services: Services, batch: Batch) -> None:
    encoded = services.bus.take_parts(batch.id)
    if encoded is not None:
        finish(services, batch, {branch: decode(part) for branch, part in encoded.items()}, time.time())


def join_inline(services: Services, batch: Batch) -> None:
    """The fan-out and the join in one call, with no queue between."""
    decide(services, batch)
    with services.leases.keeping(turns.renew, batch.claims):
        gathered = collect(held_turns(services, batch))
    finish(services, batch._replace(branches=["inline"]), {"inline": gathered}, time.time())


def finish(services: Services, batch: Batch, gathered: Mapping[str, Gathered], began: float) -> None:
    # An erasure from here on closes this cache, so what it overtakes is not kept.
    batches = services.batches
    with services.leases.keeping(turns.renew, batch.claims):
        held = held_turns(services, batch)
        batches.discard(batch.id)
        outcomes = {claim.pk: _build(turn, batch, gathered) for claim, turn in held}
    timeline = {branch: (own.began, own.ended) for branch, own in gathered.items()} | {"join": (began, time.time())}
    with services.database.write() as tx:
        done, rows = [], turns.lock_held(tx, [claim for claim, _ in held], TurnState.GATHERING)
        for row in rows:
            outcome = outcomes[row.pk]
            if isinstance(outcome, _Built):
                done.append((row, outcome))
            elif isinstance(outcome, BudgetError):
                # After an overflow the budget is not the one that was set, and the earlier error says why.
                turns.end(
                    tx, row, TurnState.DEAD, f"{row.error} {outcome}" if row.calls and row.error else str(outcome)
                )
            else:
                try_again(tx, services, row, cause_of(outcome))
        outgoing = _commit(tx, done, rows, timeline, services.settings.worker.answer_seconds)
    if len(done) == 1:
        ((row, built),) = done
        if row.reply_mode == "llm":
            # So that a model's call on this node need not read it back.
            batches.put((row.id, to_json(timeline)), built.context, 1)
    # First, so that a model's call need not wait for the stream.
    services.wake()
    publish.publish(services, outgoing)
    for _, built in done:
        _log(built.context)
    for row in rows:
        if isinstance(outcome := outcomes[row.pk], _Built):
            tracing.trace_join(row, timeline, outcome.context, is_last=row.reply_mode != "llm")
        else:
            is_dead = isinstance(outcome, BudgetError) or row.attempts >= services.settings.worker.attempts
            tracing.trace_join(row, timeline, outcome, is_last=is_dead)


def _build(turn: Turn, batch: Batch, gathered: Mapping[str, Gathered]) -> _Built | Exception:
    """An error is returned, so that one bad turn does not fail its batch."""
    try:
        parts = [part for own in gathered.values() for part in own.parts[turn.plan.turn]]
        if late := {branch for branch in batch.branches if branch not in gathered}:
            lacking = [bound for bound in providers_of(turn.policy) if bound.branch in late and bound.serves(turn)]
            # In a tool loop nothing waits on the outside, and a gap would change the opening.
            here = [bound for bound in lacking if turn.reused is not None or _is_quick_and_needed(bound)]
            parts += [
                *parts_for([turn], here)[0],
                *(missing(bound.name, LATE) for bound in lacking if bound not in here),
            ]
        parts = with_all_of_tier_1(turn, parts)
        context = context_from(turn, parts)
        stretches = policies.stretches_of(turn.policy.persona, turn.policy.tools)
        packed = contexts.pack(context, turn.plan.conversation.pk, inputs_of(parts), stretches)
        return _Built(turn, parts, context, packed, stretches)
    except UnavailableError:
        raise
    except Exception as error:
        log.warning("turn %s was not built: %s", turn.plan.turn, type(error).__name__)
        return error


def _is_quick_and_needed(bound: Bound) -> bool:
    is_needed = bound.traits.need == "always" or bound.provider.tier == 1
    return is_needed and isinstance(bound.provider, BuiltIn) and not bound.has_timeout


def _commit(
    tx: Tx,
    done: Sequence[tuple[TurnRow, _Built]],
    heads: Mapping[TurnRow, int],
    timeline: metrics.Timeline,
    answer_seconds: float,
) -> list[publish.Outgoing]:
    followed = [row for row, _ in done if row.mode == "live" and row.last_seq < heads[row]]
    replies = events.replies_to(tx, {(row.conversation, row.last_seq) for row in followed})
    marks, closed, outgoing, times = [], [], [], to_json(timeline)
    for row, built in done:
        reply = replies.get((row.conversation, row.last_seq))
        waits_for = row.reply_mode if reply is None else "none"
        state = TurnState.CLOSED if waits_for == "none" else TurnState.WAITING
        due_in = {"none": None, "llm": 0.0, "external": _PUBLISH_WITHIN_SECONDS}[waits_for]
        reply_seq, context = reply.message.seq if reply else None, built.context
        ends_in = answer_seconds if waits_for == "external" else None
        marks.append(turns.Built(row.pk, state, due_in, context.tokens, reply_seq, times, _stats(context), ends_in))
        if waits_for == "none":
            closed.append(row)
        outgoing.append(publish.Outgoing(row.claim, built.context, waits_for == "external"))
    # An earlier release may have claimed them, and kept no stretches.
    for built in {built.turn.plan.policy: built for _, built in done}.values():
        policies.keep_stretches(tx, built.stretches, built.turn.plan.choice)
    with tx.together():
        contexts.save(tx, [(row.pk, built.packed) for row, built in done])
        turns.mark_built(tx, marks)
        turns.release(tx, closed)
        metrics.count_contexts(tx, [(row, built.context) for row, built in done], timeline)
    # A request that is replaced may have quoted what the new one does not, and an erasure would not find it.
    pieces.sweep(tx, {row.conversation for row, _ in done if row.timeline})
    _add_jobs(tx, [built for _, built in done])
    return outgoing


def _stats(context: Context) -> str:
    """What metrics and charts need, so that they read no receipts."""
    sections = tokens_by_section(context)
    return to_json({"sections": sections, "truncated": context.was_truncated, "degraded": context.degraded})


def _add_jobs(tx: Tx, done: Sequence[_Built]) -> None:
    wanted: list[jobs.NewJob] = []
    failures: dict[str, tuple[jobs.NewJob, str]] = {}
    for built in done:
        plan = built.turn.plan
        tenant, pk = plan.conversation.tenant, plan.conversation.pk
        for part in built.parts:
            if part.error not in (None, LATE) and part.name not in (built.turn.reused or ()):
                key = digest("provider", tenant, part.name)
                job = jobs.NewJob(tenant, pk, "provider", {"turn": plan.turn, "provider": part.name}, key)
                failures[key] = job, f'provider "{part.name}": {part.error}'
            for asked in (part.data or {}).get("jobs", ()) if plan.mode == "live" and not part.is_recorded else ():
                key = digest(pk, plan.policy, to_json(asked))
                wanted.append(
                    jobs.NewJob(tenant, pk, asked["kind"], asked | {"turn": plan.turn}, key, f"{part.name}:{pk}")
                )
    jobs.add(tx, wanted)
    for key in sorted(failures):
        jobs.add_dead(tx, *failures[key])


def _log(context: Context) -> None:
    if log.isEnabledFor(logging.INFO):
        fields = {
            "turn": context.turn,
            "messages": context.messages_included,
            "tokens": context.tokens,
            "budget": context.budget,
            "facts": context.facts_included,
            "recalled": context.messages_recalled,
            "verbosity": context.verbosity,
            "degraded": ",".join(context.degraded) or "no",
        }
        log.info("context %s", " ".join(f"{name}={value}" for name, value in fields.items()), extra={"fields": fields})
