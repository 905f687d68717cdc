"""Find the conversation that a resent history belongs to, and what must be done to it. Nothing is written here.

A branch is always safe for what the model sees, and costs a copy. So it is the answer wherever there is doubt.
"""

import uuid
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from prebrief.pipeline.rules import resent
from prebrief.pipeline.rules.resent import Match, Print
from prebrief.pipeline.store import conversations, events, inbox, marks, revisions
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.marks import Mark
from prebrief.schemas.base import digest
from prebrief.schemas.event import Message
from prebrief.schemas.revision import WITHHELD

_PROBES, _CANDIDATES = 5, 6
_FURTHER_BACK, _FURTHEST_BACK = 100, 100_000
_MOST_EXAMPLES = 20
_NAME_ROOM = 480


class Sought(NamedTuple):
    tenant: str
    scope: str
    user: str | None
    name: str | None
    """The conversation that the caller named."""
    prints: Sequence[Print]
    voice: str
    within: int | None = None
    """A conversation that it is known to come from."""

    @property
    def is_named(self) -> bool:
        return self.name is not None or self.within is not None

    def mark(self, at: int) -> str:
        return resent.mark_of(self.scope, self.prints[at])

    def mark_of_first(self, count: int) -> str:
        return digest(self.scope, "history", "\0".join(chain.from_iterable(self.prints[:count])))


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
    first: int = 0
    """The seq of the first message that was resent."""
    beside: int | None = None
    """For a branch that may be a side call: the conversation that sets it aside by going on."""
    apart: Mark | None = None
    """For a branch: the lone message with which another caller began, in the conversation that it leaves."""


def place_for(tx: Tx, sought: Sought) -> tuple[Place, Place]:
    """The closest that there is, and where the request goes. They differ where it would disturb another caller."""
    name, named = _named(tx, sought)
    if closest := _closest(tx, sought, named):
        return closest, _branch_from(tx, sought, closest) or closest
    if name is None:
        return (new := _anew(sought)), new
    place = Place(name, named, is_busy=named is not None and is_busy(tx, named))
    return place, (named and _branch_for_stranger(tx, sought, named)) or place


def is_busy(tx: Tx, row: ConversationRow) -> bool:
    if row.open_turn is not None:
        return True
    return row.ready_at is not None and bool(inbox.first_of(tx, [row.pk], 1).waiting[row.pk])


def as_sent(tx: Tx, conversation: int, messages: Sequence[Message]) -> list[Message]:
    """As the caller has them. It goes on resending what a model refused."""

    def original(seq: int) -> Message:
        (first,) = events.at_seqs(tx, conversation, [seq])
        return first._replace(text=[first.text, *revisions.texts_of(tx, conversation, seq)][-1])

    return resent.as_the_caller_saw([original(each.seq) if each.text == WITHHELD else each for each in messages])


def lone_opening(tx: Tx, place: Place) -> Mark | None:
    """If the history opens with a message that came alone into a conversation already under way."""
    mark = marks.requests_at(tx, place.row.pk, [place.first]).get(place.first) if place.row else None
    return mark if mark and mark.lone else None


def _named(tx: Tx, sought: Sought) -> tuple[str | None, ConversationRow | None]:
    """A name that is another user's stands for a conversation of this user's own."""
    if sought.name is None:
        return None, None
    row = conversations.find_row(tx, sought.tenant, sought.name)
    members = conversations.member_names(tx, [row.pk])[row.pk] if row else []
    if not members or (sought.user or sought.name) in members:
        return sought.name, row
    own = f"{sought.name[:_NAME_ROOM]}#{sought.scope[:16]}"
    return own, conversations.find_row(tx, sought.tenant, own)


def _anew(sought: Sought, beside: int | None = None, apart: Mark | None = None) -> Place:
    own = uuid.uuid4().hex[:16]
    return Place(f"{sought.name[:_NAME_ROOM]}#{own}" if sought.name else f"chat-{own}", beside=beside, apart=apart)


