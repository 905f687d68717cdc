"""Fix what a turn's branches share: its events, what it sees of the log, and where its recent history starts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.positions import as_logged, as_read
from prebrief.pipeline.rules.request.reasoning import call_before
from prebrief.pipeline.rules.request.window import start_position
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Appended, Log
from prebrief.pipeline.steps.choose import Binder, setup_for
from prebrief.pipeline.store import contexts, conversations, edits, events, policies, revisions, turns, user_log
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.events import WindowStart
from prebrief.schemas.base import digest
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.fact import FactChange
from prebrief.schemas.options import NO_CHOICE, Choice
from prebrief.schemas.plan import Conversation, Mode, Plan, PreviousCall, UserVersion
from prebrief.schemas.policy import Policy
from prebrief.schemas.revision import Revised

_MINIMAL_MESSAGES = 2
_BYTES_A_START = 500


class Draft(NamedTuple):
    turn: str
    mode: Mode
    conversation: Conversation
    log_state: LogState
    state_version: int
    new: Sequence[Entry]
    as_of: int
    retry_after: int | None = None
    """For a dead letter that is tried again, the last message that it is to read after."""
    follows_loop: bool = False
    """A turn in a tool loop keeps that loop's policy and model, whatever the settings say by now."""
    choice: Choice = NO_CHOICE
    model: str | None = None


class _Loop(NamedTuple):
    """Where a live tool loop stands."""

    plan: Plan
    """Its last turn's."""
    call: PreviousCall | None


def plan_for(tx: Tx, services: Services, policy: Policy, draft: Draft, users: Mapping[str, UserVersion]) -> Plan:
    """`users` holds the authors of the turn's events."""
    last = draft.new[-1].message
    loop, request = _asked_in(tx, draft)
    origin = loop.plan if loop else None
    retry_after = origin.until[0] if origin and origin.is_retry else draft.retry_after
    until = (last.anchor, last.seq) if retry_after is None else (retry_after, draft.as_of)
    own = {"turn": draft.turn, "seqs": [entry.message.seq for entry in draft.new], "as_of": draft.as_of, "until": until}
    own["counted"] = (draft.log_state.counted_by, draft.log_state.counted_from)
    own |= {"previous": loop and loop.call, "choice": draft.choice, "model": draft.model}
    if origin and draft.follows_loop:
        policy = services.policy(tx, origin.policy)
        own |= {"fallback": origin.fallback, "max_tokens": origin.max_tokens, "model": origin.model}
    is_unchanged = origin and origin.policy == policy.id and origin.conversation == draft.conversation
    if origin and is_unchanged and not _has_lost_facts(tx, origin, users):
        return origin.model_copy(update=own | {"origin": origin.origin or origin.turn, "extractor_failed": False})
    if origin and loop and loop.call and services.policy(tx, origin.policy).model != policy.model:
        # No model can read another's reasoning.
        own["previous"] = loop.call._replace(reasoning_from=last.seq)

    asked = request or draft.new
    counter = services.counter(policy)
    rooms = rooms_of(policy, counter, draft.state_version > 0)
    revised = revisions.of(tx, draft.conversation)
    before, total = asked[0].message.seq, as_read(revised, asked[-1].tokens_before) + asked[-1].message.tokens
    if not request:
        # A tool loop that no user began has only itself before it, and must keep its calls.
        total = 0
    elif retry_after is not None:
        before, total = retry_after + 1, as_read(revised, draft.log_state.tokens)
    position = start_position(rooms, total, as_read(revised, asked[-1].session_position))
    start, skipped = window_start(tx, services, draft.conversation, revised, position, before)
    plan = Plan(
        conversation=draft.conversation,
        mode=draft.mode,
        policy=policy.id,
        counter=counter.name,
        request=[entry.message.seq for entry in request],
        start=start,
        recent_room=rooms.recent if skipped else rooms.whole,
        tokens_before_start=skipped,
        users=[] if draft.log_state.is_temporary else _users_of(tx, draft, asked, users),
        is_group=draft.log_state.is_group_at(draft.as_of),
        state_version=draft.state_version,
        previous_session=_previous_session(tx, draft.conversation, asked),
        extractor_failed=any(entry.unread for entry in draft.new),
        is_retry=retry_after is not None,
        **own,
    )
    return with_last_messages(tx, plan, _MINIMAL_MESSAGES) if policy.strategy == "minimal" else plan


def _has_lost_facts(tx: Tx, plan: Plan, users: Mapping[str, UserVersion]) -> bool:
    """Whether a message that gave one of its facts has been taken back since, in any conversation."""
    moved = [(user, now) for user in plan.users if (now := users.get(user.name, user)).version > user.version]
    rows = [row for user, now in moved for row in edits.of_user(tx, user.pk, user.version, now.version)]
    return any(row.kind == "fact_change" and FactChange.model_validate_json(row.body).retracted for row in rows)


def window_start(
    tx: Tx, services: Services, conversation: Conversation, revised: Sequence[Revised], position: int, before: int
) -> WindowStart:
    """The first message of recent history."""
    if not position:
        return WindowStart(1, 0)
    key, logged = ("start", conversation, position), as_logged(revised, position)
    found: WindowStart | None = services.cache.get(key)
    if found is None or found.seq >= before:
        found = events.window_start(tx, conversation, logged, before)
        if found is not None and found.tokens_before >= logged:
            services.cache.put(key, found, _BYTES_A_START)
    skipped = as_read(revised, found.tokens_before) if found else 0
    return WindowStart(found.seq, skipped) if found and skipped else WindowStart(1, 0)


