"""A tenant's turns, conversations and events, a page at a time.

Cursors name the tenant's own last row. A row number would show, by its gaps, how busy other tenants are.
"""

import base64
from collections.abc import Iterator, Sequence
from datetime import datetime

from prebrief.pipeline.queries import stored
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import blobs, contexts, conversations, events, revisions, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json, moment, storable
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.event import Message
from prebrief.schemas.reports import Conversations, Listed, Log, Logged, Page

_BAD_CURSOR = 'The cursor is not valid, or what it names was erased. Pass "next" as it came, or start again.'
_AT_ONCE = 500


class Listing:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._database, self._tenant = services, services.database, tenant

    def turns(
        self, conversation: str | None, since: datetime | None, until: datetime | None, cursor: str | None, limit: int
    ) -> Page:
        chosen = stored.choose(self._services, self._tenant, conversation, None, since, until)
        with self._database.read() as tx:
            last = turns.find(tx, self._tenant, storable(cursor)) if cursor else None
            if cursor and last is None:
                raise InputError(_BAD_CURSOR)
            rows = contexts.page(tx, self._tenant, chosen, last.pk if last else 0, limit + 1)
        items = [row.context() for row in rows[:limit]]
        return Page(items=items, next=items[-1].turn if len(rows) > limit else None)

    def context(self, turn: str) -> Context:
        """With a hash in place of each attachment's data, as in every list."""
        with self._database.read() as tx:
            row = turns.get(tx, self._tenant, turn)
            found = contexts.by_pk(tx, [row.pk])
        if not found:
            state = "cancelled" if row.is_cancelled else row.state
            raise NotFoundError(f'Turn "{turn}" has no context: it is {state}. {row.error or ""}'.strip())
        return found[0].context()

    def every_context(self, conversation: str | None) -> Iterator[Context]:
        """Oldest first."""
        chosen = stored.choose(self._services, self._tenant, conversation)
        return (row.context() for row in stored.stored_rows(self._services, self._tenant, chosen))

    def last_turn(self, conversation: str | None) -> str | None:
        """The newest that has a context."""
        with self._database.read() as tx:
            pk = None if conversation is None else conversations.get(tx, self._tenant, storable(conversation)).pk
            return contexts.newest_id(tx, self._tenant, pk)

    def conversations_by_name(self, cursor: str, limit: int) -> Conversations:
        try:
            after = storable(base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", True).decode())
        except ValueError:
            raise InputError(_BAD_CURSOR) from None
        with self._database.read() as tx:
            rows = conversations.page_by_name(tx, self._tenant, after, limit + 1)
            items = _listed(tx, rows[:limit])
        last = items[-1].conversation if len(rows) > limit else None
        return Conversations(items=items, next=last and base64.urlsafe_b64encode(last.encode()).decode().rstrip("="))

    def every_conversation(self) -> Iterator[Listed]:
        """Oldest first."""
        after = 0
        while True:
            with self._database.read() as tx:
                rows = conversations.page(tx, self._tenant, after, _AT_ONCE)
                items = _listed(tx, rows)
            yield from items
            if len(rows) < _AT_ONCE:
                return
            after = rows[-1].pk

    def events(self, conversation: str, after: int, limit: int) -> Log:
        with self._database.read() as tx:
            row = conversations.find_row(tx, self._tenant, conversation)
            found = events.between(tx, row.pk, after + 1, row.head + 1, limit + 1) if row else []
            items = _logged(tx, row, found[:limit]) if row and found else []
        return Log(items=items, next=str(items[-1].seq) if len(found) > limit else None)


def _logged(tx: Tx, row: ConversationRow, messages: Sequence[Message]) -> list[Logged]:
    seen = set(events.seen_seqs(tx, row.reference, messages[0].seq, messages[-1].seq + 1))
    hashes = [(message.choice or {}).get("blobs", {}) for message in messages]
    stretches = blobs.load(tx, {hashed for own in hashes for hashed in own.values()})
    items = []
    for message, read, own in zip(messages, revisions.applied(tx, row.reference, messages), hashes, strict=True):
        fields: Json = events.exported(row.name, message) | {"seq": message.seq, "set_aside": message.seq not in seen}
        fields["options"] = fields.get("options", {}) | blobs.options_from(own, stretches)
        item = Logged(**fields)
        # Apart, since an event takes an empty field for a missing one, and a text can be edited to nothing.
        items.append(item if read.text == message.text else item.model_copy(update={"edited_to": read.text}))
    return items


def _listed(tx: Tx, rows: Sequence[ConversationRow]) -> list[Listed]:
    users = conversations.member_names(tx, [row.pk for row in rows])
    return [
        Listed(conversation=row.name, last_seq=row.head, users=users[row.pk], updated_at=moment(row.updated_at))
        for row in rows
    ]
