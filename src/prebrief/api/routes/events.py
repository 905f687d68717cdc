"""The ways in: live events, history, recorded traffic, and previews."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Body, Query, Request, Response
from pydantic import Field, SkipValidation
from starlette.concurrency import run_in_threadpool

from prebrief.api.routing import SMALL_BODY_BYTES, Tenant, keyed_router, needs
from prebrief.client import Client
from prebrief.client.internal import Internal
from prebrief.schemas.base import Model
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError, NotFoundError, UnavailableError
from prebrief.schemas.event import Accepted, Event, as_event
from prebrief.schemas.fact import Edit
from prebrief.schemas.policy import Strategy
from prebrief.schemas.reports import NO_TURN, UNBUILT, Imported, Reply, TurnState, TurnStatus
from prebrief.schemas.settings.providers import Point
from prebrief.web.errors import RefusedError
from prebrief.web.runtime import runtime_of

router = keyed_router("events")

Wait = Literal["context", "reply"]
Timeout = Annotated[float, Query(ge=0, le=300, description="Seconds to wait.")]
Budget = Annotated[int | None, Query(ge=1, le=100_000_000, description="Takes the place of the policy's.")]
# Validated by the pipeline, whose errors name the event's number and never echo it.
Events = Annotated[Event | list[Event], SkipValidation, Body()]
OneEvent = Annotated[Event, SkipValidation, Body()]
Records = Annotated[list[Event | Edit], SkipValidation, Body(description="A list, or JSON Lines as exported.")]

_UNFINISHED = {"context": UNBUILT, "reply": (*UNBUILT, TurnState.WAITING, TurnState.RESPONDING)}


class Posted(Model):
    """All but `events` are there only with `wait`."""

    events: list[Accepted]
    timed_out: bool = Field(False, description="The turn goes on. Post the same ids again to wait longer.")
    turn: str | None = None
    state: TurnState | None = None
    cancelled: bool = False
    error: str | None = None
    context: Context | None = None
    reply: Reply | None = None


class Ran(Model):
    turns: list[str]


@router.post("/events", status_code=202, response_model=Posted, openapi_extra=needs("ingest"))
async def post_events(
    request: Request,
    body: Events,
    wait: Annotated[Wait | None, Query(description="Wait for the last event's turn. Needs the scope read.")] = None,
    timeout: Timeout = 30,
) -> Response:
    """Commit one live event or a list, all or none. A repeat is ignored."""
    runtime, client = runtime_of(request), request.state.client
    if wait:
        request.state.caller.need("read")
    given, is_small = _batch(client, body), len(await request.body()) <= SMALL_BODY_BYTES
    events = _checked(given) if is_small else await run_in_threadpool(_checked, given)
    if wait and (not events or events[-1].role == "assistant"):
        raise InputError("To wait for a turn, the last event must be a user's message or a tool result.")
    most = runtime.settings.max_backlog
    # Replies and tool results finish turns, so a full backlog needs them.
    if any(event.role == "user" for event in events) and await runtime.backlog(client.tenant) >= most:
        raise RefusedError(429, f"The backlog is at its limit of {most:,} events. Wait, or add workers.", retry_after=5)
    if is_small:
        accepted = await runtime.commits.send(client, events)
    else:
        accepted = await run_in_threadpool(client.send, events)
    return await answer_with(request, accepted, wait, timeout)


async def answer_with(request: Request, accepted: list[Accepted], wait: Wait | None, timeout: float) -> Response:
    client, posted = request.state.client, Posted(events=accepted)
    if wait:
        last = accepted[-1]
        if last.status == "cancelled":
            posted = Posted(events=accepted, cancelled=True)
        # Only a repeat can be history, so the usual post is spared a trip to a thread.
        elif last.status == "repeat" and await run_in_threadpool(Internal(client).is_history, last):
            posted = Posted(events=accepted, error=NO_TURN)
        else:
            posted = await _waited(request, client, accepted, wait, timeout)
    return Response(posted.model_dump_json(include=None if wait else {"events"}), 202, media_type="application/json")


@router.post("/preview", openapi_extra=needs("read"))
def preview(
    client: Tenant, event: OneEvent, budget: Budget = None, strategy: Strategy | None = None, point: Point = "turn"
) -> Context:
    """The context that an event would get as the next message. Nothing is added."""
    return client.preview(event, budget=budget, strategy=strategy, point=point)


@router.post("/import", openapi_extra=needs("ingest"))
def import_history(request: Request, client: Tenant, records: Records) -> Imported:
    """Store history and build its memory, with no turns. A record of an assistant needs the scope admin."""
    return client.import_history(_records(request, records))


@router.post("/run", openapi_extra=needs("ingest", "read"))
def run_recorded(request: Request, client: Tenant, records: Records, budget: Budget = None) -> Ran:
    """Recorded traffic: a context for each user event and completed tool round. No model is called."""
    return Ran(turns=[context.turn for context in client.run(_records(request, records), budget=budget, inline=True)])


def _batch(client: Client, body: Any) -> list[Any]:
    given, most = body if isinstance(body, list) else [body], client.settings.server.max_batch
    if len(given) > most:
        raise RefusedError(413, f"A request may have {most:,} events, and this has {len(given):,}. Send several.")
    for number, each in enumerate(given, 1):
        if not isinstance(each, dict):
            problem = 'An event is a JSON object, such as {"conversation": "c1", "text": "Hello"}.'
            raise InputError(f"event {number}: {problem}" if len(given) > 1 else problem)
    return given


def _records(request: Request, body: Any) -> list[Any]:
    given = _batch(request.state.client, body)
    if any(each.get("kind") == "assistant" for each in given):
        request.state.caller.need("admin")
    return given


def _checked(given: list[Any]) -> list[Event]:
    events = []
    for number, each in enumerate(given, 1):
        try:
            events.append(as_event(each))
        except InputError as error:
            raise InputError(f"event {number}: {error}" if len(given) > 1 else str(error)) from None
    return events


async def _waited(request: Request, client: Client, accepted: list[Accepted], wait: Wait, seconds: float) -> Posted:
    """The events are committed, so nothing that happens here may turn the answer into an error."""
    runtime, internal, last = runtime_of(request), Internal(client), accepted[-1]
    look = internal.status_of_reply if wait == "reply" else internal.status_of_event
    status: TurnStatus | None = None
    try:
        with suppress(UnavailableError):
            pk = (await run_in_threadpool(internal.conversation, last.conversation)).pk
            async for _ in runtime.turns.changes(pk, seconds):
                with suppress(UnavailableError):
                    status = await run_in_threadpool(look, last.conversation, last.id)
                    if status and status.state not in _UNFINISHED[wait]:
                        return await run_in_threadpool(_finished, client, accepted, status, wait)
                if await request.is_disconnected():
                    break
    except NotFoundError:
        is_set_aside = False
        with suppress(UnavailableError):
            log = await run_in_threadpool(internal.events, last.conversation, (last.seq or 1) - 1, 1)
            is_set_aside = any(each.id == last.id for each in log.items)
        return Posted(events=accepted, error=f"The event was {'set aside' if is_set_aside else 'erased'}.")
    return Posted(events=accepted, timed_out=True, turn=status and status.turn, state=status and status.state)


def _finished(client: Client, accepted: list[Accepted], status: TurnStatus, wait: Wait) -> Posted:
    common = {"events": accepted} | status.model_dump(include={"turn", "state", "cancelled", "error"})
    if wait == "reply":
        return Posted.model_validate(common | {"reply": status.reply})
    return Posted.model_validate(common | {"context": client.turn(status.turn) if "join" in status.timeline else None})
