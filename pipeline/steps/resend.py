"""Take in a request of the gateway: store what its history adds to the log, and start its turn."""

import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from prebrief.pipeline.adapters.feeds import feed_name
from prebrief.pipeline.memory import threads
from prebrief.pipeline.memory.extract_facts import NOTHING
from prebrief.pipeline.memory.threads import Place, Sought
from prebrief.pipeline.rules import resent
from prebrief.pipeline.rules.event_order import as_message
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import take_back
from prebrief.pipeline.steps.append import Arrival, Prepared, append, assistant_of, prepare
from prebrief.pipeline.steps.choose import Binder, given_with, sender_of
from prebrief.pipeline.steps.revise import revise, revision
from prebrief.pipeline.store import blobs, conversations, events, inbox, marks, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json, digest
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.event import Accepted, Event, Message, as_event
from prebrief.schemas.options import Options
from prebrief.schemas.revision import Revision

# A caller that hangs up and asks again can be quicker than the cancel of its first call.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 0.3, 0.03
_FROM_A_RESPONSE = 200


class Request(NamedTuple):
    history: Sequence[Event]
    """Their conversation is not known yet. The last is a user's message or a tool's result."""
    options: Options
    caller: Caller
    digest: str
    user: str | None = None
    conversation: str | None = None
    assistant: str | None = None
    previous: str | None = None
    """A turn, whose conversation up to its reply comes before the history."""


class Taken(NamedTuple):
    accepted: Accepted
    feed: str


def located(tx: Tx, tenant: str, request: Request) -> tuple[Request, Sought]:
    """With its whole history, and its scope."""
    scope = digest(tenant, request.user, request.conversation, request.caller.remembers)
    name = request.conversation if request.caller.remembers else None
    within = None
    if request.previous is not None:
        request, within, scope = _after_its_response(tx, tenant, request)
    prints = [resent.print_of(as_message(event)) for event in request.history]
    request = request._replace(caller=request.caller.model_copy(update={"scope": scope}))
    return request, Sought(tenant, scope, name, prints, resent.voice_of(request.options.system), within)


def resend(services: Services, tenant: str, request: Request) -> Taken:
    with services.database.read() as tx:
        request, sought = located(tx, tenant, request)
    request = request._replace(caller=request.caller.model_copy(update={"feed": uuid.uuid4().hex}))
    arrival, patient_until = Arrival(quiet_seconds=0, sender=sender_of(services), caller=request.caller), None
    while True:
        with services.database.read() as tx:
            closest, place = threads.place_for(tx, sought)
            if joined := _joined(tx, services, request, closest):
                return joined
        patient_until = patient_until or time.monotonic() + _PATIENCE_SECONDS
        if closest.is_busy and closest.known and time.monotonic() < patient_until:
            time.sleep(_PAUSE_SECONDS)
            continue
        items = [_prepared(services, request, event) for event in new_events(request, place)]
        with services.database.write() as tx:
            (row,) = conversations.lock_named(tx, tenant, [place.name]).values()
            was = (place.row.head, place.row.revision) if place.row else (0, 0)
            if (row.head, row.revision) != was or threads.is_busy(tx, row):
                continue
            taken = _Taking(tx, services, request, sought, arrival).of(row, place, items)
        services.wake()
        if request.conversation and place.known and not place.is_branch:
            _set_side_calls_aside(services, sought, row)
        return taken


def new_events(request: Request, place: Place) -> list[Event]:
    """What the log lacks. A result names its call as the log does, since frameworks rename them."""
    ids: dict[str | None, str] = {}
    if place.known and (logged := next((each for each in reversed(place.shared) if each.role != "tool"), None)):
        theirs = next((each for each in reversed(request.history[: place.known]) if each.role != "tool"), None)
        ours = [call["id"] for call in resent.callers_calls(logged)]
        ids = dict(zip([call.id for call in (theirs and theirs.tool_calls) or ()], ours, strict=False))
    new = []
    for event in request.history[place.known :]:
        ids = {} if event.tool_calls else ids
        own = {
            "conversation": place.name,
            "user": request.user,
            "tool_call_id": ids.get(event.tool_call_id, event.tool_call_id),
        }
        new.append(event.model_copy(update=own))
    if new:
        new[-1] = new[-1].model_copy(update={"options": request.options, "assistant": request.assistant})
    return new


def _prepared(services: Services, request: Request, event: Event) -> Prepared:
    item = prepare(services, event)
    return item if request.caller.remembers else item._replace(noticed=NOTHING)


def _after_its_response(tx: Tx, tenant: str, request: Request) -> tuple[Request, int, str]:
    turn = turns.find(tx, tenant, request.previous or "")
    plan = turn and turn.plan()
    if not turn or not plan or not plan.choice.caller:
        raise NotFoundError("There is no response with that previous_response_id.")
    read = events.preceding(tx, plan.conversation, (turn.reply_seq or turn.last_seq) + 1, _FROM_A_RESPONSE)
    log = resent.as_the_caller_saw(threads.as_sent(tx, turn.conversation, read))
    user = next((each.user for each in reversed(log) if each.user != plan.conversation.name), None)
    if request.user and user and request.user != user:
        raise NotFoundError("There is no response with that previous_response_id.")
    history = [*(_as_event(tx, each) for each in log), *request.history]
    return request._replace(history=history, user=request.user or user), turn.conversation, plan.choice.caller.scope


def _as_event(tx: Tx, message: Message) -> Event:
    fields: Json = {name: getattr(message, name) for name in ("role", "text", "tool_call_id", "extra")}
    files = events.from_blobs(tx, message._replace(choice=None))
    return as_event(fields | files | {"conversation": "-", "tool_calls": resent.callers_calls(message)})


