"""A turn: its receipt, its exact request, and why a message is not in it."""

import orjson
from fastapi import Response

from prebrief.inspector import picking, receipts
from prebrief.inspector.access import Reading, Visit
from prebrief.inspector.charts import waterfall
from prebrief.inspector.picking import Seq, Words
from prebrief.inspector.routing import new_router
from prebrief.pipeline.queries.why import explain, stored_case
from prebrief.pipeline.store import contexts, inspection, turns
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.schemas.base import Json
from prebrief.schemas.errors import NotFoundError

router = new_router()

_ASKED_LENGTH = 700
_PAGE = 14
_PICKED_LENGTH = 200


def heading(visit: Visit, turn_id: str) -> tuple[Json, ContextRow | None]:
    """What every page of a turn has at its top, and its stored context if it has one."""
    with visit.services.database.read() as tx:
        row = turns.get(tx, visit.client.tenant, turn_id)
        plan, stored = row.plan(), contexts.by_pk(tx, [row.pk])
        asked = inspection.openings_at(tx, row.conversation, [row.last_seq], _ASKED_LENGTH)
        top = {
            "turn": row,
            "plan": plan,
            "asked": asked.get(row.last_seq),
            "previous": next((each.id for each in inspection.turns_before(tx, row.conversation, row.pk, 1)), None),
            "following": inspection.turn_after(tx, row.conversation, row.pk),
            "is_built": bool(stored),
        }
    return top, next(iter(stored), None)


def built(visit: Visit, turn_id: str) -> tuple[Json, ContextRow]:
    top, stored = heading(visit, turn_id)
    if stored is None:
        raise NotFoundError(f"This turn has no context: it is {top['turn'].state}. {top['turn'].error or ''}")
    return top, stored


@router.get("/turns/{turn_id}")
def receipt(visit: Reading, turn_id: str) -> Response:
    services, (top, stored) = visit.services, heading(visit, turn_id)
    status, row = visit.client.turn_status(turn_id), top["turn"]
    spans, took = waterfall(status.timeline)
    shown: Json = {"status": status, "spans": spans, "took": took, "context": None}
    if stored is not None:
        with services.database.read() as tx:
            last = inspection.last_built(tx, row.conversation, row.pk)
            earlier = contexts.by_pk(tx, [last.pk]) if last else ()
        case = stored_case(services, stored)
        changes = receipts.difference(stored_case(services, earlier[0]), case) if earlier else None
        shown |= {"context": case.context, "sections": receipts.sections_of(services, case), "changes": changes}
    return visit.page("turn", **top, **shown)


@router.get("/turns/{turn_id}/request")
def request(visit: Reading, turn_id: str) -> Response:
    top, stored = built(visit, turn_id)
    context = stored.context()
    return visit.page("request", **top, context=context, passages=receipts.request_of(context))


@router.get("/turns/{turn_id}/request.json")
def request_as_stored(visit: Reading, turn_id: str) -> Response:
    stored = built(visit, turn_id)[1]
    if stored.request is None:
        raise NotFoundError("The request has expired or was erased. Its receipt and its hash are kept.")
    return Response(orjson.dumps(stored.context().request), media_type="application/json")


@router.get("/turns/{turn_id}/why")
def why(visit: Reading, turn_id: str, seq: Seq = None, q: Words = "", upto: Seq = None) -> Response:
    top, stored = built(visit, turn_id)
    case, row = stored_case(visit.services, stored), picking.conversation_row(visit, top["turn"].conversation)
    number = picking.number_in(q)
    if number is not None and 0 < number <= row.head:
        seq, q = number, ""
    if q.strip():
        picked = picking.matching(visit, row, q, _PAGE, _PICKED_LENGTH)
        seq = seq or next((each.seq for each in picked.messages if each.seq not in case.plan.seqs), None)
    else:
        # With no message named, the page opens where recent history ends.
        middle = seq or (case.plan.start + 3 - _PAGE // 2 if case.plan.start > 1 else case.plan.seqs[-1] - _PAGE // 2)
        upto = upto or max(_PAGE, middle + _PAGE // 2)
        picked = picking.page_of(visit, row.pk, row.head, upto, _PAGE, _PICKED_LENGTH)
    message = picking.message_at(visit, row.pk, seq) if seq else None
    return visit.page(
        "why",
        **top,
        picked=picked,
        verdicts={each.seq: case.evidence.verdict(each) for each in picked.messages},
        seq=seq,
        q=q,
        upto=upto,
        message=message,
        explanation=explain(case, message) if message else None,
    )
