"""From a plan to a turn that providers can read, and from its parts to a context and what replay will need."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.loading import traits_of
from prebrief.pipeline.providers.registry import providers_of, rooms_of
from prebrief.pipeline.providers.run import parts_for
from prebrief.pipeline.rules.request.assemble import assemble
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import contexts, events
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.errors import TurnError
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.part import Part, as_lists, from_lists
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy


def turn_of(
    services: Services, cache: Cache, plan: Plan, policy: Policy, new: list[Message], asked: list[Message]
) -> Turn:
    return Turn(services, plan, policy, new, asked, cache, rooms_of(policy, services.counter(policy, plan.counter)))


def turns_for(tx: Tx, services: Services, plans: Sequence[Plan]) -> list[Turn | None]:
    """None for one whose events have been erased."""
    cache = services.follow_erasures(tx)
    found = events.entries_in(tx, [(plan.conversation, plan.seqs + plan.asked) for plan in plans])
    return [turn_from(tx, services, cache, plan, entries) for plan, entries in zip(plans, found, strict=True)]


def turn_from(tx: Tx, services: Services, cache: Cache, plan: Plan, entries: Mapping[int, Entry]) -> Turn | None:
    """None unless the entries hold all of its events."""
    if not entries.keys() >= {*plan.seqs, *plan.asked}:
        return None
    new, asked = ([entries[seq].message for seq in seqs] for seqs in (plan.seqs, plan.asked))
    turn = turn_of(services, cache, plan, services.policy(tx, plan.policy), new, asked)
    origin = contexts.by_id(tx, plan.conversation.tenant, [plan.origin]).get(plan.origin) if plan.origin else None
    if origin and origin.inputs is not None:
        turn.reused, turn.cited = recorded_parts(origin), contexts.unpack(origin.inputs)["cites"]
    return turn


def recorded_parts(row: ContextRow) -> dict[str, Part]:
    recorded = contexts.unpack(row.inputs)["recorded"] if row.inputs is not None else ()
    return {part.name: part for part in map(from_lists, recorded)}


def context_from(turn: Turn, parts: Sequence[Part]) -> Context:
    parts = [part._replace(role=traits_of(part.name).role) for part in parts]
    errors = {part.role: part.error for part in parts}
    if errors.get("history") is not None:
        raise TurnError(f"The history could not be loaded: {errors['history']}")
    own = list({message.seq: message for message in (*turn.asked, *turn.new)}.values())
    summarise = SummaryBuilder.of(turn).text if errors.get("summary", "absent") is None else None
    context = assemble(
        turn.plan, turn.policy, parts, own, rooms=turn.rooms, counter=turn.counter, zone=turn.zone, summarise=summarise
    )
    choice = turn.plan.choice
    chosen = {"assistant": choice.assistant, "assistant_version": choice.version or None, "metadata": choice.metadata}
    return context.model_copy(update=deepcopy(chosen | {"params": choice.options.get("params")}))


def inputs_of(parts: Sequence[Part]) -> Json:
    """Whatever the log cannot give back."""
    return {
        "recorded": [as_lists(part) for part in parts if part.is_recorded],
        "cites": {part.name: part.data["cites"] for part in parts if part.data and "cites" in part.data},
    }


def build_inline(turn: Turn) -> Context:
    return context_from(turn, parts_for([turn], providers_of(turn.policy))[0])
