"""A turn's recent messages. The log only grows, so a worker that has read them before fetches just the new ones."""

from bisect import bisect_left, bisect_right
from copy import deepcopy
from operator import attrgetter
from sys import getsizeof
from typing import NamedTuple

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.store import events, segments
from prebrief.schemas.event import Message

_BYTES_A_MESSAGE = 560
_BYTES_A_TOKEN = 16
"""For tool calls and opaque parts, whose size only their tokens tell."""

_seq = attrgetter("seq")


class _Held(NamedTuple):
    first: int
    messages: list[Message]
    """All of the log from `first` to the last of them."""


def recent_messages(turn: Turn) -> list[Message]:
    """Those from the window's start that the turn can see, less its own and its request, in log order."""
    plan = turn.plan
    own, until = {*plan.seqs, *plan.asked}, plan.until
    return [
        # A caller may change the request that it is given, and these parts go into it as they are.
        deepcopy(each) if each.tool_calls or each.extra else each
        for each in _window(turn)
        if (each.anchor, each.seq) <= until and each.seq not in own
    ]


def habit_of(turn: Turn, count: int) -> list[str]:
    """The openings of the user's last messages before the request."""
    known, missing = _known(turn)
    before, user = turn.asked[0].seq, turn.user
    if not missing:
        found = [
            each.text[: events.HABIT_CHARACTERS]
            for each in known[bisect_left(known, before - events.HABIT_REACH, key=_seq) :]
            if each.role == "user" and each.seq < before and each.user == user
        ]
        if len(found) >= count or turn.plan.start == 1:
            return found[-count:]
    with turn.services.database.read() as tx:
        return events.habit(tx, turn.plan.conversation.pk, user, before, count)


def quotable(turn: Turn, seqs: list[int]) -> dict[int, tuple[str, str]]:
    """The id and text of each of those messages, unless the recent window has the same text before the request."""
    known, missing = _known(turn)
    request = turn.asked[0].seq
    with turn.services.database.read() as tx:
        found = segments.quotable(tx, turn.plan, request, seqs, checks_window=bool(missing))
    said = {each.text for each in known if segments.is_read_before(each, request)}
    return {seq: quote for seq, quote in found.items() if quote[1] not in said}


def _window(turn: Turn) -> list[Message]:
    plan, services = turn.plan, turn.services
    known, missing = _known(turn)
    last = known[-1:]
    with services.database.read() as tx:
        read = events.between(tx, plan.conversation.pk, last[0].seq if last else missing.start, missing.stop)
    if read[: len(last)] != last:
        # A failover lost commits, and other messages have their places now. A proxy can hide it from the connection.
        services.forget()
        return _window(turn)
    if new := read[len(last) :]:
        known += new
        size = _BYTES_A_MESSAGE + sum(map(_size, known))
        services.cache.put(_key(turn), _Held(plan.start, known), size, erasures=turn.erasures)
    return known


def _known(turn: Turn) -> tuple[list[Message], range]:
    """What this worker holds of the window, and the seqs after that. Only the history is worth loading it for."""
    plan = turn.plan
    end = plan.as_of + (plan.as_of not in plan.seqs)
    held: _Held | None = turn.services.cache.get(_key(turn))
    messages = held.messages if held and held.first <= plan.start else []
    known = messages[bisect_left(messages, plan.start, key=_seq) : bisect_right(messages, end - 1, key=_seq)]
    return known, range(known[-1].seq + 1 if known else plan.start, end)


def _key(turn: Turn) -> tuple[object, ...]:
    return "recent", turn.plan.conversation.pk, turn.plan.conversation.generation, turn.erasures


def _size(message: Message) -> int:
    details = _BYTES_A_TOKEN * message.tokens if message.tool_calls or message.extra else 0
    return _BYTES_A_MESSAGE + getsizeof(message.text) + details
