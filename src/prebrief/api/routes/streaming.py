"""A reply as server-sent events."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

import orjson
from fastapi import Header, Query, Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from prebrief.api.routing import Conversation, Tenant, keyed_router, needs
from prebrief.client.internal import Internal
from prebrief.schemas.base import Name
from prebrief.schemas.caller import Delta
from prebrief.schemas.errors import PrebriefError
from prebrief.web.errors import refusal_for
from prebrief.web.runtime import runtime_of
from prebrief.web.streams import KEEP_ALIVE, KEEP_ALIVE_SECONDS, STREAM_HEADERS, encoded

router = keyed_router("events")


@router.get(
    "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=needs("read"),
)
async def stream_reply(
    request: Request,
    client: Tenant,
    conversation: Conversation,
    event: Annotated[Name, Query(description="The id of the event whose reply is wanted.")],
    timeout: Annotated[float, Query(ge=0, le=600, description="The longest silence, in seconds.")] = 120,
    last_event_id: Annotated[str | None, Header(pattern=r"^\d{1,10}-[0-9a-f]{1,8}$")] = None,
) -> StreamingResponse:
    """Events named `delta` and `restart`, each with `text`; then `done` with the turn's status, or `error`."""
    internal, turns = Internal(client), runtime_of(request).turns
    await run_in_threadpool(internal.status_of_event, conversation, event)

    async def events() -> AsyncIterator[bytes]:
        yield KEEP_ALIVE
        last_sent = time.monotonic()
        try:
            async with aclosing(internal.deltas(conversation, event, timeout, last_event_id)) as looks:
                async for deltas in looks:
                    if deltas or time.monotonic() > last_sent + KEEP_ALIVE_SECONDS:
                        yield b"".join(map(_as_event, deltas)) or KEEP_ALIVE
                        last_sent = time.monotonic()
                    if turns.is_released:
                        # The server is stopping. With no last event, the reader resumes elsewhere.
                        return
            status = await run_in_threadpool(internal.status_of_reply, conversation, event)
            yield encoded("done", status.model_dump_json() if status else "{}")
        except PrebriefError as error:
            yield encoded("error", orjson.dumps({"detail": refusal_for(error).detail}).decode())

    return StreamingResponse(events(), headers=STREAM_HEADERS)


def _as_event(delta: Delta) -> bytes:
    return encoded("restart" if delta.restart else "delta", delta.model_dump_json(exclude={"id"}), delta.id)
