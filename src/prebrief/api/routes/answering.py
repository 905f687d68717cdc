"""The outside worker's side: claim contexts, and answer them."""

from contextlib import aclosing

from fastapi import Request
from pydantic import Field, model_validator
from starlette.concurrency import run_in_threadpool

from prebrief.api.routing import Tenant, keyed_router, needs
from prebrief.client.internal import Internal, reply_id
from prebrief.schemas.base import Model, Name, StorableJson, Text
from prebrief.schemas.completion import Ending
from prebrief.schemas.context import Context
from prebrief.schemas.errors import ConflictError
from prebrief.schemas.event import MAX_TOOL_CALLS, Accepted, Event, ToolCall, with_signatures_in_extra
from prebrief.web.runtime import runtime_of

router = keyed_router("answering")


class Lease(Model):
    lease_seconds: float = Field(60, ge=1, le=3600, description="Nobody else gets the context for this long.")


class Claiming(Lease):
    limit: int = Field(1, ge=1, le=100)
    timeout: float = Field(0, ge=0, le=300, description="Seconds to wait if there is none.")


class Claimed(Model):
    items: list[Context]


class Answer(Model):
    text: Text | None = None
    tool_calls: list[ToolCall] | None = None
    extra: StorableJson | None = None
    ending: Ending | None = None
    metadata: StorableJson | None = Field(None, description="Kept with the reply in the log.")

    _keeps_signatures = model_validator(mode="before")(with_signatures_in_extra)


class Calls(Model):
    tool_calls: list[ToolCall] = Field(max_length=MAX_TOOL_CALLS)


class Results(Model):
    items: list[Event]


@router.post("/claims", openapi_extra=needs("ingest", "read"))
async def claim(request: Request, client: Tenant, asked: Claiming | None = None) -> Claimed:
    """Contexts to answer. One that is not answered or acknowledged within its lease is delivered again."""
    await run_in_threadpool(Internal(client).check_offered)
    runtime, asked = runtime_of(request), asked or Claiming()
    async with aclosing(runtime.claims.in_line(client.tenant, asked.timeout)) as looks:
        async for _ in looks:
            # A context claimed for a worker that has gone would wait out its lease.
            if await request.is_disconnected():
                break
            if held := await run_in_threadpool(Internal(client).claim, asked.limit, asked.lease_seconds):
                return Claimed(items=[context for _, context in held])
    return Claimed(items=[])


@router.post("/turns/{turn}/reply", status_code=202, openapi_extra=needs("ingest"))
def reply(client: Tenant, turn: Name, answer: Answer) -> Accepted:
    """Record the reply and close the turn. A second reply is answered with the first."""
    context = Internal(client).context(turn)
    if context.mode != "live":
        raise ConflictError(f'Turn "{turn}" is recorded traffic, which takes no reply.')
    place = {"conversation": context.conversation, "id": reply_id(context.turn), "reply_to": context.event_ids[-1]}
    return client.send(place | {"role": "assistant"} | answer.model_dump())[0]


@router.post("/turns/{turn}/calls", response_model_exclude_defaults=True, openapi_extra=needs("read"))
def answer_calls(client: Tenant, turn: Name, calls: Calls) -> Results:
    """The results for those of a reply's calls that are to built-in tools. Post them as you post your own."""
    return Results(items=client.answer_calls(turn, [call.model_dump() for call in calls.tool_calls]))


@router.post("/turns/{turn}/acknowledge", status_code=204, openapi_extra=needs("ingest"))
def acknowledge(client: Tenant, turn: Name) -> None:
    """Close the turn with no reply."""
    Internal(client).acknowledge(turn)


@router.post("/turns/{turn}/extend", status_code=204, openapi_extra=needs("ingest"))
def extend(client: Tenant, turn: Name, lease: Lease | None = None) -> None:
    """Hold a claimed context for longer, counted from now."""
    if not Internal(client).extend(turn, (lease or Lease()).lease_seconds):
        raise ConflictError(f'Turn "{turn}" awaits no answer from an outside worker. Stop working on it.')