def _joined(tx: Tx, services: Services, request: Request, place: Place) -> Taken | None:
    """The same unstreamed request, sent again because its SDK timed out, gets the answer that is already paid for."""
    if place.row is None or place.known < len(request.history) or place.edits or request.caller.stream:
        return None
    prompt = place.shared[-1]
    mark = marks.requests_at(tx, place.row.pk, [prompt.seq]).get(prompt.seq)
    if mark is None or mark.request != request.digest or mark.feed is None:
        return None
    items = [] if place.is_busy else services.feeds.kept(mark.feed)
    if place.is_busy or (any(item.get("end") for item in items) and not any("delivered" in item for item in items)):
        return Taken(Accepted(conversation=place.name, id=prompt.id, status="repeat", seq=prompt.seq), mark.feed)
    return None


class _Taking(NamedTuple):
    tx: Tx
    services: Services
    request: Request
    sought: Sought
    arrival: Arrival

    def of(self, row: ConversationRow, place: Place, items: Sequence[Prepared]) -> Taken:
        tx, request, sought = self.tx, self.request, self.sought
        for at, old in place.edits:
            wanted = Revision(kind="edit", message=old.id, text=request.history[at].text or "")
            take_back.reword(tx, self.services, row, old, revision(row, tx.now(), wanted), [])
        if place.dropped:
            # Our own searches, which the caller never saw, go with the answer that they led to.
            wanted = Revision(kind="rewind", message=self._first_after(row, place.shared[-1]).id)
            revise(tx, self.services, row.tenant, revision(row, tx.now(), wanted))
        if row.held_until is not None and request.history[-1].role == "user":
            # Calls that the caller has given up must not hold its message back.
            conversations.save(tx, [row._replace(held_until=tx.now())], "held_until")
        stored = self._store(row, items) if items else [self._ask_again(row, place.shared[-1])]
        prompt, feed = stored[-1], feed_name(row.pk, request.caller.feed)
        hashes = [resent.mark_of(sought.scope, each) for each in sought.prints[-len(stored) :]]
        new = [marks.Mark(row.pk, each.seq, hashed) for each, hashed in zip(stored, hashes, strict=True)]
        is_lone = int(not place.known and place.row is not None and place.row.head > 0)
        new[-1] = new[-1]._replace(voice=sought.voice, is_lone=is_lone, request=request.digest, feed=feed)
        new += [marks.Mark(row.pk, old.seq, resent.mark_of(sought.scope, sought.prints[at])) for at, old in place.edits]
        if not items:
            marks.remove(tx, row.pk, hashes[-1], prompt.seq)
        if request.conversation and place.is_branch:
            new.append(marks.Mark(row.pk, 0, _side_mark(sought)))
        elif request.conversation and row.name != sought.name:
            marks.remove(tx, row.pk, _side_mark(sought), 0)
        marks.add(tx, new)
        return Taken(Accepted(conversation=row.name, id=prompt.id, status="stored", seq=prompt.seq), feed)

    def _first_after(self, row: ConversationRow, last: Message) -> Message:
        found = (entry.message for entry in events.read_from(self.tx, row.reference, last))
        return sorted(found, key=lambda each: (each.anchor, each.seq))[1]

    def _store(self, row: ConversationRow, items: Sequence[Prepared]) -> list[Message]:
        tx, services = self.tx, self.services
        entries = append(tx, services, row.tenant, items[:-1], Arrival(is_live=False)).entries if items[1:] else []
        entries += append(tx, services, row.tenant, items[-1:], self.arrival).entries
        if not (entries[-1] and inbox.holds(tx, row.pk, entries[-1].message.seq)):
            raise InputError("The last messages must be a result for each of the assistant's tool calls, and no other.")
        return [entry.message for entry in entries if entry]

    def _ask_again(self, row: ConversationRow, prompt: Message) -> Message:
        tx, request = self.tx, self.request
        row = conversations.get_row(tx, row.tenant, row.name)
        given = given_with(Event(conversation=row.name, text="", options=request.options))
        blobs.add(tx, given.blobs, [blobs.Use(row.pk, prompt.seq, hashed) for hashed in given.blobs])
        binder = Binder(tx, self.services, row.tenant, self.arrival.sender, request.caller)
        binder.check(request.assistant)
        assistant = request.assistant or assistant_of(row.log_state(), row.stored_route())
        take_back.ask_again(tx, self.services, row, prompt, binder.bind(row.reference, assistant, given.choice))
        return prompt


def hang_up(services: Services, tenant: str, taken: Taken) -> None:
    """Cancel its turn, unless the message has been asked again since."""
    accepted = taken.accepted
    with services.database.read() as tx:
        pk = conversations.get(tx, tenant, accepted.conversation).pk
        feeds = [mark.feed for mark in marks.requests_at(tx, pk, [accepted.seq or 0]).values()]
    if feeds == [taken.feed]:
        take_back.cancel_event(services, tenant, accepted.conversation, accepted.id, None)


def _side_mark(sought: Sought) -> str:
    return digest(sought.scope, "a branch that nobody has gone on with")


def _set_side_calls_aside(services: Services, sought: Sought, going_on: ConversationRow) -> None:
    """Those that ran beside another call have branches of their own, which go once the named conversation goes on."""
    with services.database.read() as tx:
        pks = marks.conversations_with(tx, [_side_mark(sought)]) if going_on.name == sought.name else []
    for pk in pks:
        with services.database.write() as tx:
            row = conversations.lock(tx, [pk]).get(pk)
            if row and not row.held_until and not threads.is_busy(tx, row):
                for first in events.between(tx, row.reference, 1, row.head + 1, 1):
                    revise(tx, services, row.tenant, revision(row, tx.now(), Revision(kind="rewind", message=first.id)))
                marks.remove(tx, pk, _side_mark(sought), 0)
