"""Choose messages of a conversation: a page of them, those around a number, or those that match some words."""

import re
from typing import Annotated, NamedTuple

from fastapi import Path, Query

from prebrief.inspector.access import Visit
from prebrief.pipeline.store import events, inspection
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.schemas.base import storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation

Pk = Annotated[int, Path(ge=1, le=inspection.LAST)]
Seq = Annotated[int | None, Query(ge=1, le=inspection.LAST)]
Words = Annotated[str, Query(max_length=1000)]

_NUMBER = re.compile(r"\s*#?([0-9][0-9,]{0,14})\s*")


class Picked(NamedTuple):
    messages: list[Message]
    earlier: int | None = None
    later: int | None = None
    """Each is the `upto` of that page."""
    is_search: bool = False


def conversation_row(visit: Visit, pk: int) -> ConversationRow:
    with visit.services.database.read() as tx:
        row = inspection.conversation(tx, visit.client.tenant, pk)
    if row is None:
        raise NotFoundError("There is no such conversation. It may have been erased.")
    return row


def number_in(words: str) -> int | None:
    found = _NUMBER.fullmatch(words)
    return int(found[1].replace(",", "")) if found else None


def message_at(visit: Visit, pk: int, seq: int) -> Message | None:
    with visit.services.database.read() as tx:
        return next(iter(events.at_seqs(tx, pk, [seq])), None)


def page_of(visit: Visit, pk: int, head: int, upto: int | None, size: int, length: int) -> Picked:
    upto = min(head, upto or head)
    with visit.services.database.read() as tx:
        found = inspection.openings_before(tx, pk, upto + 1, size + 1, length)
    return Picked(found[-size:], found[0].seq if len(found) > size else None, upto + size if upto < head else None)


def matching(visit: Visit, row: ConversationRow, words: str, size: int, length: int) -> Picked:
    """An event's id, or words. Recall's index finds them, so no text is scanned."""
    from prebrief.pipeline.memory.recall import search

    services, words = visit.services, storable(words.strip())
    conversation: Conversation = row.reference
    hits = {hit.seq: hit.text for hit in search(services, conversation, services.settings.policy, words, limit=size)}
    with services.database.read() as tx:
        seqs = list(dict.fromkeys([*inspection.seqs_of(tx, row.pk, [words]).values(), *hits]))
        found = inspection.openings_at(tx, row.pk, seqs, length)
    messages = [found[seq]._replace(text=hits.get(seq, found[seq].text)) for seq in seqs if seq in found]
    return Picked(messages, is_search=True)
