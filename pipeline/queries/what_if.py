"""Contexts that are built only to be looked at. No event, turn, fact or policy is stored for them."""

from dataclasses import replace
from typing import NamedTuple

from prebrief.pipeline.admin.replay import built_afresh, turn_again
from prebrief.pipeline.memory.extract_facts import changes_from
from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.memory.user_memory import memory_with
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.registry import Bound, rooms_of
from prebrief.pipeline.providers.run import part_of
from prebrief.pipeline.queries.why import Case
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import prepare
from prebrief.pipeline.steps.build import build_inline, context_from
from prebrief.pipeline.steps.focus import decided_again
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.preview import next_turn
from prebrief.pipeline.store import events
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event, as_event
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import Point, ProviderSettings

MOST_FOLDED = 3000
"""Messages that a trial summarises anew without being asked to."""


class Provided(NamedTuple):
    text: str
    """Its items, one after another. Empty if it was not included, or had nothing to say."""
    context: Context
    """The request and receipt that the message would get if this were the only provider."""


def previewed(services: Services, tenant: str, event: Event, policy: Policy, *, exact: bool = False) -> Case:
    turn = next_turn(services, tenant, event, policy)
    turn.stand_in_room = None if exact else _stand_in_room(turn, services.settings.policy)
    return Case(build_inline(turn), turn.plan, turn)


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
    turn.stand_in_room = None if exact else _stand_in_room(turn, real)
    return Case(built_afresh(turn, row), turn.plan, turn)


def _stand_in_room(turn: Turn, usual: Policy) -> int | None:
    """A budget that a conversation has never had needs a summary rolled from its first message."""
    builder, start, room = SummaryBuilder.of(turn), turn.plan.start, rooms_of(usual, turn.counter).summary
    if start <= MOST_FOLDED or not room or builder.room in (0, room) or turn.policy.strategy == "minimal":
        return None
    unrolled = builder.unrolled(start)
    return room if unrolled > MOST_FOLDED and replace(builder, room=room).unrolled(start) < unrolled else None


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
        memory_with(services, user, unsaved if user.name == real.user else (), turn.view, (name, real.id))
        for user in plan.users
    ]
    return changed
