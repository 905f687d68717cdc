"""One OpenTelemetry trace for each turn, made from recorded times once the work is committed.

The ids of the trace and its root follow from the turn's id, so processes join one trace with nothing passed between
them. Spans hold no text and no names of conversations or users. With no SDK set up, all this costs one lookup.
"""

import copy
import sys
import time
from collections.abc import Mapping
from typing import Any

from prebrief.pipeline.store.turns import TurnRow
from prebrief.pipeline.telemetry.metrics import Timeline
from prebrief.schemas.base import Json
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.context import Context
from prebrief.schemas.settings.llm import LlmSettings

_ROOT = "turn"


def trace_join(turn: TurnRow, timeline: Timeline, outcome: Context | Exception, *, is_last: bool) -> None:
    """`is_last` says that no worker of ours has more to do for the turn."""
    if (trace := _trace_of(turn)) is None:
        return
    context, error = (outcome, None) if isinstance(outcome, Context) else (None, type(outcome).__name__)
    trace.child("backlog", turn.received_at, turn.claimed_at, {})
    for stage, (began, ended) in timeline.items():
        if stage == "join":
            trace.child(stage, began, ended, _about(context), error)
        else:
            trace.child(f"gather {stage}", began, ended, {"prebrief.branch": stage})
    if is_last:
        trace.root(_about(context), error)


def trace_call(
    turn: TurnRow, context: Context, llm: LlmSettings, began: float, outcome: Completion | ModelError, *, is_last: bool
) -> None:
    if (trace := _trace_of(turn)) is None:
        return
    error = None
    attributes: Json = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai" if llm.api == "responses" else llm.api,
        "gen_ai.request.model": llm.model,
        "gen_ai.request.max_tokens": llm.max_tokens,
        "prebrief.attempt": turn.calls,
    }
    if isinstance(outcome, ModelError):
        error = str(outcome.status or outcome.kind)
    else:
        attributes |= {
            "gen_ai.response.model": outcome.model or None,
            "gen_ai.response.finish_reasons": outcome.finish_reason and [outcome.finish_reason],
            "gen_ai.usage.input_tokens": outcome.usage.input_tokens,
            "gen_ai.usage.output_tokens": outcome.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": outcome.usage.cache_read_tokens,
            # Its older name, which dashboards may still read.
            "gen_ai.usage.cache_creation.input_tokens": outcome.usage.cache_write_tokens,
            "gen_ai.usage.cache_write.input_tokens": outcome.usage.cache_write_tokens,
        }
    trace.child(f"chat {llm.model}", began, time.time(), attributes, error, kind="CLIENT")
    if is_last:
        trace.root(_about(context), error)


def _about(context: Context | None) -> Json:
    if context is None:
        return {}
    return {
        "prebrief.tokens": context.tokens,
        "prebrief.budget": context.budget,
        "prebrief.events": len(context.event_ids),
        "prebrief.truncated": context.was_truncated,
        "prebrief.degraded": context.degraded or None,
    }


def _trace_of(turn: TurnRow) -> "_Trace | None":
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    tracer: Any = trace.get_tracer("prebrief")
    if not hasattr(tracer, "id_generator"):
        return None
    found = _Trace(trace, tracer, turn)
    return found if found.is_sampled() else None


class _Trace:
    """It is also the id generator of its root span."""

    def __init__(self, api: Any, tracer: Any, turn: TurnRow) -> None:
        self._api, self._tracer, self._turn = api, tracer, turn
        self._outside = api.set_span_in_context(api.INVALID_SPAN)

    def generate_trace_id(self) -> int:
        return int(self._turn.id, 16)

    def generate_span_id(self) -> int:
        return int(self._turn.id[:16], 16)

    def is_trace_id_random(self) -> bool:
        return False

    def is_sampled(self) -> bool:
        """Asked as for the root, so that a ratio keeps or drops whole traces, alike in every process."""
        return bool(
            self._tracer.sampler.should_sample(self._outside, self.generate_trace_id(), _ROOT).decision.is_sampled()
        )

    def root(self, attributes: Json, error: str | None) -> None:
        # The API cannot choose a span's ids, and the shared tracer's generator is not ours to change.
        tracer = copy.copy(self._tracer)
        tracer.id_generator = self
        own = {"prebrief.tenant": self._turn.tenant, "prebrief.mode": self._turn.mode} | attributes
        self._emit(tracer, self._outside, _ROOT, (self._turn.received_at, time.time()), own, error, "CONSUMER")

    def child(
        self, name: str, began: float, ended: float, attributes: Json, error: str | None = None, kind: str = "INTERNAL"
    ) -> None:
        api = self._api
        flags = api.TraceFlags(api.TraceFlags.SAMPLED)
        root = api.NonRecordingSpan(api.SpanContext(self.generate_trace_id(), self.generate_span_id(), False, flags))
        self._emit(self._tracer, api.set_span_in_context(root), name, (began, ended), attributes, error, kind)

    def _emit(
        self,
        tracer: Any,
        parent: Any,
        name: str,
        times: tuple[float, float],
        attributes: Mapping[str, Any],
        error: str | None,
        kind: str,
    ) -> None:
        turn = self._turn
        own = {"prebrief.turn": turn.id, "gen_ai.conversation.id": str(turn.conversation), "error.type": error}
        given = {key: value for key, value in {**own, **attributes}.items() if value is not None}
        span = tracer.start_span(name, parent, self._api.SpanKind[kind], given, start_time=int(times[0] * 1e9))
        if error is not None:
            span.set_status(self._api.StatusCode.ERROR)
        span.end(int(max(times) * 1e9))
