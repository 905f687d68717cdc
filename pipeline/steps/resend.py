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
from prebrief.pipeline.steps.revise import revise, revision, withhold
from prebrief.pipeline.store import blobs, conversations, events, inbox, marks, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json, digest, moment
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.event import Accepted, Event, Message, as_event
from prebrief.schemas.options import Options
from prebrief.schemas.recall_tool import last_result_id
from prebrief.schemas.revision import WITHHELD, Revision

# A caller that hangs up and asks again can be quicker than the cancel of its first call.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 0.5, 0.03
_FROM_A_RESPONSE, _INTO_A_BRANCH = 200, 2000


class Request(NamedTuple):
    history: Sequence[Event | Message]
    """Their conversation is not known yet. A `Message` is only words. The last is a user's event or a tool's."""
    options: Options
    caller: Caller
    digest: str
    user: str | None = None
    conversation: str | None = None
    assistant: str | None = None
    previous: str | None = None
    """A turn, whose conversation up to its reply comes before the history."""

    def messages(self) -> list[Message]:
        return [each if isinstance(each, Message) else as_message(each) for each in self.history]


class Taken(NamedTuple):
    accepted: Accepted
    feed: str


def located(tx: Tx, tenant: str, request: Request) -> tuple[Request, Sought]:
    """With its whole history, and its scope."""
    within = scope = None
    if request.previous is not None:
        request, within, scope = _after_its_response(tx, tenant, request)
    scope = scope or digest(tenant, request.user, request.conversation, request.caller.remembers)
    name = request.conversation if request.caller.remembers else None
    prints = list(map(resent.print_of, request.messages()))
    request = request._replace(caller=request.caller.model_copy(update={"scope": scope}))
    return request, Sought(tenant, scope, request.user, name, prints, resent.voice_of(request.options.system), within)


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
            is_going_on = bool(place.known) and not threads.lone_opening(tx, place)
        patient_until = patient_until or time.monotonic() + _PATIENCE_SECONDS
        if closest.is_busy and closest.known and not closest.dropped and time.monotonic() < patient_until:
            time.sleep(_PAUSE_SECONDS)
            continue
        if is_going_on and place.row:
            # First, or the new turn would still be given their facts.
            _set_side_calls_aside(services, place.row)
        is_copy = place.row is None and closest.row is not None and bool(closest.shared)
        copies = _copies(services, request, closest, place) if is_copy else []
        new = new_events(request, closest._replace(name=place.name) if copies else place)
        items = [_prepared(services, request, event) for event in new]
        with services.database.write() as tx:
            (row,) = conversations.lock_named(tx, tenant, [place.name]).values()
            was = (place.row.head, place.row.reference) if place.row else (0, row.reference)
            if (row.head, row.reference) != was or threads.is_busy(tx, row):
                continue
            taking = _Taking(tx, services, request, sought, arrival)
            taken = taking.of(row, place._replace(shared=taking.copy(row, copies)) if copies else place, items)
        services.wake()
        return taken


def _copies(services: Services, request: Request, source: Place, branch: Place) -> list[tuple[Prepared, bool]]:
    """A branch opens with the log and not with what was resent, so it has what was trimmed and lacks what was erased.

    With each comes whether it is withheld. Its facts are known already.
    """
    assert source.row is not None
    edits = {old.seq: request.history[at].text or "" for at, old in source.edits}
    since = source.first if branch.apart and branch.apart.seq == source.first else 1
    count, end = len(request.history) + _INTO_A_BRANCH, max(each.seq for each in source.shared) + 1
    with services.database.read() as tx:
        read = events.preceding(tx, source.row.reference, end, count, since)
        withheld = {each.seq for each in read if each.text == WITHHELD} - edits.keys()
        log = [each._replace(text=edits.get(each.seq, each.text)) for each in threads.as_sent(tx, source.row.pk, read)]
        own = {"conversation": branch.name, "user": request.user, "assistant": request.assistant}
        found = [(_as_event(tx, each, own | {"at": moment(each.at)}), each.seq) for each in log]
    return [(_prepared(services, request, event, is_new=seq in edits), seq in withheld) for event, seq in found]


