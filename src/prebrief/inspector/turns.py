"""A turn: its receipt, its exact request, and why a message is not in it."""

import orjson
from fastapi import Response

from prebrief.inspector import receipts
from prebrief.inspector.access import Reading
from prebrief.inspector.charts import waterfall
from prebrief.inspector.parameters import Seq, Words, number_in
from prebrief.inspector.routing import new_router
from prebrief.schemas.base import Json
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.reports import TurnState

router = new_router()

_PAGE = 14
_PICKED_LENGTH = 200
_OWN_LENGTH = 600


@router.get("/turns/{turn_id}")
def receipt(visit: Reading, turn_id: str) -> Response:
    inspection, top, status = visit.inspection, visit.inspection.turn(turn_id), visit.client.turn_status(turn_id)
    spans, took = waterfall(status.timeline)
    shown: Json = {"status": status, "spans": spans, "took": took, "context": None, "policy": None}
    shown["overtaken"] = inspection.overtaken([top.turn.id]) if top.turn.state == TurnState.DEAD else ()
    conversation, reply_seq = top.plan.conversation, top.turn.reply_seq
    own = inspection.openings_at(conversation, top.plan.seqs[-_PAGE:], _OWN_LENGTH + 1)
    shown |= {
        "own": [own[seq] for seq in sorted(own)],
        "notes": inspection.notes_on(conversation, list(own.values()), _OWN_LENGTH + 1),
        "is_reply_set_aside": bool(reply_seq and inspection.set_aside_by(conversation.pk, [reply_seq])),
    }
    if top.stored is not None:
        case, earlier = inspection.case(top.stored), inspection.case_before(top)
        changes = receipts.difference(inspection, earlier, case) if earlier else None
        shown |= {"context": case.context, "sections": receipts.sections_of(inspection, case), "changes": changes}
        shown["policy"] = case.turn and case.turn.policy
    return visit.page("turn", **top._asdict(), **shown)


@router.get("/turns/{turn_id}/request")
def request(visit: Reading, turn_id: str) -> Response:
    top = visit.inspection.turn(turn_id)
    context = top.built.context()
    return visit.page("request", **top._asdict(), context=context, passages=receipts.request_of(context))


@router.get("/turns/{turn_id}/request.json")
def request_as_stored(visit: Reading, turn_id: str) -> Response:
    stored = visit.inspection.turn(turn_id).built
    if stored.request is None:
        raise NotFoundError("The request has expired or was erased. Its receipt and its hash are kept.")
    return Response(orjson.dumps(stored.context().request), media_type="application/json")


@router.get("/turns/{turn_id}/why")
def why(visit: Reading, turn_id: str, seq: Seq = None, q: Words = "", upto: Seq = None, of: Words = "") -> Response:
    """`of` is the address of the conversation that has the message, if that is not the turn's."""
    inspection, top = visit.inspection, visit.inspection.turn(turn_id)
    case, whole, number = inspection.case(top.built), inspection.conversation(top.turn.conversation), number_in(q)
    read_as = case.plan.conversation
    found = inspection.messages_matching(whole, q, _PAGE, _PICKED_LENGTH, case.plan, upto) if q.strip() else None
    if number and number <= whole.conversation.head and ("#" in q or not (found and found.holding)):
        seq, q, found = number, "", None
    if picked := found:
        seq = seq or next((each.seq for each in picked.messages if each.seq not in case.plan.seqs), None)
    else:
        # With no message named, the page opens where recent history ends.
        middle = seq or (case.plan.start + 3 - _PAGE // 2 if case.plan.start > 1 else case.plan.seqs[-1] - _PAGE // 2)
        upto = upto or max(_PAGE, middle + _PAGE // 2)
        picked = inspection.messages_upto(whole, upto, _PAGE, _PICKED_LENGTH, read_as)
    others = inspection.matching_elsewhere(case, q, _PAGE) if found else []
    elsewhere = inspection.conversation(visit.pk_at(of)).conversation.reference if of else None
    if others and not seq:
        elsewhere, seq = others[0][0], others[0][1].seq
    message = inspection.message(read_as := elsewhere or read_as, seq)
    return visit.page(
        "why",
        **top._asdict(),
        picked=picked,
        verdicts=inspection.verdicts(case, picked.messages),
        notes=inspection.notes_on(read_as, [message] if message else [], _OWN_LENGTH + 1),
        seq=seq,
        q=q,
        upto=upto,
        message=message,
        explanation=inspection.explain(case, message, elsewhere) if message else None,
        elsewhere=elsewhere,
        others=[
            (own, each, case.evidence.verdict(each, own.name), inspection.address_of(own.pk)) for own, each in others
        ],
    )