def _candidates(tx: Tx, sought: Sought, named: ConversationRow | None) -> list[ConversationRow]:
    """A rare message says more than a common one, and the whole of the last request says most."""
    count, weights = len(sought.prints), dict[int, float]()
    wholes = {sought.mark_of_first(each) for each in (count, resent.answered(sought.prints) - 1) if each > 0}
    probes = wholes | {sought.mark(at) for at in (0, *range(count)[-_PROBES:])}
    for hashed, found in marks.conversations_with_each(tx, probes).items():
        for pk in found:
            weights[pk] = weights.get(pk, 0) + 1 / len(found) + (hashed in wholes)
    pks = [sought.within, named and named.pk, *sorted(weights, key=lambda pk: (-weights[pk], -pk))[:_CANDIDATES]]
    return list(filter(None, (conversations.by_pk(tx, pk) for pk in dict.fromkeys(pks) if pk)))


def _closest(tx: Tx, sought: Sought, named: ConversationRow | None) -> Place | None:
    """The ends of the logs are tried first, since most requests go on from there."""
    rows, old = _candidates(tx, sought, named), resent.answered(sought.prints)
    found: dict[int, tuple[Match, Place]] = {}
    for count in (near := len(sought.prints) + _FURTHER_BACK, _FURTHEST_BACK):
        for row in rows:
            if (count == near or row.head > near) and (own := _in(tx, sought, row, count)):
                found[row.pk] = own
        if not old or any(match.rank[0] == old for match, _ in found.values()):
            break
    if not found:
        return None
    match, place = max(found.values(), key=lambda each: (each[0].rank, not each[1].is_busy))
    is_a_guess = old and len(match.same) == 1 and not sought.is_named and len(found) > 1
    return None if is_a_guess and place.shared[-1].role == "assistant" else place


def _in(tx: Tx, sought: Sought, row: ConversationRow, count: int) -> tuple[Match, Place] | None:
    read = events.preceding(tx, row.reference, row.head + 1, count)
    log = as_sent(tx, row.pk, read)
    logged, seqs = [resent.print_of(each) for each in log], [each.seq for each in log]
    there = {*(each.seq for each in read), *revisions.seqs_set_aside(tx, row.reference)}
    missing = (seq for seq in range(read[0].seq if len(read) == count else 1, row.head + 1) if seq not in there)
    match = resent.best_match(sought.prints, logged, Counter(bisect(seqs, seq) for seq in missing))
    if match is None or not _is_telling(sought, match, logged):
        return None
    if match.edited and match.edited[0][0] == 0 and marks.were_set_aside(tx, row.pk, sought.mark(0), 0):
        # It opens with what was taken for a side call, so it is not this history with an edit.
        return None
    edits = [(at, log[place]) for at, place in match.edited]
    first = min((seqs[at] for at in (*match.same[:1], *(place for _, place in match.edited))), default=0)
    shared, dropped = log[: match.logged], log[match.logged :]
    return match, Place(row.name, row, shared, match.resent, edits, dropped, is_busy(tx, row), first)


def _is_telling(sought: Sought, match: Match, logged: Sequence[Print]) -> bool:
    """People say the same things, and so do models. The less that the headers say, the more must match."""
    roles, dropped = {logged[at].role for at in match.same}, logged[match.logged :]
    if not roles:
        return sought.is_named
    if "assistant" not in roles:
        is_last = all(each.role == "assistant" for each in dropped)
        return is_last and not match.edited and (sought.is_named or match.same[0] == 0)
    if len(roles) == 1:
        return sought.is_named or bool(sought.user and not dropped and not match.edited)
    return True


