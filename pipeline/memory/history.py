"""A turn's recent messages. The log only grows, so a worker that has read them before fetches just the new ones."""

from bisect import bisect_left
from copy import deepcopy
from operator import attrgetter
from sys import getsizeof
from typing import NamedTuple

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.store import events
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation

_BYTES_A_MESSAGE = 560
_BYTES_A_TOKEN = 16
"""For tool calls and opaque parts, whose size only their tokens tell."""

_seq = attrgetter("seq")


class _Held(NamedTuple):
    conversation: Conversation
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


def _window(turn: Turn) -> list[Message]:
    plan, services = turn.plan, turn.services
    key = ("recent", plan.conversation.pk)
    end = plan.as_of + (plan.as_of not in plan.seqs)
    held: _Held | None = turn.cache.get(key)
    messages = held.messages if held and held.conversation == plan.conversation and held.first <= plan.start else []
    known = messages[bisect_left(messages, plan.start, key=_seq) : bisect_left(messages, end, key=_seq)]
    last = known[-1:]
    with services.database.read() as tx:
        read = events.between(tx, plan.conversation, last[0].seq if last else plan.start, end)
    if read[: len(last)] != last:
        # A failover lost commits, and other messages have their places now. A proxy can hide it from the connection.
        services.forget()
        return _window(turn)
    if new := read[len(last) :]:
        known += new
        turn.cache.put(key, _Held(plan.conversation, plan.start, known), _BYTES_A_MESSAGE + sum(map(_size, known)))
    return known


def _size(message: Message) -> int:
    details = _BYTES_A_TOKEN * message.tokens if message.tool_calls or message.extra else 0
    details += sum(_BYTES_A_MESSAGE + sum(map(getsizeof, each.values())) for each in message.attachments or ())
    return _BYTES_A_MESSAGE + getsizeof(message.text) + details
