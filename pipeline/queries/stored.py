"""Read what is stored: contexts, the state of turns, and the log."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count

import orjson

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import blobs, contexts, conversations, events, inbox, nodes, tables, turns
from prebrief.pipeline.store.contexts import Chosen
from prebrief.pipeline.store.contexts import ContextRow as ContextRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import Json, moment, storable
from prebrief.schemas.completion import Usage
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError, NotFoundError, UnavailableError
from prebrief.schemas.event import Accepted, Message
from prebrief.schemas.own_tools import OWN, name_of
from prebrief.schemas.plan import Conversation, Plan
from prebrief.schemas.recall_tool import last_result_id
from prebrief.schemas.reports import Reply, Status, TurnStatus
from prebrief.schemas.request_formats import media

_PAGE = 50


def context(services: Services, tenant: str, turn_id: str) -> Context:
    with services.database.read() as tx:
        row = turns.get(tx, tenant, turn_id)
        stored = contexts.by_pk(tx, [row.pk])
        if not stored:
            raise NotFoundError(f'Turn "{turn_id}" has no context: it is {row.state}. {row.error or ""}'.strip())
        return blobs.with_attachments(tx, stored[0].context())


def plan(services: Services, tenant: str, turn_id: str) -> Plan:
    with services.database.read() as tx:
        return turns.get(tx, tenant, turn_id).plan()


def messages_at(services: Services, conversation: Conversation, seq: int) -> list[Message]:
    with services.database.read() as tx:
        return events.at_seqs(tx, conversation, [seq])


def whole(services: Services, context: Context) -> Context:
    """With the data of its attachments."""
    return services.database.reader(blobs.with_attachments)(context) if media.hashes_in(context.request) else context


def choose(
    services: Services,
    tenant: str,
    conversation: str | None = None,
    turn: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Chosen:
    """A conversation that the tenant does not have simply has no turns."""
    with services.database.read() as tx:
        row = conversations.find_row(tx, tenant, storable(conversation)) if conversation is not None else None
        turn_id = turns.get(tx, tenant, turn).id if turn is not None else None
    pk = None if conversation is None else row.pk if row else 0
    return Chosen(pk, turn_id, since.timestamp() if since else None, until.timestamp() if until else None)


def stored_rows(
    services: Services, tenant: str, chosen: Chosen, progress: Callable[[int], None] | None = None
) -> Iterator[ContextRow]:
    """`progress` is told how many the caller has finished with."""
    after, done = 0, count(1)
    while True:
        with services.database.read() as tx:
            rows = contexts.page(tx, tenant, chosen, after, _PAGE)
        for row in rows:
            yield row
            if progress is not None:
                progress(next(done))
        if len(rows) < _PAGE:
            return
        after = rows[-1].pk


def conversation(services: Services, tenant: str, name: str) -> Conversation:
    with services.database.read() as tx:
        return conversations.get(tx, tenant, storable(name))


def turn_status(services: Services, tenant: str, turn_id: str) -> TurnStatus:
    with services.database.read() as tx:
        return _status_of(tx, turns.get(tx, tenant, turn_id))


def status_of_event(services: Services, tenant: str, conversation: str, event_id: str) -> TurnStatus | None:
    """The status of the live turn that holds an event; None until it has one."""
    with services.database.read() as tx:
        pk = conversations.get(tx, tenant, storable(conversation)).pk
        entry = events.entries_by_id(tx, [(pk, storable(event_id))]).get((pk, event_id))
        if entry is None:
            raise NotFoundError(f'Conversation "{conversation}" has no event "{storable(event_id)}".')
        if entry.message.role == "assistant":
            raise InputError("An assistant's event has no turn of its own to wait for.")
        row = turns.holding(tx, pk, entry.message.seq)
        if row is None and entry.set_aside:
            raise NotFoundError(f'Event "{event_id}" was set aside before it had a turn.')
        return row and _status_of(tx, row)


def is_history(services: Services, tenant: str, sent: Accepted) -> bool:
    """Whether a user's message was a repeat of one that no turn will come for, so that waiting would never end."""
    if sent.status != "repeat" or sent.seq is None:
        return False
    with suppress(UnavailableError, NotFoundError), services.database.read() as tx:
        pk = conversations.get(tx, tenant, sent.conversation).pk
        is_user = any(message.role == "user" for message in events.at_seqs(tx, pk, [sent.seq]))
        # In this order, since a claim moves an event from the inbox to a turn.
        return is_user and not inbox.holds(tx, pk, sent.seq) and turns.holding(tx, pk, sent.seq) is None
    return False


def status_of_reply(services: Services, tenant: str, conversation: str, event_id: str) -> TurnStatus | None:
    """Like `status_of_event`, but past the rounds in which the model only searched and our worker answered it."""
    status = status_of_event(services, tenant, conversation, event_id)
    while status and (calls := status.reply and status.reply.tool_calls) and set(map(name_of, calls)) <= set(OWN):
        try:
            status = status_of_event(services, tenant, conversation, last_result_id(status.turn))
        except NotFoundError:
            break
    return status


def _status_of(tx: Tx, row: TurnRow) -> TurnStatus:
    conversation = conversations.by_pk(tx, row.conversation)
    replies = events.at_seqs(tx, row.conversation, [row.reply_seq]) if row.reply_seq else []
    usage = orjson.loads(row.usage) if row.usage else None
    return TurnStatus(
        turn=row.id,
        conversation=conversation.name if conversation else "",
        mode=row.mode,
        state=row.state,
        error=row.error,
        reply=next((_as_reply(message, row) for message in replies), None),
        cancelled=bool(row.is_cancelled),
        ends_at=moment(row.ends_at) if row.ends_at and row.due_at else None,
        model=usage and usage.get("model"),
        fallback=usage and usage.get("fallback"),
        usage=usage and Usage(**{name: usage[name] for name in Usage.model_fields}),
        timeline={"backlog": (row.received_at, row.claimed_at)} | orjson.loads(row.timeline or "{}"),
    )


def _as_reply(message: Message, row: TurnRow) -> Reply:
    fields = {name: getattr(message, name) for name in ("id", "text", "tool_calls", "ending")}
    return Reply(**fields, at=moment(message.at), metadata=row.plan().choice.metadata)


def export(services: Services, tenant: str, conversation: str | None) -> Iterator[Json]:
    """Assistants, events in log order, and then the edits, which an import applies after the facts that it reads."""
    yield from tables.export(services.database, tenant, choose(services, tenant, conversation).conversation)


def status(services: Services, tenant: str | None) -> Status:
    with services.database.read() as tx:
        return nodes.status(tx, tenant)
