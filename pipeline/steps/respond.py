"""Call the model for a turn, and record its reply. A call can repeat; the recorded reply cannot."""

import logging
import time
from collections.abc import Callable

import orjson
from pydantic import ValidationError

from prebrief.pipeline.adapters.llm.failures import retry_delay
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Arrival, append, prepare
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.recall_tool import with_results
from prebrief.pipeline.store import contexts, conversations, policies, turns
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.turns import TurnRow
from prebrief.pipeline.telemetry import metrics, tracing
from prebrief.schemas.base import explain
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.context import Context
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.event import Event
from prebrief.schemas.plan import Claim
from prebrief.schemas.reports import TurnState

log = logging.getLogger(__name__)

_SMALLER = 0.7
_RETRY_SECONDS = 0.5
_LONGEST_DETAIL = 300


def reply_id(turn: str) -> str:
    return f"reply-{turn}"


def respond(services: Services, claim: Claim) -> None:
    with services.database.read() as tx:
        rows = turns.held(tx, [claim], TurnState.RESPONDING)
        stored = contexts.by_pk(tx, [claim.pk]) if rows else ()
    if not stored:
        return
    turn, context, settings = rows[0], stored[0].context(), services.settings.llm
    began = time.time()
    try:
        if turn.calls > settings.attempts:
            raise ModelError(f"No reply after {settings.attempts} calls: {turn.error or 'their workers stopped'}")
        with services.leases.keeping(turns.renew, [claim], longest=settings.timeout + 60):
            completion = services.llm.complete(context.request)
            _through_an_outage(services, lambda: _record(services, claim, turn, context, completion, began))
        tracing.trace_call(turn, context, settings, began, completion, is_last=True)
    except ModelError as error:
        log.warning("the model call of turn %s failed: %s", turn.id, error)
        with services.database.write() as tx:
            if _still_ours(tx, claim, turn):
                _after_failure(tx, services, claim, turn, context, error)
        tracing.trace_call(turn, context, settings, began, error, is_last=_is_final(services, turn, error))
    services.wake()


def _through_an_outage(services: Services, write: Callable[[], None]) -> None:
    """A reply is paid for, so it waits out a restart of the database, for as long as its lease could last."""
    give_up = time.monotonic() + services.settings.worker.lease_seconds
    while time.monotonic() < give_up:
        try:
            return write()
        except UnavailableError:
            time.sleep(_RETRY_SECONDS)
    return write()


def _still_ours(tx: Tx, claim: Claim, turn: TurnRow) -> bool:
    conversations.lock(tx, [turn.conversation])
    return bool(turns.held(tx, [claim], TurnState.RESPONDING, lock=True))


def _record(
    services: Services, claim: Claim, turn: TurnRow, context: Context, completion: Completion, began: float
) -> None:
    fields = completion.model_dump(include={"text", "tool_calls", "extra"})
    own = {"conversation": context.conversation, "id": reply_id(turn.id), "reply_to": context.event_ids[-1]}
    try:
        reply = Event.model_validate({"role": "assistant"} | own | fields)
    except ValidationError as error:
        raise ModelError(f"The model's reply cannot be stored: {explain(error)}", "retry") from None
    new = with_results(services, turn.plan(), reply) if reply.tool_calls else [reply]
    prepared = [prepare(services, event) for event in new]
    timeline = orjson.loads(turn.timeline or "{}") | {"model": (began, time.time())}
    usage = completion.usage.model_dump() | {"model": completion.model, "finish_reason": completion.finish_reason}
    with services.database.write() as tx:
        if _still_ours(tx, claim, turn):
            append(tx, services, turn.tenant, prepared, Arrival())
            turns.note_call(tx, turn.pk, to_json(usage), to_json(timeline))
            metrics.count_reply(tx, completion.usage, timeline["model"][1] - began)


def _is_final(services: Services, turn: TurnRow, error: ModelError) -> bool:
    return error.kind == "fatal" or bool(turn.calls >= services.settings.llm.attempts)


def _after_failure(
    tx: Tx, services: Services, claim: Claim, turn: TurnRow, context: Context, error: ModelError
) -> None:
    cause = f"{error} {error.detail[:_LONGEST_DETAIL]}".strip()
    if _is_final(services, turn, error):
        turns.end(tx, turn, TurnState.DEAD, cause)
    elif error.kind == "retry":
        turns.postpone(tx, claim, retry_delay(turn.calls, error.retry_after), cause)
    else:
        plan = turn.plan()
        smaller = services.policy(tx, plan.policy).changed(budget=max(1, int(context.tokens * _SMALLER)))
        policies.save(tx, smaller)
        turns.requeue(tx, turn.pk, 0, cause, plan_under(tx, services, plan, smaller))
    # Last, since every failing call waits for this one row.
    turns.count_model_error(tx, error.kind)
