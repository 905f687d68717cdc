"""Edit, rewind, regenerate and cancel: each changes the log, and then the turn that was open."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from pydantic import ValidationError

from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import claim, close
from prebrief.pipeline.steps.append import Arrival, append, assistant_of, prepare
from prebrief.pipeline.steps.choose import bound_again, choice_in_history
from prebrief.pipeline.steps.outbox import reading_jobs
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.recall_tool import copies_of
from prebrief.pipeline.steps.revise import outdate, revise, revision
from prebrief.pipeline.store import conversations, edits, events, inbox, jobs, revisions, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import explain, storable
from prebrief.schemas.errors import ConflictError, InputError, NotFoundError
from prebrief.schemas.event import Accepted, Entry, Message, as_event
from prebrief.schemas.fact import Edit
from prebrief.schemas.options import Choice
from prebrief.schemas.plan import Posted
from prebrief.schemas.revision import WITHHELD, Revision


def edit(services: Services, tenant: str, conversation: str, message: str, text: str, edit_id: str | None) -> str:
    """Returns its status. Of two with one `edit_id`, the second is a repeat."""
    text = as_event({"conversation": conversation, "text": text}).text or ""
    with _changing(services, tenant, conversation) as (tx, row, posted):
        old = _named(tx, row, message).message
        wanted = revision(row, tx.now(), _revision("edit", message, text), edit_id or uuid.uuid4().hex[:16])
        if old.text == text or revisions.has(tx, row.pk, wanted.id):
            return "repeat"
        return reword(tx, services, row, old, wanted, posted)


def reword(tx: Tx, services: Services, row: ConversationRow, old: Message, wanted: Edit, posted: list[Posted]) -> str:
    for search in copies_of(row.name, old, [old.text], events.searches_after(tx, row.reference, old.seq)):
        outdate(tx, services, row, search, tx.now())
    jobs.add(tx, reading_jobs(services.settings, row, old))
    return apply(tx, services, row.tenant, wanted, posted)


def rewind(services: Services, tenant: str, conversation: str, message: str) -> None:
    with _changing(services, tenant, conversation) as (tx, row, posted):
        _named(tx, row, message)
        apply(tx, services, tenant, revision(row, tx.now(), _revision("rewind", message)), posted)


def regenerate(services: Services, tenant: str, conversation: str) -> Accepted:
    with _changing(services, tenant, conversation) as (tx, row, posted):
        prompt, after = _last_prompt(tx, row)
        if after:
            revise(tx, services, tenant, revision(row, tx.now(), _revision("rewind", after[0].id)))
            row = conversations.get_row(tx, tenant, row.name)
        if not inbox.holds(tx, row.pk, prompt.seq):
            posted += ask_again(tx, services, row, prompt)
    return Accepted(conversation=row.name, id=prompt.id, status="stored", seq=prompt.seq)


def ask_again(
    tx: Tx, services: Services, row: ConversationRow, prompt: Message, anew: Choice | None = None
) -> list[Posted]:
    """With the choice that it had, unless it is made `anew`. A message that came as history has had no turn."""
    turn, other = turns.holding(tx, row.pk, prompt.seq), turns.by_pk(tx, row.open_turn)
    posted = close.cancel(tx, row, other) if other and other != turn else []
    plan = turn.plan() if turn else None
    seqs = plan.seqs if plan else [prompt.seq]
    messages = events.between(
        tx, row.reference, min(prompt.anchor, *(plan.asked if plan else ()), *seqs), prompt.seq + 1
    )
    _bring_back(tx, services, row, messages)
    if anew is None:
        choice = plan.choice if plan else choice_in_history(tx, services, prompt.choice)
        choice = choice.model_copy(update={"assistant": assistant_of(row.log_state(), row.stored_route())})
        anew = bound_again(tx, services, row.reference, choice)
    return posted + close.start_anew(tx, row, turn, [each for each in messages if each.seq in seqs], anew)


def cancel(services: Services, tenant: str, turn_id: str, text: str | None) -> None:
    """A turn that has already ended stays as it is."""
    with services.database.read() as tx:
        row = conversations.by_pk(tx, turns.get(tx, tenant, turn_id).conversation)
    with _changing(services, tenant, row.name if row else "") as (tx, row, posted):
        posted += _cancel(tx, services, row, turns.get(tx, tenant, turn_id), text)


def cancel_event(services: Services, tenant: str, conversation: str, event_id: str, text: str | None) -> str:
    """The turn that holds an event, or the last of its tool loop; made here if it still waits. Returns its id."""
    with _changing(services, tenant, conversation) as (tx, row, posted):
        seq = _named(tx, row, event_id).message.seq
        turn = turns.holding(tx, row.pk, seq)
        asked = turn.plan().asked[-1] if turn and turn.plan().asked else None
        for burst in claim.bursts_of(tx, row):
            is_round = burst[0].anchor != burst[0].seq
            if any(each.seq == seq or (each.anchor == asked and not each.is_retry) for each in burst):
                claim.take_early(tx, services, row, [each for each in burst if is_round or each.seq <= seq])
        turn = turns.last_of_loop(tx, row.pk, asked, row.head + 1) if asked else None
        if (turn := turn or turns.holding(tx, row.pk, seq)) is None:
            raise ConflictError(f'Event "{event_id}" has no live turn to cancel.')
        posted += _cancel(tx, services, row, turn, text)
    return turn.id


def interrupt(tx: Tx, services: Services, tenant: str, event: Accepted) -> list[Posted]:
    """Cancel every turn that would come before the event's own, and give up the calls that wait for results."""
    row = conversations.get_row(tx, tenant, event.conversation)
    if row.held_until is not None:
        conversations.save(tx, [row._replace(held_until=tx.now())], "held_until")
    ahead = [turn] if (turn := turns.by_pk(tx, row.open_turn)) else []
    if event.seq and inbox.holds(tx, row.pk, event.seq):
        for burst in takewhile(lambda own: all(each.seq != event.seq for each in own), claim.bursts_of(tx, row)):
            ahead += claim.take_early(tx, services, row, burst)
    return [posted for turn in ahead for posted in _cancel(tx, services, row, turn, None)]