def with_last_messages(tx: Tx, plan: Plan, count: int) -> Plan:
    """The plan with no more than the last `count` messages as its recent history."""
    before = min(plan.asked, default=plan.start)
    kept = events.preceding(tx, plan.conversation, before, count + 1, plan.start)
    if len(kept) <= count:
        return plan
    (entry,) = events.entries_at(tx, plan.conversation, [kept[0].seq])
    start = kept[1].seq if count else before
    skipped = as_read(revisions.of(tx, plan.conversation), entry.tokens_before) + entry.message.tokens
    return plan.model_copy(update={"start": start, "tokens_before_start": skipped})


def plan_under(tx: Tx, services: Services, plan: Plan, policy: Policy, new: Sequence[Entry] | None = None) -> Plan:
    """The same turn, seeing the same log and facts, under another policy."""
    row = conversations.by_pk(tx, plan.conversation.pk)
    conversation = plan.conversation._replace(generation=row.generation) if row else plan.conversation
    draft = Draft(
        plan.turn,
        plan.mode,
        conversation,
        row.log_state() if row else LogState(),
        plan.state_version,
        new or events.entries_at(tx, conversation, plan.seqs),
        plan.as_of,
        plan.until[0] if plan.is_retry else None,
        choice=plan.choice,
        model=plan.model,
    )
    fresh = plan_for(tx, services, policy, draft, {user.name: user for user in plan.users})
    return fresh.model_copy(
        update={name: getattr(plan, name) for name in ("users", "is_group", "fallback", "max_tokens")}
    )


def recorded_turns(
    tx: Tx, services: Services, policy: Policy, appended: Appended, owner: str | None
) -> list[turns.NewTurn]:
    """A turn for each prompt, which sees only what precedes it. Its id follows from the event and the policy."""
    prompts = [
        (appended.logs[accepted.conversation], entry)
        for accepted, entry in zip(appended.accepted, appended.entries, strict=True)
        if entry is not None and entry.is_prompt
    ]
    if not prompts:
        return []
    tenant, now = prompts[0][0].row.tenant, tx.now()
    users = edits.find_users(tx, tenant, {entry.message.user for _, entry in prompts})
    new, binder = [], Binder(tx, services, tenant, None)
    for log, entry in prompts:
        row, message = log.row, entry.message
        choice, own = _recorded_choice(tx, binder, log, message), policy
        if choice != NO_CHOICE:
            own = setup_for(tx, services, tenant, choice, policy).policy
            policies.save(tx, own, choice)
        turn = digest(tenant, row.name, message.id, own.id)
        draft = Draft(
            turn, "recorded", row.reference, log.state, row.state_version, [entry], message.seq, choice=choice
        )
        new.append(turns.NewTurn(plan_for(tx, services, own, draft, users), message.at, now, owner=owner))
    return new


def _recorded_choice(tx: Tx, binder: Binder, log: Log, message: Message) -> Choice:
    """As things stood at that message, though the log has gone on since."""
    conversation = log.row.reference
    assistant = log.state.assistant and events.last_assistant(tx, conversation, message.seq)
    asked = [message] if message.role == "user" else events.at_seqs(tx, conversation, [message.anchor])
    return binder.bind(conversation, assistant, asked[0].choice if asked else None)


def loop_of(tx: Tx, conversation: Conversation, results: Sequence[Entry]) -> Plan | None:
    """That of the live turn whose answer made the calls."""
    asked = events.last_user_entry(tx, conversation, results[-1].message.anchor)
    row = asked and turns.last_of_loop(tx, conversation.pk, asked.message.seq, results[0].message.seq)
    return row.plan() if row else None


def _asked_in(tx: Tx, draft: Draft) -> tuple[_Loop | None, Sequence[Entry]]:
    """The user's messages that a turn answers."""
    last, pk = draft.new[-1].message, draft.conversation.pk
    if last.role == "user":
        return None, draft.new
    asked = events.last_user_entry(tx, draft.conversation, last.anchor)
    if asked is None:
        return None, []
    row = turns.last_of_loop(tx, pk, asked.message.seq, draft.new[0].message.seq) if draft.mode == "live" else None
    if row is None:
        return None, [asked]
    plan = row.plan()
    call = next((call_before(stored.context(), plan) for stored in contexts.by_pk(tx, [row.pk])), None)
    return _Loop(plan, call), events.entries_at(tx, draft.conversation, plan.asked)


def _users_of(tx: Tx, draft: Draft, asked: Sequence[Entry], users: Mapping[str, UserVersion]) -> list[UserVersion]:
    chosen: dict[str, UserVersion] = {}
    for entry in reversed(asked):
        if (user := users.get(entry.message.user)) is not None and user.name not in chosen:
            if draft.mode == "recorded":
                place = user_log.first_place(tx, user.pk, draft.conversation.pk, entry.message.seq)
                user = user._replace(version=entry.author_version, place=place)
            chosen[user.name] = user
    return list(chosen.values())


def _previous_session(tx: Tx, conversation: Conversation, asked: Sequence[Entry]) -> int | None:
    session = asked[-1].message.session
    if session == 1 or all(entry.message.seq != session for entry in asked):
        return None
    return next((message.session for message in events.preceding(tx, conversation, session, 1)), None)
