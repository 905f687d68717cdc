"""Read turns, receipts, conversations and the log.

Cursors name the tenant's own last row. A row number would show, by its gaps, how busy other tenants are.
"""

import base64
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated

import orjson
from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from prebrief.api.routing import Conversation, Cursor, Limit, Tenant, keyed_router, needs
from prebrief.pipeline.queries import stored
from prebrief.pipeline.store import conversations, events, turns
from prebrief.schemas.base import Json, Model, Moment, Name, moment, storable
from prebrief.schemas.context import Context, ReceiptRow
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event
from prebrief.schemas.reports import Page, TurnStatus

router = keyed_router("reading")

_BAD_CURSOR = 'The cursor is not valid, or what it names was erased. Pass "next" as it came, or start again.'
_LINES_AT_ONCE = 200


class Receipt(Model):
    items: list[ReceiptRow]


class Listed(Model):
    conversation: str
    last_seq: int
    users: list[str]
    updated_at: Moment


class Conversations(Model):
    items: list[Listed]
    next: str | None


class Logged(Event):
    seq: int = Field(description="Its number in the conversation, from 1.")


class Log(Model):
    items: list[Logged]
    next: str | None


@router.get("/turns", openapi_extra=needs("read"))
def list_turns(
    client: Tenant,
    conversation: Name | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page:
    """The stored contexts, oldest first."""
    services, after = client._services, None
    if cursor:
        with services.database.read() as tx:
            if (row := turns.find(tx, client.tenant, storable(cursor))) is None:
                raise InputError(_BAD_CURSOR)
        after = str(row.pk)
    chosen = stored.choose(services, client.tenant, conversation, None, since, until)
    page = stored.page(services, client.tenant, chosen, after, limit)
    return Page(items=page.items, next=page.next and page.items[-1].turn)


@router.get("/turns/{turn}", openapi_extra=needs("read"))
def get_turn(client: Tenant, turn: Name) -> Context:
    return client.turn(turn)


@router.get("/turns/{turn}/receipt", openapi_extra=needs("read"))
def get_receipt(client: Tenant, turn: Name) -> Receipt:
    """What went into the context, what did not, and why."""
    return Receipt(items=client.turn(turn).receipt)


@router.get("/turns/{turn}/status", openapi_extra=needs("read"))
def get_turn_status(client: Tenant, turn: Name) -> TurnStatus:
    """Its state, reply, usage and times."""
    return client.turn_status(turn)


@router.get("/conversations", openapi_extra=needs("read"))
def list_conversations(client: Tenant, cursor: Cursor = None, limit: Limit = 50) -> Conversations:
    """In the order of their names."""
    try:
        after = storable(base64.b64decode(f"{cursor or ''}{'=' * (-len(cursor or '') % 4)}", b"-_", True).decode())
    except ValueError:
        raise InputError(_BAD_CURSOR) from None
    with client._services.database.read() as tx:
        rows = conversations.page_by_name(tx, client.tenant, after, limit + 1)
        users = conversations.member_names(tx, [row.pk for row in rows])
    items = [
        Listed(conversation=row.name, last_seq=row.head, users=users[row.pk], updated_at=moment(row.updated_at))
        for row in rows[:limit]
    ]
    last = base64.urlsafe_b64encode(items[-1].conversation.encode()).decode().rstrip("=") if len(rows) > limit else None
    return Conversations(items=items, next=last)


@router.get("/events", openapi_extra=needs("read"))
def list_events(
    client: Tenant,
    conversation: Conversation,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The seq after which to go on.")] = "",
    limit: Limit = 50,
) -> Log:
    """A conversation's events, in log order."""
    with client._services.database.read() as tx:
        row = conversations.find_row(tx, client.tenant, conversation)
        found = events.between(tx, row.pk, int(cursor or 0) + 1, row.head + 1, limit + 1) if row else []
    items = [Logged(seq=message.seq, **events.exported(conversation, message)) for message in found[:limit]]
    return Log(items=items, next=str(items[-1].seq) if len(found) > limit else None)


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
