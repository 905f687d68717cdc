"""Read turns, receipts, conversations and the log."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated

import orjson
from fastapi import Query
from fastapi.responses import StreamingResponse

from prebrief.api.routing import Conversation, Cursor, Limit, Tenant, keyed_router, needs
from prebrief.client.internal import Internal
from prebrief.schemas.base import Json, Model, Moment, Name
from prebrief.schemas.context import Context, ReceiptRow
from prebrief.schemas.reports import Conversations, Log, Page, TurnStatus

router = keyed_router("reading")

_LINES_AT_ONCE = 200


class Receipt(Model):
    items: list[ReceiptRow]


@router.get("/turns", openapi_extra=needs("read"))
def list_turns(
    client: Tenant,
    conversation: Name | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page:
    """The stored contexts, oldest first. Their requests have a hash in place of each attachment's data."""
    return Internal(client).turns(conversation, since, until, cursor, limit)


@router.get("/turns/{turn}", openapi_extra=needs("read"))
def get_turn(client: Tenant, turn: Name) -> Context:
    return client.turn(turn)


@router.get("/turns/{turn}/receipt", openapi_extra=needs("read"))
def get_receipt(client: Tenant, turn: Name) -> Receipt:
    """What went into the context, what did not, and why."""
    return Receipt(items=Internal(client).context(turn).receipt)


@router.get("/turns/{turn}/status", openapi_extra=needs("read"))
def get_turn_status(client: Tenant, turn: Name) -> TurnStatus:
    """Its state, reply, usage and times."""
    return client.turn_status(turn)


@router.get("/conversations", openapi_extra=needs("read"))
def list_conversations(client: Tenant, cursor: Cursor = None, limit: Limit = 50) -> Conversations:
    """In the order of their names."""
    return Internal(client).conversations_by_name(cursor or "", limit)


@router.get("/events", openapi_extra=needs("read"))
def list_events(
    client: Tenant,
    conversation: Conversation,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The seq after which to go on.")] = "",
    limit: Limit = 50,
) -> Log:
    """A conversation's events, in log order."""
    return Internal(client).events(conversation, int(cursor or 0), limit)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/x-ndjson": {}}}},
    openapi_extra=needs("read"),
)
def export(client: Tenant, conversation: Name | None = None) -> StreamingResponse:
    """All events in log order and then the edits, as JSON Lines that /v1/import takes."""
    chunks = _chunks(client.export(conversation))
    # The first is read here, while a failure can still be answered with its status.
    return StreamingResponse(chain([next(chunks, b"")], chunks), media_type="application/x-ndjson")


def _chunks(records: Iterator[Json]) -> Iterator[bytes]:
    while chunk := b"".join(orjson.dumps(record) + b"\n" for record in islice(records, _LINES_AT_ONCE)):
        yield chunk
