"""A reply as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

import orjson
from anyio import CancelScope
from fastapi import Header, Query
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from prebrief.api.routing import Conversation, Tenant, keyed_router, needs
from prebrief.client.internal import Internal
from prebrief.schemas.base import Name
from prebrief.schemas.errors import PrebriefError
from prebrief.web.errors import refusal_for
from prebrief.web.streams import KEEP_ALIVE, KEEP_ALIVE_SECONDS, STREAM_HEADERS, encoded

router = keyed_router("events")


@router.get(
    "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=needs("read"),
)
async def stream_reply(
    client: Tenant,
    conversation: Conversation,
    event: Annotated[Name, Query(description="The id of the event whose reply is wanted.")],
    timeout: Annotated[float, Query(gt=0, le=600, description="The longest silence, in seconds.")] = 120,
    last_event_id: Annotated[str | None, Header(pattern=r"^\d{1,10}-[0-9a-f]{1,8}$")] = None,
) -> StreamingResponse:
    """Events named `delta` and `restart`, each with `text`; then `done` with the turn's status, or `error`."""
    internal = Internal(client)
    await run_in_threadpool(internal.status_of_event, conversation, event)

    async def events() -> AsyncIterator[bytes]:
        yield KEEP_ALIVE
        try:
            async with aclosing(internal.deltas(conversation, event, timeout, last_event_id)) as deltas:
                following = asyncio.ensure_future(anext(deltas, None))
                try:
                    while True:
                        if not (await asyncio.wait([following], timeout=KEEP_ALIVE_SECONDS))[0]:
                            yield KEEP_ALIVE
                            continue
                        if (delta := following.result()) is None:
                            break
                        following = asyncio.ensure_future(anext(deltas, None))
                        yield encoded(
                            "restart" if delta.restart else "delta", delta.model_dump_json(exclude={"id"}), delta.id
                        )
                finally:
                    following.cancel()
                    with CancelScope(shield=True):
                        await asyncio.wait([following])
            status = await run_in_threadpool(internal.status_of_reply, conversation, event)
            yield encoded("done", status.model_dump_json() if status else "{}")
        except PrebriefError as error:
            yield encoded("error", orjson.dumps({"detail": refusal_for(error).detail}).decode())

    return StreamingResponse(events(), headers=STREAM_HEADERS)
