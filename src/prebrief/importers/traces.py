"""OpenTelemetry's GenAI spans, as OTLP JSON or as the console exporter prints them.

Each call of a model repeats the history that it was sent, so a conversation is pieced together from its calls in order.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from prebrief.importers.document import Document
from prebrief.importers.json_stream import objects
from prebrief.importers.shapes import a_list, an_epoch, an_object
from prebrief.importers.times import Times
from prebrief.schemas.base import Json, digest

MAX_TRACE_BYTES = 256 * 2**20
"""The calls of a file are sorted in memory."""

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_NESTED = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords", "batches")


class _Call(NamedTuple):
    began: datetime
    trace: str
    attributes: Json
    sent: list[Json]
    answer: list[Json]


def is_trace(record: Json) -> bool:
    is_span = "attributes" in record and not {"context", "traceId", "trace_id", "spanId"}.isdisjoint(record)
    return is_span or any(isinstance(record.get(key), list) for key in _NESTED[::3])


def chats(document: Document) -> Iterator[Json]:
    if document.source.size > MAX_TRACE_BYTES:
        raise document.error(f"a file of traces may have {MAX_TRACE_BYTES:,} bytes. Export a shorter period.")
    spans = (span for record in objects(document) for span in _spans(document, record))
    calls = sorted(filter(None, (_call(document, span) for span in spans)), key=lambda call: call.began)
    document.line, document.item = 0, ""
    if not calls:
        raise document.error(
            f"no span of these OpenTelemetry traces has {_INPUT}. Turn on the capture of content, under the GenAI "
            "conventions of version 1.37 or later."
        )
    found: dict[str, Json] = {}
    by_trace: dict[str, str] = {}
    by_history: dict[str, str] = {}
    # An agent's span repeats the calls inside it.
    traces_with_calls = {call.trace for call in calls if not _is_an_agents(call)}
    for call in calls:
        user = next(filter(None, map(call.attributes.get, ("user.id", "enduser.id"))), None)
        name = call.attributes.get("gen_ai.conversation.id") or call.attributes.get("session.id")
        name = name or by_trace.get(call.trace) or by_history.get(_key(user, call.sent[:-1])) or f"otel:{call.trace}"
        chat = found.setdefault(str(name), {"conversation": name, "user": user, "messages": [], "is_in_order": True})
        if _is_an_agents(call) and call.trace in traces_with_calls:
            document.skip("span that repeats others")
        elif _extend(document, chat["messages"], call, is_first=by_trace.get(call.trace) != name):
            by_trace[call.trace] = by_history[_key(user, chat["messages"])] = name
    yield from found.values()


def _is_an_agents(call: _Call) -> bool:
    return str(call.attributes.get("gen_ai.operation.name")).startswith("invoke_")


def _extend(document: Document, history: list[Json], call: _Call, *, is_first: bool) -> bool:
    """False for a call that is no part of the conversation, such as one for a title, or a sub-agent's."""
    old, new = [_print(each) for each in history], [_print(each) for each in call.sent]
    # What was sent is some stretch of the history, and then what is new. It may leave a last answer behind.
    starts = [at for at in range(len(old)) if new and old[at] == new[0]]
    lengths = {
        at: next(
            (n for n, pair in enumerate(zip(old[at:], new, strict=False)) if pair[0] != pair[1]),
            min(len(old) - at, len(new)),
        )
        for at in starts
    }
    start = max(starts, key=lambda at: (lengths[at], at), default=len(old))
    if len(new) == 1 and start + 2 < len(old):
        # An application that sends only the new message may send the same words again.
        start = len(old)
    if start == len(old) and not is_first:
        document.skip("call beside the conversation")
        return False
    shared = lengths.get(start, 0)
    for _ in history[start + shared :]:
        document.skip("on another branch")
    history[start + shared :] = [each | {"at": call.began.isoformat()} for each in (*call.sent[shared:], *call.answer)]
    return True


def _print(message: Json) -> str:
    """Reasoning is in an answer, and need not be in the history that is sent next."""
    parts = [each for each in message["content"] if not (isinstance(each, dict) and each.get("type") == "reasoning")]
    said = [each.get("id") or each.get("content") or each if isinstance(each, dict) else each for each in parts]
    return json.dumps([message["role"], said], sort_keys=True)


def _key(user: object, messages: list[Json]) -> str:
    return digest(user, *map(_print, messages))


def _spans(document: Document, record: Json) -> Iterator[Json]:
    if key := next((key for key in _NESTED if key in record), None):
        for inner in a_list(document, record[key], key):
            yield from _spans(document, an_object(document, inner, key))
    else:
        yield record


def _call(document: Document, span: Json) -> _Call | None:
    attributes: Json = {}
    for holder in (span, *a_list(document, span.get("events"), "events")):
        attributes |= _attributes(document, an_object(document, holder, "events").get("attributes"))
    if _INPUT not in attributes:
        document.skip("span with no messages")
        return None
    nanoseconds = span.get("startTimeUnixNano") or span.get("timeUnixNano")
    if nanoseconds:
        began = an_epoch(document, f"{nanoseconds}e-9", "startTimeUnixNano")
    else:
        began = Times(document, lambda: ()).read(span.get("start_time") or span.get("timestamp"), "start_time")
    if began is None:
        raise document.error('field "startTimeUnixNano" is required. Export the file again.')
    trace = (
        span.get("traceId")
        or span.get("trace_id")
        or an_object(document, span.get("context"), "context").get("trace_id")
    )
    sent, answers = (_messages(document, attributes.get(name), name) for name in (_INPUT, _OUTPUT))
    return _Call(began.astimezone(), str(trace), attributes, sent, answers[:1])


def _messages(document: Document, given: Any, name: str) -> list[Json]:
    try:
        listed = a_list(document, json.loads(given) if isinstance(given, str) else given, name)
    except ValueError:
        raise document.error(
            f"{name} is not valid JSON, so it may have been cut. Raise the limit on attributes."
        ) from None
    messages = [an_object(document, each, name) for each in listed]
    if any(not each.get("role") for each in messages):
        raise document.error(f'field "role" is required in {name}. Export the file again.')
    for _ in (each for each in messages if each["role"] in ("system", "developer")):
        document.skip("system message")
    return [
        {"role": each["role"], "content": a_list(document, each.get("parts"), "parts") or [each.get("content")]}
        for each in messages
        if each["role"] not in ("system", "developer")
    ]


def _attributes(document: Document, given: Any) -> Json:
    if not isinstance(given, list):
        return an_object(document, given, "attributes")
    pairs = [an_object(document, each, "attributes") for each in given]
    return {str(each.get("key")): _value(document, each.get("value")) for each in pairs}


def _value(document: Document, given: Any) -> Any:
    kind, value = next(iter(an_object(document, given, "value").items()), ("", None))
    if kind not in ("arrayValue", "kvlistValue"):
        return int(str(value)) if kind == "intValue" and str(value).lstrip("-").isdecimal() else value
    values = a_list(document, an_object(document, value, kind).get("values"), "values")
    return _attributes(document, values) if kind == "kvlistValue" else [_value(document, each) for each in values]
