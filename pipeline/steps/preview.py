"""The context that an event would get as the next message. It adds no event and no turn."""

from prebrief.pipeline.memory.extract_facts import changes_from
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import EVERY_POINT
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import assistant_of, prepare
from prebrief.pipeline.steps.build import build_inline, turn_of
from prebrief.pipeline.steps.choose import Binder, check_options, given_with, in_a_loop, setup_for
from prebrief.pipeline.steps.focus import decided
from prebrief.pipeline.steps.plan import Draft, plan_for, with_last_messages
from prebrief.pipeline.store import blobs, conversations, edits, events, turns
from prebrief.schemas.caller import Caller
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event
from prebrief.schemas.plan import Conversation, UserVersion
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import Point


def preview(
    services: Services,
    tenant: str,
    event: Event,
    point: Point = "turn",
    caller: Caller | None = None,
    **changes: object,
) -> Context:
    """`changes` to the policy outrank the event's assistant and options."""
    check_options(services, None if caller else event.options)
    given = given_with(event)
    with services.database.read() as tx:
        row = conversations.find_row(tx, tenant, event.conversation)
        (binder := Binder(tx, services, tenant, None, caller)).check(event.assistant)
        assistant = event.assistant or (assistant_of(row.log_state(), row.stored_route()) if row else None)
        choice = binder.bind(
            row.reference if row else Conversation(0, tenant, event.conversation), assistant, given.choice
        )
        if row and (call := row.log_state().calls.get(event.tool_call_id or "")):
            loop = turns.last_of_loop(tx, row.pk, call[0], call[1])
            choice = in_a_loop(loop.plan().choice, choice, [given.choice or {}]) if loop else choice
        policy = setup_for(tx, services, tenant, choice, unsaved=given.blobs, is_sender=True).policy.changed(**changes)
    turn = next_turn(services, tenant, event, policy, point)
    turn.plan = turn.plan.model_copy(update={"choice": choice})
    context = build_inline(turn)
    with services.database.read() as tx:
        return blobs.with_attachments(tx, context, given.blobs)


def next_turn(services: Services, tenant: str, event: Event, policy: Policy, point: Point = "turn") -> Turn:
    if event.role == "assistant":
        raise InputError("An assistant's message gets no context. Preview a user's message, or a tool result.")
    if point not in EVERY_POINT:
        raise InputError(f'There is no point "{point}". Choose from {", ".join(EVERY_POINT)}.')
    if point != "turn" and policy.strategy != "full":
        # A point makes its own choice of providers.
        policy = policy.changed(strategy="full")
    has_history = any(
        bound.traits.role == "history" and point in bound.provider.points for bound in providers_of(policy)
    )
    prepared = prepare(services, event)
    with services.database.read() as tx:
        cache, row = services.follow_erasures(tx), conversations.find_row(tx, tenant, event.conversation)
        conversation = row.reference if row else Conversation(0, tenant, event.conversation)
        log_state, seq = (row.log_state(), row.head + 1) if row else (LogState(), 1)
        if event.role == "tool" and event.tool_call_id not in log_state.calls:
            raise InputError(f'field "tool_call_id": the conversation has no open call "{event.tool_call_id}".')
        if event.role == "user":
            assistant = event.assistant or assistant_of(log_state, row and row.stored_route())
            log_state.space = Binder(tx, services, tenant, None).space(conversation, assistant)
        entry, _ = log_state.place(
            event,
            prepared.id,
            seq,
            0.0 if event.at else tx.now(),
            prepared.tokens,
            None,
            services.settings.session_hours * 3600,
        )
        message = entry.message
        users = {message.user: UserVersion(message.user, 0, 0)} | edits.find_users(tx, tenant, [message.user])
        entry = entry._replace(unread=prepared.noticed.failed)
        draft = Draft("preview", "preview", conversation, log_state, row.state_version if row else 0, [entry], seq)
        plan = plan_for(tx, services, policy, draft, users).model_copy(update={"point": point})
        # With no recent messages, the summary and recall must cover them all.
        plan = plan if has_history else with_last_messages(tx, plan, 0)
        asked = [message] if event.role == "user" else events.at_seqs(tx, conversation, plan.asked)
    turn = turn_of(services, cache, plan, policy, [message], asked)
    turn.unsaved = changes_from(prepared.noticed, event.conversation, message) if plan.users else ()
    return decided([turn])[0]
