"""Fix what a turn's branches share: its events, what it sees of the log, and where its recent history starts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.request.window import Rooms, start_position
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import Appended
from prebrief.pipeline.store import conversations, edits, events, turns
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.events import WindowStart
from prebrief.schemas.base import digest
from prebrief.schemas.event import Entry
from prebrief.schemas.plan import Conversation, Mode, Plan, UserVersion
from prebrief.schemas.policy import Policy

_MINIMAL_MESSAGES = 2
_BYTES_A_START = 300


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


def plan_for(tx: Tx, services: Services, policy: Policy, draft: Draft, users: Mapping[str, UserVersion]) -> Plan:
    """`users` holds the authors of the turn's events."""
    last = draft.new[-1].message
    origin, request = _request_of(tx, draft)
    retry_after = origin.until[0] if origin and origin.is_retry else draft.retry_after
    until = (last.anchor, last.seq) if retry_after is None else (retry_after, draft.as_of)
    own = {"turn": draft.turn, "seqs": [entry.message.seq for entry in draft.new], "as_of": draft.as_of, "until": until}
    own["counted"] = (draft.log_state.counted_by, draft.log_state.counted_from)
    if origin and origin.policy == policy.id and origin.conversation == draft.conversation:
        return origin.model_copy(update=own | {"origin": origin.turn, "extractor_failed": False})

    asked = request or draft.new
    counter = services.counter(policy)
    rooms = rooms_of(policy, counter, draft.state_version > 0)
    before, total = asked[0].message.seq, asked[-1].tokens_before + asked[-1].message.tokens
    if not request:
        # A tool loop that no user began has only itself before it, and must keep its calls.
        total = 0
    elif retry_after is not None:
        before, total = retry_after + 1, draft.log_state.tokens
    start, skipped = window_start(tx, services, draft.conversation, rooms, total, asked[-1].session_position, before)
    plan = Plan(
        conversation=draft.conversation,
        mode=draft.mode,
        policy=policy.id,
        counter=counter.name,
        request=[entry.message.seq for entry in request],
        start=start,
        recent_room=rooms.recent if skipped else rooms.whole,
        tokens_before_start=skipped,
        users=_users_of(draft, asked, users),
        is_group=draft.log_state.is_group_at(draft.as_of),
        state_version=draft.state_version,
        previous_session=_previous_session(tx, draft.conversation, asked),
        extractor_failed=any(entry.unread for entry in draft.new),
        is_retry=retry_after is not None,
        **own,
    )
    return with_last_messages(tx, plan, _MINIMAL_MESSAGES) if policy.strategy == "minimal" else plan


def window_start(
    tx: Tx, services: Services, conversation: Conversation, rooms: Rooms, total: int, session_position: int, before: int
) -> WindowStart:
    """The first message of recent history."""
    position = start_position(rooms, total, session_position)
    if not position:
        return WindowStart(1, 0)
    key = ("start", conversation.pk, conversation.generation, position)
    found: WindowStart | None = services.cache.get(key)
    if found is None or found.seq >= before:
        found = events.window_start(tx, conversation.pk, position, before)
        if found is not None and found.tokens_before >= position:
            services.cache.put(key, found, _BYTES_A_START)
    return found if found is not None and found.tokens_before else WindowStart(1, 0)


def with_last_messages(tx: Tx, plan: Plan, count: int) -> Plan:
    """The plan with no more than the last `count` messages as its recent history."""
    before = min(plan.asked, default=plan.start)
    kept = events.preceding(tx, plan.conversation.pk, before, count + 1, plan.start)
    if len(kept) <= count:
        return plan
    (entry,) = events.entries_at(tx, plan.conversation.pk, [kept[0].seq])
    start = kept[1].seq if count else before
    return plan.model_copy(update={"start": start, "tokens_before_start": entry.tokens_before + entry.message.tokens})


def plan_under(tx: Tx, services: Services, plan: Plan, policy: Policy, new: Sequence[Entry] | None = None) -> Plan:
    """The same turn, seeing the same log and facts, under another policy."""
    row = conversations.by_pk(tx, plan.conversation.pk)
    conversation = row.reference if row else plan.conversation
    draft = Draft(
        plan.turn,
        plan.mode,
        conversation,
        row.log_state() if row else LogState(),
        plan.state_version,
        new or events.entries_at(tx, conversation.pk, plan.seqs),
        plan.as_of,
        plan.until[0] if plan.is_retry else None,
    )
    fresh = plan_for(tx, services, policy, draft, {user.name: user for user in plan.users})
    return fresh.model_copy(update={"users": plan.users, "is_group": plan.is_group})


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
    new = []
    for log, entry in prompts:
        row, message = log.row, entry.message
        turn = digest(tenant, row.name, message.id, policy.id)
        draft = Draft(turn, "recorded", row.reference, log.state, row.state_version, [entry], message.seq)
        new.append(turns.NewTurn(plan_for(tx, services, policy, draft, users), message.at, now, owner=owner))
    return new


def _request_of(tx: Tx, draft: Draft) -> tuple[Plan | None, Sequence[Entry]]:
    """The user's messages that a turn answers, and in a live tool loop the plan of the turn that they began."""
    last, pk = draft.new[-1].message, draft.conversation.pk
    if last.role == "user":
        return None, draft.new
    asked = events.last_user_entry(tx, pk, last.anchor)
    if asked is None:
        return None, []
    row = turns.holding(tx, pk, asked.message.seq) if draft.mode == "live" else None
    if row is None:
        return None, [asked]
    origin = row.plan()
    return origin, events.entries_at(tx, pk, origin.asked)


def _users_of(draft: Draft, asked: Sequence[Entry], users: Mapping[str, UserVersion]) -> list[UserVersion]:
    chosen: dict[str, UserVersion] = {}
    for entry in reversed(asked):
        if (user := users.get(entry.message.user)) is not None:
            chosen.setdefault(
                user.name, user._replace(version=entry.author_version) if draft.mode == "recorded" else user
            )
    return list(chosen.values())


def _previous_session(tx: Tx, conversation: Conversation, asked: Sequence[Entry]) -> int | None:
    session = asked[-1].message.session
    if session == 1 or all(entry.message.seq != session for entry in asked):
        return None
    return next((message.session for message in events.preceding(tx, conversation.pk, session, 1)), None)
