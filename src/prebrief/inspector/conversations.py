"""The list of conversations, and each one's transcript and turns."""

from typing import Annotated

from fastapi import Query, Response

from prebrief.client.inspection import LAST
from prebrief.inspector.access import Pk, Reading
from prebrief.inspector.parameters import Number, Seq, Words, number_in
from prebrief.inspector.routing import new_router
from prebrief.schemas.base import storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.event import MAX_EVENT_BYTES

router = new_router()

_PAGE = 50
_SHOWN_LENGTH = 1500


@router.get("/conversations")
def listed(
    visit: Reading,
    q: Words = "",
    at: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    before: Words = "",
) -> Response:
    inspection, name = visit.inspection, storable(q.strip())
    if name and (turn := inspection.find_turn(name)):
        return visit.redirect(f"/turns/{turn.id}")
    after = None if at is None or not before else (at, visit.pk_at(before))
    rows = inspection.newest_conversations(after, _PAGE + 1, name)
    visit.addresses |= {row.pk: row.address for row in rows}
    return visit.page("conversations", rows=rows[:_PAGE], has_more=len(rows) > _PAGE, q=name, is_first=not before)


@router.get("/conversation")
def named(visit: Reading, name: Words, message: Words = "") -> Response:
    """For links from other tools, which know a conversation's name and a message's id."""
    pk = visit.inspection.conversation_named(storable(name)).pk
    seq = next(iter(visit.inspection.seqs_of(pk, [storable(message)]).values()), None)
    return visit.redirect(f"/conversations/{pk}" + (f"?q=%23{seq}" if seq else ""))


@router.get("/conversations/{pk}")
def transcript(visit: Reading, pk: Pk, upto: Seq = None, q: Words = "") -> Response:
    top, seq = visit.inspection.conversation(pk), number_in(q)
    picked = None
    seq = seq if seq and seq <= top.conversation.head else None
    if q.strip() and not (seq and "#" in q):
        picked = visit.inspection.messages_matching(top, q, _PAGE // 2, _SHOWN_LENGTH + 1, upto=upto)
    if seq and not (picked and picked.holding):
        return visit.redirect(f"/conversations/{pk}?upto={max(_PAGE, seq + _PAGE // 2)}#m{seq}")
    picked = picked or visit.inspection.messages_upto(top, upto, _PAGE, _SHOWN_LENGTH + 1)
    own = {}
    if picked.messages and not picked.is_search:
        own = visit.inspection.turns_ending_in(pk, picked.messages[0].seq, picked.messages[-1].seq, _PAGE)
    notes = visit.inspection.notes_on(top.conversation.reference, picked.messages, _SHOWN_LENGTH + 1)
    return visit.page(
        "transcript", **top._asdict(), picked=picked, notes=notes, turns=own, q=q, seq=seq, length=_SHOWN_LENGTH
    )


@router.get("/conversations/{pk}/messages/{seq}")
def whole_message(visit: Reading, pk: Pk, seq: Number) -> Response:
    top = visit.inspection.conversation(pk)
    message = visit.inspection.message(top.conversation.reference, seq)
    if message is None:
        raise NotFoundError(f"The conversation has no message #{seq}. It may have been erased.")
    notes = visit.inspection.notes_on(top.conversation.reference, [message], MAX_EVENT_BYTES)
    return visit.page("message", **top._asdict(), message=message, notes=notes)


@router.get("/conversations/{pk}/messages/{seq}/images/{number}")
def image(visit: Reading, pk: Pk, seq: Number, number: Number) -> Response:
    data, media_type = visit.inspection.image(visit.inspection.conversation(pk), seq, number)
    return Response(data, media_type=media_type, headers={"Cross-Origin-Resource-Policy": "same-origin"})


@router.get("/conversations/{pk}/turns")
def turns_of(visit: Reading, pk: Pk, before: Words = "") -> Response:
    top, last = visit.inspection.conversation(pk), visit.inspection.find_turn(storable(before))
    rows = visit.inspection.turns_before(pk, last.pk if last else LAST, _PAGE + 1)
    older = rows[_PAGE - 1].id if len(rows) > _PAGE else None
    return visit.page("turns", **top._asdict(), turns=rows[:_PAGE], older=older, is_first=not before)