def new_events(request: Request, place: Place) -> list[Event]:
    """What the log lacks. A result names its call as the log does, since frameworks rename them."""
    ids: dict[str | None, str] = {}
    if place.known and (logged := next((each for each in reversed(place.shared) if each.role != "tool"), None)):
        theirs = next((each for each in reversed(request.history[: place.known]) if each.role != "tool"), None)
        ours = [call["id"] for call in resent.callers_calls(logged)]
        calls = theirs.tool_calls if isinstance(theirs, Event) else None
        ids = dict(zip([call.id for call in calls or ()], ours, strict=False))
    new = []
    for each in request.history[place.known :]:
        event = each if isinstance(each, Event) else Event(conversation="-", role=each.role, text=each.text)
        ids = {} if event.tool_calls else ids
        own = {
            "conversation": place.name,
            "user": request.user,
            "tool_call_id": ids.get(event.tool_call_id, event.tool_call_id),
        }
        new.append(event.model_copy(update=own))
    if new:
        # An assistant that keeps its memory to itself keeps the history that it is sent, too.
        new[0] = new[0].model_copy(update={"assistant": request.assistant})
        new[-1] = new[-1].model_copy(update={"options": request.options, "assistant": request.assistant})
    return new


def _prepared(services: Services, request: Request, event: Event, *, is_new: bool = True) -> Prepared:
    item = prepare(services, event.model_copy(update={"is_temporary": not request.caller.remembers}))
    return item if is_new else item._replace(noticed=NOTHING)


def _after_our_tools(tx: Tx, turn: turns.TurnRow) -> turns.TurnRow | None:
    """A streamed response is named after its first turn, though that may only have used our own tools."""
    key = turn.conversation, last_result_id(turn.id)
    result = events.entries_by_id(tx, [key]).get(key)
    return turns.holding(tx, turn.conversation, result.message.seq) if result and result.is_prompt else None


def _after_its_response(tx: Tx, tenant: str, request: Request) -> tuple[Request, int | None, str | None]:
    turn = turns.find(tx, tenant, request.previous or "")
    while turn and (following := _after_our_tools(tx, turn)):
        turn = following
    plan = turn and turn.plan()
    if not turn or not plan or not plan.choice.caller:
        raise NotFoundError("There is no response with that previous_response_id.")
    read = events.preceding(tx, plan.conversation, (turn.reply_seq or turn.last_seq) + 1, _FROM_A_RESPONSE)
    log = threads.as_sent(tx, turn.conversation, read)
    user = next((each.user for each in reversed(log) if each.user != plan.conversation.name), None)
    if request.user and request.user != user:
        raise NotFoundError("There is no response with that previous_response_id.")
    history = [*(_as_event(tx, each, {"conversation": "-"}) for each in log), *request.history]
    request = request._replace(history=history, user=user)
    if plan.choice.caller.remembers != request.caller.remembers:
        return request, None, None
    return request, turn.conversation, plan.choice.caller.scope


def _as_event(tx: Tx, message: Message, own: Json) -> Event:
    fields: Json = {name: getattr(message, name) for name in ("role", "text", "tool_call_id", "extra")}
    files = events.from_blobs(tx, message._replace(choice=None))
    return as_event(fields | files | own | {"tool_calls": resent.callers_calls(message)})


