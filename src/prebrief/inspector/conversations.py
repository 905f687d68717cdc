"""The list of conversations, and each one's transcript and turns."""

from typing import Annotated

from fastapi import Query, Response

from prebrief.inspector import picking
from prebrief.inspector.access import Reading, Visit
from prebrief.inspector.picking import Pk, Seq, Words
from prebrief.inspector.routing import new_router
from prebrief.pipeline.store import conversations, inspection, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.schemas.base import Json, storable
from prebrief.schemas.errors import NotFoundError

router = new_router()

_PAGE = 50
_SHOWN_LENGTH = 1500


def heading(visit: Visit, row: ConversationRow) -> Json:
    """What every page of a conversation has at its top."""
    with visit.services.database.read() as tx:
        return {"conversation": row, "tail": row.log_state(), "latest": inspection.last_built(tx, row.pk)}


@router.get("/conversations")
def listed(
    visit: Reading,
    q: Words = "",
    at: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    before: Seq = None,
) -> Response:
    tenant, name = visit.client.tenant, storable(q.strip())
    with visit.services.database.read() as tx:
        if name and (turn := turns.find(tx, tenant, name)):
            return visit.redirect(f"/turns/{turn.id}")
        if name:
            rows = inspection.conversations_like(tx, tenant, name, _PAGE + 1)
        else:
            after = None if at is None or before is None else (at, before)
            rows = list(inspection.newest_conversations(tx, tenant, after, _PAGE + 1))
    return visit.page("conversations", rows=rows[:_PAGE], has_more=len(rows) > _PAGE, q=name, is_first=before is None)


@router.get("/conversation")
def named(visit: Reading, name: Words) -> Response:
    """For links from other tools, which know a conversation's name."""
    with visit.services.database.read() as tx:
        return visit.redirect(f"/conversations/{conversations.get(tx, visit.client.tenant, storable(name)).pk}")


@router.get("/conversations/{pk}")
def transcript(visit: Reading, pk: Pk, upto: Seq = None, q: Words = "") -> Response:
    row, seq = picking.conversation_row(visit, pk), picking.number_in(q)
    if seq is not None and 0 < seq <= row.head:
        return visit.redirect(f"/conversations/{pk}?upto={max(_PAGE, seq + _PAGE // 2)}#m{seq}")
    if q.strip():
        picked = picking.matching(visit, row, q, _PAGE // 2, _SHOWN_LENGTH + 1)
    else:
        picked = picking.page_of(visit, pk, row.head, upto, _PAGE, _SHOWN_LENGTH + 1)
    own = {}
    if picked.messages and not picked.is_search:
        with visit.services.database.read() as tx:
            own = inspection.turns_ending_in(tx, pk, picked.messages[0].seq, picked.messages[-1].seq, _PAGE)
    return visit.page("transcript", **heading(visit, row), picked=picked, turns=own, q=q, length=_SHOWN_LENGTH)


@router.get("/conversations/{pk}/messages/{seq}")
def whole_message(visit: Reading, pk: Pk, seq: Pk) -> Response:
    row = picking.conversation_row(visit, pk)
    message = picking.message_at(visit, pk, seq)
    if message is None:
        raise NotFoundError(f"The conversation has no message #{seq}. It may have been erased.")
    return visit.page("message", **heading(visit, row), message=message)


@router.get("/conversations/{pk}/turns")
def turns_of(visit: Reading, pk: Pk, before: Seq = None) -> Response:
    row = picking.conversation_row(visit, pk)
    with visit.services.database.read() as tx:
        rows = inspection.turns_before(tx, pk, before or inspection.LAST, _PAGE + 1)
    older = rows[_PAGE - 1].pk if len(rows) > _PAGE else None
    return visit.page("turns", **heading(visit, row), turns=rows[:_PAGE], older=older, is_first=before is None)
