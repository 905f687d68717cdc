"""From a plan to a turn that providers can read, and from its parts to a context and what replay will need."""

from collections.abc import Sequence

from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.providers.run import parts_for
from prebrief.pipeline.rules.request.assemble import assemble
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import contexts, edits, events
from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.errors import TurnError
from prebrief.schemas.part import Part, as_lists, from_lists
from prebrief.schemas.plan import Plan

_NO_TOOLS = Part("tools", data={"tools": []})


def turns_for(tx: Tx, services: Services, plans: Sequence[Plan]) -> list[Turn | None]:
    """None for one whose events have been erased."""
    erasures = edits.erasures(tx)
    services.note_erasures(erasures)
    entries = events.entries_in(tx, {(plan.conversation.pk, seq) for plan in plans for seq in plan.seqs + plan.asked})
    turns: list[Turn | None] = []
    for plan in plans:
        pk = plan.conversation.pk
        if any((pk, seq) not in entries for seq in plan.seqs + plan.asked):
            turns.append(None)
            continue
        new, request = ([entries[pk, seq].message for seq in seqs] for seqs in (plan.seqs, plan.asked))
        turn = Turn(services, plan, services.policy(tx, plan.policy), new, request, erasures)
        if plan.origin and (origin := contexts.by_id(tx, plan.conversation.tenant, [plan.origin]).get(plan.origin)):
            turn.reused = {name: part for name, part in recorded_parts(origin).items() if part.error is None}
        turns.append(turn)
    return turns


def recorded_parts(row: Row) -> dict[str, Part]:
    recorded = contexts.unpack(row.inputs)["recorded"] if row.inputs is not None else ()
    return {part.name: part for part in map(from_lists, recorded)}


def context_from(turn: Turn, parts: Sequence[Part]) -> Context:
    by_name = {part.name: part for part in parts}
    if (history := by_name.get("history")) is not None and history.error is not None:
        raise TurnError(f"The history could not be loaded: {history.error}")
    if "tools" not in by_name:
        parts = [*parts, _NO_TOOLS]
    has_summary = "summary" in by_name and by_name["summary"].error is None
    own = list({message.seq: message for message in (*turn.asked, *turn.new)}.values())
    summarise = SummaryBuilder.of(turn).text if has_summary else None
    return assemble(turn.plan, turn.policy, parts, own, counter=turn.counter, zone=turn.zone, summarise=summarise)


def inputs_of(parts: Sequence[Part]) -> Json:
    """Whatever the log cannot give back."""
    return {
        "recorded": [as_lists(part) for part in parts if part.is_recorded],
        "cites": {part.name: part.data["cites"] for part in parts if part.data and "cites" in part.data},
    }


def build_inline(turn: Turn) -> Context:
    return context_from(turn, parts_for([turn], providers_of(turn.policy))[0])