def apply(tx: Tx, services: Services, tenant: str, wanted: Edit, posted: list[Posted]) -> str:
    """Returns its status, and adds the stream entries that it voids to `posted`."""
    status = revise(tx, services, tenant, wanted)
    row = conversations.find_row(tx, tenant, wanted.conversation or "")
    if status != "stored" or row is None or (turn := turns.by_pk(tx, row.open_turn)) is None:
        return status
    plan = turn.plan()
    left = events.at_seqs(tx, row.reference, plan.seqs)
    if len(left) == len(plan.seqs):
        users = edits.find_users(tx, tenant, [user.name for user in plan.users])
        changes = {"conversation": row.reference, "users": [users.get(user.name, user) for user in plan.users]}
        fresh = plan_under(tx, services, plan.model_copy(update=changes), services.policy(tx, plan.policy))
        turns.requeue(tx, turn.pk, 0, None, fresh)
        posted += close.posted([turn])
    elif left and left[-1].role == "user":
        posted += close.start_anew(tx, row, turn, left, plan.choice)
    else:
        posted += close.cancel(tx, row, turn)
    return status


@contextmanager
def _changing(services: Services, tenant: str, name: str) -> Iterator[tuple[Tx, ConversationRow, list[Posted]]]:
    name, posted = storable(str(name)), list[Posted]()
    with services.database.write() as tx:
        row = conversations.lock_named(tx, tenant, [name], create=False).get(name)
        if row is None:
            raise NotFoundError(f'There is no conversation "{name}".')
        yield tx, row, posted
    services.wake()
    services.withdraw(posted)


def _revision(kind: str, message: str, text: str | None = None) -> Revision:
    try:
        return Revision.model_validate({"kind": kind, "message": message, "text": text})
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _named(tx: Tx, row: ConversationRow, message: str) -> Entry:
    if (entry := events.entry_named(tx, row.reference, storable(str(message)))) is None:
        raise NotFoundError(
            f'Conversation "{row.name}" has no message "{storable(str(message))}", or it was set aside.'
        )
    return entry


def _last_prompt(tx: Tx, row: ConversationRow) -> tuple[Message, list[Message]]:
    """The last message that a model has answered or is to answer, and all that is read after it."""
    user = events.last_user_entry(tx, row.reference, row.head)
    if user is None:
        raise ConflictError(f'Conversation "{row.name}" has no message of a user\'s to answer again.')
    tail = sorted(
        events.read_from(tx, row.reference, user.message), key=lambda each: (each.message.anchor, each.message.seq)
    )
    at = max(n for n, entry in enumerate(tail) if entry.is_prompt or not n)
    return tail[at].message, [entry.message for entry in tail[at + 1 :]]


def _bring_back(tx: Tx, services: Services, row: ConversationRow, messages: Sequence[Message]) -> None:
    """What a model refused was withheld. Asked for another answer, it is shown the words again."""
    for message in (each for each in messages if each.text == WITHHELD):
        text = [events.at_seqs(tx, row.pk, [message.seq])[0].text, *revisions.texts_of(tx, row.pk, message.seq)][-1]
        revise(tx, services, row.tenant, revision(row, tx.now(), _revision("edit", message.id, text)))
        jobs.add(tx, reading_jobs(services.settings, row, message))


def _cancel(tx: Tx, services: Services, row: ConversationRow, turn: turns.TurnRow, text: str | None) -> list[Posted]:
    if turn.due_at is None:
        return []
    if turn.mode == "live" and (reply := events.replies_to(tx, [key := (row.pk, turn.last_seq)]).get(key)):
        # The open turn finds its reply at the join. No revision would reach one that was made out of its order.
        if turn.pk != row.open_turn:
            turns.cancel(tx, turn, reply.message.seq)
        return []
    if turn.mode != "live":
        raise ConflictError(f'Turn "{turn.id}" is of recorded traffic, and only a live turn can be cancelled.')
    reply_seq = None
    if text is not None:
        (last,) = events.at_seqs(tx, row.pk, [turn.last_seq])
        fields = {"conversation": row.name, "role": "assistant", "id": close.reply_id(turn.id), "reply_to": last.id}
        seen = as_event(fields | {"text": text})
        # As history, since the user has it already and no channel is to send it.
        if (seen.text or "").strip():
            reply_seq = (
                append(tx, services, row.tenant, [prepare(services, seen)], Arrival(is_live=False)).accepted[0].seq
            )
    return close.cancel(tx, row, turn, reply_seq)
