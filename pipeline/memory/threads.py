"""Find the conversation that a resent history belongs to, and what must be done to it. Nothing is written here."""

import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prebrief.pipeline.rules import resent
from prebrief.pipeline.rules.resent import Match, Print
from prebrief.pipeline.store import conversations, events, inbox, marks
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.event import Message
from prebrief.schemas.revision import WITHHELD

_PROBES, _CANDIDATES = 5, 6
_FURTHER_BACK, _FURTHEST_BACK = 100, 50_000
_NAME_ROOM = 480


class Sought(NamedTuple):
    tenant: str
    scope: str
    name: str | None
    """The conversation that the caller named."""
    prints: Sequence[Print]
    voice: str
    within: int | None = None
    """A conversation that it is known to come from."""


class Place(NamedTuple):
    name: str
    row: ConversationRow | None = None
    shared: Sequence[Message] = ()
    """The log's messages up to the last that was resent."""
    known: int = 0
    """How many of the resent messages it has."""
    edits: Sequence[tuple[int, Message]] = ()
    """Each a place in the resent history, and the message that takes its words."""
    dropped: Sequence[Message] = ()
    """The caller has gone on without these."""
    is_busy: bool = False
    is_branch: bool = False
    """It is new, though the caller named another, or its history opens like another's."""


def place_for(tx: Tx, sought: Sought) -> tuple[Place, Place]:
    """The closest that there is, and where the request goes. They differ where it would disturb another caller."""
    named = conversations.find_row(tx, sought.tenant, sought.name) if sought.name else None
    found = [place for row in _candidates(tx, sought, named) if (place := _in(tx, sought, row))]
    closest = max(
        found, key=lambda each: (each.known - len(each.edits), not each.is_busy, -len(each.dropped)), default=None
    )
    if closest is not None:
        return closest, _anew(sought) if closest.is_busy or _is_anothers(tx, sought, closest) else closest
    if sought.name is None:
        return (new := _anew(sought)), new
    place = Place(sought.name, named, is_busy=named is not None and is_busy(tx, named))
    if named is None or not events.last_entry(tx, named.reference):
        return place, place
    is_next = _is_lone(sought) and (sought.prints[-1].role == "tool") == bool(named.held_until)
    return place, place if is_next and not place.is_busy else _anew(sought)


def is_busy(tx: Tx, row: ConversationRow) -> bool:
    return row.open_turn is not None or (row.ready_at is not None and bool(inbox.first_of(tx, [row.pk], 1)[row.pk]))


def _is_lone(sought: Sought) -> bool:
    return all(each.role != "assistant" for each in sought.prints)


def _anew(sought: Sought) -> Place:
    own = uuid.uuid4().hex[:16]
    return Place(f"{sought.name[:_NAME_ROOM]}#{own}" if sought.name else f"chat-{own}", is_branch=True)


def _candidates(tx: Tx, sought: Sought, named: ConversationRow | None) -> Iterator[ConversationRow]:
    probes = {resent.mark_of(sought.scope, each) for each in (*sought.prints[:1], *sought.prints[-_PROBES:])}
    pks = [named and named.pk, sought.within, *marks.conversations_with(tx, probes)[:_CANDIDATES]]
    yield from filter(None, (conversations.by_pk(tx, pk) for pk in dict.fromkeys(pks) if pk))


def _in(tx: Tx, sought: Sought, row: ConversationRow) -> Place | None:
    prints, match = sought.prints, None
    for count in (len(prints) + _FURTHER_BACK, _FURTHEST_BACK):
        read = events.preceding(tx, row.reference, row.head + 1, count)
        log = resent.as_the_caller_saw(as_sent(tx, row.pk, read))
        logged = [resent.print_of(each) for each in log]
        if (match := resent.best_match(prints, logged)) or len(read) < count or _is_lone(sought):
            break
    if match is None or not _is_telling(sought, match, logged):
        return None
    match = _with_last_edits(prints, logged, match)
    edits = [(at, log[place]) for at, place in match.edited]
    return Place(row.name, row, log[: match.logged], match.resent, edits, log[match.logged :], is_busy(tx, row))


def as_sent(tx: Tx, conversation: int, messages: Sequence[Message]) -> list[Message]:
    """A caller goes on resending what a model refused."""
    withheld = [each.seq for each in messages if each.text == WITHHELD]
    originals = {each.seq: each for each in events.at_seqs(tx, conversation, withheld)} if withheld else {}
    return [originals.get(each.seq, each) for each in messages]


def _is_telling(sought: Sought, match: Match, logged: Sequence[Print]) -> bool:
    """People say the same things. Without one of the model's answers, only a repeat of the last request counts."""
    if sought.name is None and sought.within is None and sought.prints[0] not in logged[: match.logged]:
        return False
    if any(each.role == "assistant" for each in sought.prints[max(0, match.resent - match.same) : match.resent]):
        return sought.name is not None or match.same > 1
    is_last = all(each.role == "assistant" for each in logged[match.logged :])
    is_from_the_start = match.resent == match.logged
    return (
        is_last and not match.edited and (is_from_the_start or (sought.name is not None and match.resent == match.same))
    )


def _with_last_edits(prints: Sequence[Print], logged: Sequence[Print], match: Match) -> Match:
    """A last question with other words and the same answer was edited where it stands. So was an answer alone."""
    pairs = list(zip(prints[match.resent : -1], logged[match.logged :], strict=False))
    changed = [at for at, (new, old) in enumerate(pairs) if new != old]
    if len(pairs) != len(logged) - match.logged or len(changed) != 1 or len(pairs) < 2 or match.same < 2:
        return match
    if not resent.is_reworded(*pairs[changed[0]]):
        return match
    edited = [*match.edited, (match.resent + changed[0], match.logged + changed[0])]
    return Match(match.resent + len(pairs), len(logged), match.same + len(pairs) - 1, edited)


def _is_anothers(tx: Tx, sought: Sought, place: Place) -> bool:
    """Whether what would be taken back is still in use: by another chat that opened alike, or by another agent."""
    if place.row is None or not (place.dropped or place.edits):
        return False
    pk, last_asked = place.row.pk, max((each.seq for each in place.shared if each.role != "assistant"), default=0)
    asked = marks.requests_at(tx, pk, [last_asked, *(each.seq for each in place.dropped)])
    later = [mark for seq, mark in sorted(asked.items()) if seq != last_asked]
    if asked and sought.voice not in {mark.voice for mark in (asked.get(last_asked), *later[:1]) if mark}:
        return True
    if any(mark.is_lone for mark in later):
        # A side call is asked alone and never taken up. An agent goes on from its own first message.
        first = next(mark.seq for mark in later if mark.is_lone)
        is_taken_up = any(not mark.is_lone and mark.seq > first for mark in later)
        return is_taken_up or any(each.tool_calls and each.seq > first for each in place.dropped)
    going_on = [*(sought.prints[at] for at, _ in place.edits), *sought.prints[place.known : -1][:1]]
    after = min([*(each.seq - 1 for _, each in place.edits), place.shared[-1].seq])
    if any(marks.were_set_aside(tx, pk, resent.mark_of(sought.scope, each), after) for each in going_on):
        return sought.name is None or going_on[0].role != "assistant"
    turn_before = max((each.seq for each in place.shared if each.role == "user" and each.seq <= after), default=0)
    is_repeat = place.known == len(sought.prints) and not later
    return sought.name is None and not is_repeat and marks.times_asked(tx, pk, turn_before) > 1
