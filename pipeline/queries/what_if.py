"""Contexts that are built only to be looked at. No event, turn, fact or policy is stored for them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from prebrief.pipeline.admin.replay import built_afresh, turn_again
from prebrief.pipeline.memory.extract_facts import changes_from
from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.memory.user_memory import memory_with
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.registry import Bound, rooms_of
from prebrief.pipeline.providers.run import part_of
from prebrief.pipeline.rules.explain.reasons import Evidence
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import prepare
from prebrief.pipeline.steps.build import build_inline, context_from
from prebrief.pipeline.steps.focus import decided_again
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.preview import next_turn
from prebrief.pipeline.store import conversations, events
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.schemas.context import Context
from prebrief.schemas.errors import BudgetError, InputError, TurnError
from prebrief.schemas.event import Event, as_event
from prebrief.schemas.fact import Fact
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import Point, ProviderSettings

MOST_FOLDED = 3000
"""Messages that a trial summarises anew without being asked to."""


class Provided(NamedTuple):
    text: str
    """Its items, one after another. Empty if it was not included, or had nothing to say."""
    context: Context
    """The request and receipt that the message would get if this were the only provider."""


@dataclass
class Case:
    """A context, stored or previewed, with the turn that it was built from."""

    context: Context
    plan: Plan
    turn: Turn | None
    """None once its events have been erased."""
    under: Callable[[Policy], Turn | None] = field(repr=False)
    build: Callable[[Turn], Context] = field(repr=False)
    """With `under`, how it is built again under another policy."""

    def tried(self, policy: Policy, *, most_folded: float = MOST_FOLDED, pinned: str | None = None) -> "Case | None":
        """None if it cannot be built so. `pinned` is the id of a fact to take as pinned."""
        try:
            if self.turn is None or (turn := self.under(policy)) is None:
                return None
            turn.stand_in_room = _stand_in_room(turn, self.turn.policy, most_folded)
            turn.facts = [
                each.model_copy(update={"pinned": True}) if each.id == pinned else each for each in turn.facts
            ]
            return replace(self, context=self.build(turn), plan=turn.plan, turn=turn)
        except (BudgetError, TurnError):
            return None

    @cached_property
    def facts(self) -> list[tuple[Fact, Fact | None]]:
        user_memories = self.turn.user_memories if self.turn else []
        current: list[tuple[Fact, Fact | None]] = [(fact, None) for each in user_memories for fact in each.current]
        return [*current, *(pair for each in user_memories for pair in each.past)]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.context, self.plan, self.facts)


def stored_case(services: Services, row: ContextRow) -> Case:
    turn = turn_again(services, row)
    if turn is not None:
        # After an erasure only the new generation has an index, and ranking under the old one would build another.
        with services.database.read() as tx:
            now = conversations.by_pk(tx, turn.plan.conversation.pk)
        if now is not None:
            turn.plan = turn.plan.model_copy(
                update={"conversation": turn.plan.conversation._replace(generation=now.generation)}
            )
    return Case(row.context(), row.plan(), turn, *_ways_to_build(services, row))


def _ways_to_build(
    services: Services, row: ContextRow
) -> tuple[Callable[[Policy], Turn | None], Callable[[Turn], Context]]:
    def under(policy: Policy) -> Turn | None:
        return None if row.inputs is None else turn_again(services, row, policy)

    return under, partial(built_afresh, row=row)


def previewed(services: Services, tenant: str, event: Event, policy: Policy, *, exact: bool = False) -> Case:
    turn = next_turn(services, tenant, event, policy)
    turn.stand_in_room = None if exact else _stand_in_room(turn, services.settings.policy, MOST_FOLDED)
    return Case(build_inline(turn), turn.plan, turn, partial(next_turn, services, tenant, event), build_inline)


def with_provider_alone(
    services: Services, tenant: str, provider: Provider, event: Event, policy: Policy, point: Point
) -> Provided:
    turn = next_turn(services, tenant, event, policy, point)
    is_included = point in provider.points and provider.include(turn)
    bound = Bound(provider.name, provider, ProviderSettings(), is_recorded=True)
    parts = [part] if (part := part_of(bound, provider.build(turn) if is_included else None)) else []
    return Provided("\n".join(piece.text for each in parts for piece in each.pieces), context_from(turn, parts))


def what_if(
    services: Services, row: ContextRow, policy: Policy, text: str | None = None, *, exact: bool = False
) -> Case:
    """A stored turn under a policy and, if `text` is given, with those words as its newest message."""
    turn = turn_again(services, row, policy) if row.inputs is not None else None
    if turn is None:
        raise InputError("The turn's inputs have expired or were erased. Preview a next message instead.")
    if text is not None:
        turn = _reworded(turn, text)
    with services.database.read() as tx:
        real = services.policy(tx, row.plan().policy)
    turn.stand_in_room = None if exact else _stand_in_room(turn, real, MOST_FOLDED)
    return Case(built_afresh(turn, row), turn.plan, turn, *_ways_to_build(services, row))


def _stand_in_room(turn: Turn, usual: Policy, most: float) -> int | None:
    """A budget that a conversation has never had needs a summary rolled from its first message."""
    builder, start, room = SummaryBuilder.of(turn), turn.plan.start, rooms_of(usual, turn.counter).summary
    if start <= most or not room or builder.room in (0, room) or turn.policy.strategy == "minimal":
        return None
    unrolled = builder.unrolled(start)
    return room if unrolled > most and replace(builder, room=room).unrolled(start) < unrolled else None


def _reworded(turn: Turn, text: str) -> Turn:
    services, real, name = turn.services, turn.new[-1], turn.conversation
    if real.role != "user":
        raise InputError("This turn answers a tool result. Change the message in the turn that began the tool loop.")
    prepared = prepare(services, as_event({"conversation": name, "text": text, "speaker": real.speaker}))
    message = real._replace(text=prepared.event.text or "", tokens=prepared.tokens)
    with services.database.read() as tx:
        *others, last = events.entries_at(tx, turn.plan.conversation, turn.plan.seqs)
        entries = [*others, last._replace(message=message, unread=prepared.noticed.failed)]
        plan = plan_under(tx, services, turn.plan, turn.policy, entries)
    new = [entry.message for entry in entries]
    changed = decided_again(replace(turn, plan=plan, new=new, asked=new), turn.plan.decision)

    # Had "I moved to Lyon" never been said, the home before it would still be current.
    unsaved = changes_from(prepared.noticed, name, message)
    changed.user_memories = [
        memory_with(services, turn.cache, user, unsaved if user.name == real.user else (), turn.view, (name, real.id))
        for user in plan.users
    ]
    return changed
