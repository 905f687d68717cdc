"""Call the model for a turn, and record its reply. A call can repeat; the recorded reply cannot."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial

import orjson
from pydantic import ValidationError

from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.adapters.llm.failures import retry_delay
from prebrief.pipeline.adapters.llm.transport import LONGEST_STREAM_SECONDS
from prebrief.pipeline.rules import resent
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Arrival, Prepared, append, prepare
from prebrief.pipeline.steps.close import reply_id
from prebrief.pipeline.steps.own_tools import with_results
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.relay import Relay
from prebrief.pipeline.store import blobs, contexts, marks, outages, policies, turns
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.turns import TurnRow
from prebrief.pipeline.telemetry import metrics, tracing
from prebrief.schemas.base import explain
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.context import Context
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.event import Event
from prebrief.schemas.options import answer_limit
from prebrief.schemas.plan import Claim, Fallback, Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.reports import TurnState

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_LONGEST_DETAIL = 300
_SMALLER, _UNDER_THE_LIMIT = 0.7, 0.9
_MORE_ROOM, _LEAST_ROOM = 4, 1024


def respond(services: Services, claim: Claim) -> None:
    with services.database.read() as tx:
        rows = turns.held(tx, [claim], TurnState.RESPONDING)
        if not rows or not (context := _context_of(tx, services, rows[0])):
            return
        context = blobs.with_attachments(tx, context)
    if (model := rows[0].plan().model) is not None and model not in services.settings.models:
        with services.database.write() as tx:
            for turn in turns.lock_held(tx, [claim], TurnState.RESPONDING):
                turns.end(tx, turn, TurnState.DEAD, f"The worker that calls models has no [models.{model}].")
    else:
        _Response(services, rows[0], context).run()
    services.wake()


def _context_of(tx: Tx, services: Services, turn: TurnRow) -> Context | None:
    """Each build has a timeline of its own."""
    built_here: Context | None = services.batches.get((turn.id, turn.timeline))
    return built_here or next((stored.context() for stored in contexts.by_pk(tx, [turn.pk])), None)


class _Response:
    def __init__(self, services: Services, turn: TurnRow, context: Context) -> None:
        self._services, self._turn, self._context, self._plan = services, turn, context, turn.plan()
        self._llms = services.models.with_fallbacks(self._plan.model)
        wanted = self._plan.fallback.model if self._plan.fallback else None
        self._llm = next((llm for llm in self._llms if llm.name == wanted), self._llms[0])
        self._attempts = sum(llm.settings.attempts for llm in self._llms)
        self._began, self._service = time.time(), f"model {self._llms[0].name or self._llms[0].settings.model}"
        self._waits = False
        self._after_commit: Callable[[], None] | None = None
        self._relay = Relay(services, turn, self._plan, self._llm)

    def run(self) -> None:
        services, turn, settings = self._services, self._turn, self._llm.settings
        try:
            if turn.calls > self._attempts:
                raise ModelError(f"No reply after {self._attempts} calls: {turn.error or 'their workers stopped'}")
            # A turn's first try passes over a model that has just failed others. Every later one is a real call.
            if turn.calls == 1 and self._llm.is_down and not (other := self._other()).is_down:
                self._write(lambda tx: self._rebuild_for(tx, other, 0, f"{settings.model} is down."))
                return
            with (
                services.leases.keeping(
                    turns.renew, [turn.claim], longest=2 * settings.timeout + LONGEST_STREAM_SECONDS
                ),
                services.leases.watching(turn.claim) as lost,
            ):
                completion, is_recorded = self._answer(lost)
            tracing.trace_call(turn, self._context, settings, self._began, completion, is_last=is_recorded)
        except CancelledError:
            log.info("the model call of turn %s was stopped", turn.id)
        except ModelError as error:
            log.warning("the model call of turn %s failed: %s", turn.id, error)
            self._write(partial(self._after_failure, error))
            is_last = self._is_final(error) and not self._waits
            tracing.trace_call(turn, self._context, settings, self._began, error, is_last=is_last)

    def _answer(self, lost: Future[None]) -> tuple[Completion, bool]:
        relay, params = self._relay, self._context.params
        limit = self._plan.max_tokens or answer_limit(params)
        complete = partial(
            self._llm.complete, self._context.request, max_tokens=limit, params=params, stop=lost, listener=relay
        )
        relay.start()
        completion = complete()
        if completion.ending == "cut_off" and relay.caller and not completion.text.strip():
            self._write(partial(self._close_unanswered, completion))
            return completion, False
        if completion.ending == "cut_off" and not relay.caller and self._needs_more_room(completion):
            self._write(partial(self._ask_with_more_room, completion))
            return completion, False
        if not (new := self._events(completion)):
            self._write(partial(self._count, completion))
            relay.start(goes_on=True)
            completion = complete(may_use_tools=False)
            if not (new := self._events(completion)):
                raise ModelError("The model went on searching when it had no searches left.", "retry")
        prepared = [prepare(self._services, event) for event in new]
        _through_an_outage(self._services, lambda: self._write(partial(self._record, completion, prepared)))
        return completion, True

    def _close_unanswered(self, completion: Completion | None, tx: Tx) -> None:
        """A gateway's caller gets the answer as the model gave it, though it is none that the log should keep."""
        turns.end(tx, self._turn, TurnState.CLOSED)
        self._after_commit = partial(self._relay.end, completion)

    def _needs_more_room(self, completion: Completion) -> bool:
        """Words that reach the operator's own limit are the reply, marked as cut off. The limit is raised only once."""
        is_reply = completion.text.strip() and self._llm.settings.max_tokens
        return not is_reply and self._plan.max_tokens is None and not answer_limit(self._context.params)

    def _events(self, completion: Completion) -> list[Event]:
        fields = completion.model_dump(include={"text", "tool_calls", "extra", "ending"})
        if completion.ending == "refused":
            worded = self._llm if "refusal_text" in self._llm.settings.model_fields_set else self._llms[0]
            fields["text"] = completion.text.strip() or worded.settings.refusal_text
        elif completion.ending and not completion.text.strip():
            raise ModelError(
                f"The model's answer was cut off before it was of use. Raise max_tokens in {self._llm.table}."
            )
        context = self._context
        own = {"conversation": context.conversation, "id": reply_id(context.turn), "reply_to": context.event_ids[-1]}
        try:
            reply = Event.model_validate({"role": "assistant"} | own | fields)
        except ValidationError as error:
            raise ModelError(f"The model's reply cannot be stored: {explain(error)}", "retry") from None
        return with_results(self._services, self._plan, reply)

    def _write(self, work: Callable[[Tx], None]) -> None:
        """Unless the turn has gone to another worker, or was closed meanwhile."""
        with self._services.database.write() as tx:
            if turns.lock_held(tx, [self._turn.claim], TurnState.RESPONDING):
                work(tx)
        told, self._after_commit = self._after_commit, None
        if told is not None:
            told()

    def _record(self, completion: Completion, prepared: list[Prepared], tx: Tx) -> None:
        entry = append(tx, self._services, self._turn.tenant, prepared, Arrival()).entries[0]
        if entry and (caller := self._relay.caller):
            hashed = resent.mark_of(caller.scope, resent.print_of(entry.message))
            marks.add(tx, [marks.Mark(self._turn.conversation, entry.message.seq, hashed)])
        reply, searches = prepared[0].event, {each.event.tool_call_id for each in prepared[1:]}
        calls = [call.model_dump() for call in reply.tool_calls or () if call.id not in searches]
        told = completion.model_copy(update={"text": reply.text or "", "tool_calls": calls or None})
        self._after_commit = partial(self._relay.end, told, is_last=bool(calls) or not searches)
        self._services.outages.note_success(tx, self._service, self._turn.waiting_since)
        timeline = orjson.loads(self._turn.timeline or "{}") | {"model": (self._began, time.time())}
        fallback = self._plan.fallback and self._plan.fallback.model
        answered = {"model": completion.model or self._llm.settings.model, "fallback": fallback}
        usage = completion.usage.model_dump() | answered | {"finish_reason": completion.finish_reason}
        turns.note_call(tx, self._turn.pk, to_json(usage), to_json(timeline))
        metrics.count_reply(tx, completion, time.time() - self._began, is_fallback=bool(fallback))

    def _count(self, completion: Completion, tx: Tx) -> None:
        metrics.count_unused(tx, completion.usage)

    def _ask_with_more_room(self, completion: Completion, tx: Tx) -> None:
        used = max(_LEAST_ROOM, completion.usage.output_tokens, self._llm.settings.max_tokens or 0)
        plan = self._plan.model_copy(update={"max_tokens": _MORE_ROOM * used})
        cause = f"The model's answer was cut off. Raise max_tokens in {self._llm.table}."
        turns.postpone(tx, self._turn.claim, 0, cause, plan)
        self._count(completion, tx)

    def _other(self) -> Llm:
        """The next in the ring of fallbacks, so that one that is broken hands back to the first."""
        place = self._llms.index(self._llm)
        return min(self._llms[place + 1 :] + self._llms[:place] or self._llms, key=lambda llm: llm.is_down)

    def _is_final(self, error: ModelError) -> bool:
        may_hand_on = len(self._llms) > 1 and (error.is_outage or self._plan.fallback is not None)
        return (error.kind == "fatal" and not may_hand_on) or self._turn.calls >= self._attempts

    def _may_mend(self, error: ModelError, other: Llm) -> bool:
        """With no wait, and unseen by a caller of the gateway: by a smaller request, or by a model not yet tried."""
        is_untried = error.is_outage and self._llms.index(other) > self._llms.index(self._llm)
        return not self._relay.has_spoken and not self._is_final(error) and (error.kind == "overflow" or is_untried)

    def _waits_out(self, error: ModelError, tx: Tx) -> bool:
        if error.is_outage and error.kind == "retry":
            known = self._services.outages
            known.note_failure(self._service)
            are_down = known.is_failing(self._service) and all(llm.is_down for llm in self._llms)
            is_given_up = are_down or self._is_final(error)
            self._waits = known.should_wait(tx, self._service, self._turn.waiting_since, is_given_up=is_given_up)
        return self._waits

    def _after_failure(self, error: ModelError, tx: Tx) -> None:
        turn, plan, other = self._turn, self._plan, self._other()
        cause = f"{error} {error.detail[:_LONGEST_DETAIL]}".strip()
        is_given_up = error.kind == "fatal" or self._llm.is_down or turn.calls >= self._llm.settings.attempts
        if (relay := self._relay).caller and relay.is_raw and relay.has_answered and error.kind != "overflow":
            self._close_unanswered(None, tx)
        elif relay.caller and not self._may_mend(error, other):
            # Its caller is told at once, and tries again as it sees fit. Nobody would hear a dead letter's retry.
            turns.end(tx, turn, TurnState.DROPPED, cause)
            self._after_commit = partial(relay.fail, error)
        elif relay.caller and error.kind != "overflow":
            self._rebuild_for(tx, other, 0, cause)
        elif self._waits_out(error, tx):
            outages.wait(tx, "turns", turn.claim, self._service, cause, retry_delay(0, error.retry_after))
            if other is not self._llm and not other.is_down:
                self._rebuild_for(tx, other, outages.PROBE_SECONDS * (turn.waiting_since is None), cause)
        elif self._is_final(error):
            turns.end(tx, turn, TurnState.DEAD, cause)
        elif error.kind == "overflow":
            share = min(_SMALLER, _UNDER_THE_LIMIT * (error.share or 1))
            smaller = self._services.policy(tx, plan.policy).changed(budget=max(1, int(self._context.tokens * share)))
            self._rebuild(tx, plan, smaller, 0, cause)
        elif other is not self._llm and is_given_up:
            # The first round of the ring is quick. After that all have failed, and waiting is all that is left.
            is_untried = not other.is_down and other is not self._llms[0]
            self._rebuild_for(tx, other, 0 if is_untried else retry_delay(turn.calls, None), cause)
        else:
            turns.postpone(
                tx,
                turn.claim,
                retry_delay(turn.calls, None if other is not self._llm else error.retry_after),
                cause,
                plan,
            )
        # Last, since every failing call waits for this one row.
        turns.count_model_error(tx, error.kind)

    def _rebuild_for(self, tx: Tx, llm: Llm, delay: float, cause: str) -> None:
        policy = self._services.policy(tx, self._plan.fallback.policy if self._plan.fallback else self._plan.policy)
        fallback = Fallback(llm.name, policy.id) if llm is not self._llms[0] and llm.name else None
        plan = self._plan.model_copy(update={"fallback": fallback, "max_tokens": None})
        other = policy.for_model(llm.settings) if fallback else policy
        self._rebuild(
            tx, plan, other.changed(budget=policy.limit if other.limit > policy.limit else None), delay, cause
        )

    def _rebuild(self, tx: Tx, plan: Plan, policy: Policy, delay: float, cause: str) -> None:
        policies.save(tx, policy, plan.choice)
        turns.requeue(tx, self._turn.pk, delay, cause, plan_under(tx, self._services, plan, policy))


def _through_an_outage(services: Services, write: Callable[[], None]) -> None:
    """A reply is paid for, so it waits out a restart of the database, for as long as its lease could last."""
    give_up = time.monotonic() + services.settings.worker.lease_seconds
    while time.monotonic() < give_up:
        try:
            return write()
        except UnavailableError:
            time.sleep(_RETRY_SECONDS)
    return write()