def _joined(tx: Tx, services: Services, request: Request, place: Place) -> Taken | None:
    """The same unstreamed request, sent again because its SDK timed out, gets the answer that is already paid for."""
    if not (place.row and place.shared) or place.known < len(request.history) or place.edits or request.caller.stream:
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

    def copy(self, row: ConversationRow, copies: Sequence[tuple[Prepared, bool]]) -> list[Message]:
        items = [item for item, _ in copies]
        entries = append(self.tx, self.services, row.tenant, items, Arrival(is_live=False)).entries
        stored = [entry.message for entry in entries if entry]
        held = [each for each, (_, is_withheld) in zip(stored, copies, strict=True) if is_withheld]
        withhold(self.tx, self.services, row, held, self.tx.now())
        self._mark(row, stored)
        return stored

    def of(self, row: ConversationRow, place: Place, items: Sequence[Prepared]) -> Taken:
        tx, request, sought = self.tx, self.request, self.sought
        for at, old in place.edits:
            wanted = Revision(kind="edit", message=old.id, text=request.history[at].text or "")
            take_back.reword(tx, self.services, row, old, revision(row, tx.now(), wanted), [])
            marks.add(tx, [marks.Mark(row.pk, old.seq, sought.mark(at))])
        if place.dropped:
            wanted = Revision(kind="rewind", message=self._first_dropped(row, place).id)
            revise(tx, self.services, row.tenant, revision(row, tx.now(), wanted))
        if row.held_until is not None and request.history[-1].role == "user":
            # Calls that the caller has given up must not hold its message back.
            conversations.save(tx, [row._replace(held_until=tx.now())], "held_until")
        prompt = self._store(row, items) if items else self._ask_again(row, place.shared[-1])
        feed, whole = feed_name(row.pk, request.caller.feed), sought.mark_of_first(len(sought.prints))
        is_alone = row.head > 0 and place.first in (0, prompt.seq) and not resent.answered(sought.prints)
        lone = marks.NEXT if is_alone and (items or threads.lone_opening(tx, place)) else 0
        marks.add_request(tx, marks.Mark(row.pk, prompt.seq, whole, sought.voice, lone, request.digest, feed))
        marks.note_taken_up(tx, row.pk)
        if place.beside:
            marks.add(tx, [marks.Mark(row.pk, 0, _side_mark(place.beside))])
        if place.apart:
            marks.set_apart(tx, place.apart)
        return Taken(Accepted(conversation=row.name, id=prompt.id, status="stored", seq=prompt.seq), feed)

    def _mark(self, row: ConversationRow, messages: Sequence[Message]) -> None:
        hashes = {each.seq: resent.mark_of(self.sought.scope, resent.print_of(each)) for each in messages}
        marks.add(self.tx, [marks.Mark(row.pk, seq, hashed) for seq, hashed in hashes.items()])

    def _first_dropped(self, row: ConversationRow, place: Place) -> Message:
        """Our own searches, which the caller never saw, go with the answer that they led to."""
        if not place.shared:
            return place.dropped[0]
        found = (entry.message for entry in events.read_from(self.tx, row.reference, place.shared[-1]))
        return sorted(found, key=lambda each: (each.anchor, each.seq))[1]

    def _store(self, row: ConversationRow, items: Sequence[Prepared]) -> Message:
        tx, services = self.tx, self.services
        entries = append(tx, services, row.tenant, items[:-1], Arrival(is_live=False)).entries if items[1:] else []
        entries += append(tx, services, row.tenant, items[-1:], self.arrival).entries
        if not (entries[-1] and inbox.holds(tx, row.pk, entries[-1].message.seq)):
            raise InputError("The last messages must be a result for each of the assistant's tool calls, and no other.")
        self._mark(row, [entry.message for entry in entries if entry])
        return entries[-1].message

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


def _side_mark(beside: int) -> str:
    return f"beside {beside}"


def _set_side_calls_aside(services: Services, going_on: ConversationRow) -> None:
    """The branches that ran beside a conversation, and that nobody has gone on with."""
    hashed = _side_mark(going_on.pk)
    with services.database.read() as tx:
        pks = marks.conversations_with(tx, hashed)
    for pk in pks:
        with services.database.write() as tx:
            row = conversations.lock(tx, [pk]).get(pk)
            if row and not (row.held_until or threads.is_busy(tx, row)) and pk in marks.conversations_with(tx, hashed):
                for first in events.between(tx, row.reference, 1, row.head + 1, 1):
                    revise(tx, services, row.tenant, revision(row, tx.now(), Revision(kind="rewind", message=first.id)))
                marks.note_taken_up(tx, pk)