def _branch_for_stranger(tx: Tx, sought: Sought, row: ConversationRow) -> Place | None:
    """For a request that names a conversation and matches nothing in it. None if it is the conversation's next."""
    if not (log := as_sent(tx, row.pk, events.preceding(tx, row.reference, row.head + 1, _FURTHER_BACK))):
        return None
    if resent.answered(sought.prints):
        return _anew(sought)
    logged, last = [resent.print_of(each) for each in log], sought.prints[-1]
    asked = list(marks.requests_at(tx, row.pk, [each.seq for each in log]).values())
    is_lone_caller = bool(asked and asked[-1].lone and asked[-1].voice == sought.voice)
    if last.role == "tool":
        is_next = row.held_until is not None
    else:
        starts_again = sought.prints[0] == logged[0] and bool(asked) and not is_lone_caller
        is_in_use = row.held_until is not None and not is_lone_caller
        is_next = not (starts_again or is_in_use or resent.quotes_last_exchange(last, logged))
    if is_next and not is_busy(tx, row):
        return None
    # Before the first answer there is nothing to give a title, so it is a caller that started at the same time.
    is_under_way = any(each.role == "assistant" and not each.tool_calls for each in log)
    return _anew(sought, row.pk if is_under_way else None)


def _branch_from(tx: Tx, sought: Sought, place: Place) -> Place | None:
    """None if the request can have the conversation to itself."""
    if place.row is None or not place.shared:
        return None
    pk, prompt = place.row.pk, max((each.seq for each in place.shared if each.role != "assistant"), default=0)
    if (opening := lone_opening(tx, place)) and resent.answered(sought.prints):
        before = marks.requests_at(tx, pk, [each.seq for each in place.shared if each.seq < opening.seq])
        if opening.lone == marks.APART or (before and sought.voice not in {each.voice for each in before.values()}):
            return _anew(sought, apart=opening)
    if not (place.dropped or place.edits or place.is_busy):
        return None
    asked = marks.requests_at(tx, pk, [prompt, *(each.seq for each in place.dropped)])
    later = [mark for seq, mark in asked.items() if seq != prompt]
    if lone := next((mark for mark in later if mark.lone), None):
        # A side call is asked alone and never taken up. An agent goes on from its own first message.
        is_taken_up = any(not mark.lone and mark.seq > lone.seq for mark in later)
        if is_taken_up or any(each.tool_calls and each.seq > lone.seq for each in place.dropped):
            return _anew(sought, apart=lone)
    if _is_another_chat(tx, sought, place, pk, prompt, is_built_on=bool(later)):
        return _anew(sought)
    voices = {mark.voice for mark in (asked.get(prompt), *later[:1]) if mark}
    if place.is_busy or (voices and sought.voice not in voices):
        return _anew(sought, pk if resent.answered(sought.prints) else None)
    return None


def _is_another_chat(tx: Tx, sought: Sought, place: Place, pk: int, prompt: int, *, is_built_on: bool) -> bool:
    """Whether the request and what it would take back are of two chats, which only open alike."""

    def was_set_aside(at: int) -> bool:
        return 0 <= at < len(sought.prints) - 1 and marks.were_set_aside(tx, pk, sought.mark(at), prompt)

    # It was taken back by someone else, since this caller still has it.
    if is_built_on and was_set_aside(place.known):
        return True
    if any(marks.were_set_aside(tx, pk, sought.mark(at), 0) for at, old in place.edits[:1] if old.role == "user"):
        return True
    if sought.is_named or (place.known == len(sought.prints) and not is_built_on and not place.edits):
        return False
    asked = list(marks.requests_at(tx, pk, [each.seq for each in place.shared[:_MOST_EXAMPLES]]))
    if not asked:
        # A greeting or examples, with which an application opens every chat.
        return len(place.shared) < _MOST_EXAMPLES
    is_twice = marks.times_asked(tx, pk, asked[0]) > 1 and marks.times_asked(tx, pk, prompt) > 1
    return is_twice and (was_set_aside(place.known - 1) or was_set_aside(place.known))
