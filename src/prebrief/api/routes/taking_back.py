"""Edit, rewind, regenerate and cancel."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from prebrief.api.routes.events import Posted, Timeout, Wait, answer_with
from prebrief.api.routing import Tenant, keyed_router, needs
from prebrief.schemas.base import Model, Name, Text
from prebrief.schemas.event import Accepted
from prebrief.schemas.reports import TurnStatus

router = keyed_router("taking back")


class InConversation(Model):
    conversation: Name


class OneMessage(InConversation):
    id: Name


class Editing(OneMessage):
    text: Text


class Cancelling(Model):
    text: Text | None = Field(None, description="What the user has already seen. It stays as the reply.")


class CancellingEvent(Cancelling, OneMessage):
    pass


@router.post("/edit", status_code=204, openapi_extra=needs("ingest"))
def edit(client: Tenant, asked: Editing) -> None:
    """Later turns read the new text. What followed it stays."""
    client.edit(asked.conversation, asked.id, asked.text)


@router.post("/rewind", status_code=204, openapi_extra=needs("ingest"))
def rewind(client: Tenant, asked: OneMessage) -> None:
    """Later turns read nothing from that message on."""
    client.rewind(asked.conversation, asked.id)


@router.post("/regenerate", status_code=202, response_model=Posted, openapi_extra=needs("ingest"))
async def regenerate(
    request: Request,
    client: Tenant,
    asked: InConversation,
    wait: Annotated[Wait | None, Query(description="Wait for the new turn. Needs the scope read.")] = None,
    timeout: Timeout = 30,
) -> Response:
    """Set the last reply aside, and start its turn anew. `events` holds the event that is answered again."""
    if wait:
        request.state.caller.need("read")
    return await answer_with(request, [await run_in_threadpool(client.regenerate, asked.conversation)], wait, timeout)


# The status of a turn that has ended holds its reply, so these two need the scope read.
@router.post("/turns/{turn}/cancel", openapi_extra=needs("ingest", "read"))
def cancel_turn(client: Tenant, turn: Name, asked: Cancelling | None = None) -> TurnStatus:
    """Close an open turn and stop its model call. A turn that has ended stays as it is."""
    return client.cancel(turn, asked.text if asked else None)


@router.post("/cancel", openapi_extra=needs("ingest", "read"))
def cancel_event(client: Tenant, asked: CancellingEvent) -> TurnStatus:
    """Cancel the turn of an event, even one that still waits for its turn."""
    return client.cancel(Accepted(conversation=asked.conversation, id=asked.id, status="stored"), asked.text)
