"""A turn's recent messages. The log only grows, so a worker that has read them before fetches just the new ones."""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter
from sys import getsizeof
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.loops.fold import Folder, recounted
from prebrief.pipeline.rules.loops.window import Window, fitted
from prebrief.pipeline.rules.request.messages import way_of_counting
from prebrief.pipeline.store import events
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation

_LOOK_BACK, _READ_OF_OLDER = 80, 60_000
_BYTES_A_MESSAGE = 560
_BYTES_A_TOKEN = 16
"""For tool calls and opaque parts, whose size only their tokens tell."""

_seq = attrgetter("seq")


class _Held(NamedTuple):
    conversation: Conversation
    first: int
    messages: list[Message]
    """All of the log from `first` to the last of them."""
    size: int


def fitted_history(turn: Turn) -> Window:
    """The recent messages, with tool rounds folded to fit. It has a turn's own only where they had to be shortened."""
    plan, cache = turn.plan, turn.cache
    own = {each.seq: each for each in (*turn.asked, *turn.new)}
    seen = [each for each in _window(turn) if (each.anchor, each.seq) <= plan.until and each.seq not in own]
    handles = plan.conversation.name if turn.policy.builtin_tools else None

    def once(key: Hashable, work: Callable[[], Any]) -> Any:
        if (found := cache.get(key := (plan.conversation, turn.counter, handles, key))) is None:
            found = work()
            cache.put(key, found, _BYTES_A_MESSAGE + 2 * len(repr(found)))
        return found

    way, counted_from = plan.counted
    counted_from = counted_from if way == way_of_counting(turn.counter) else plan.as_of + 1
    messages = [
        each if each.seq >= counted_from else recounted(each, turn.counter, turn.policy.limit)
        for each in (*seen, *own.values())
    ]
    older = partial(once, ("older", plan.start), partial(_older, turn)) if plan.start > 1 else tuple
    is_minimal = turn.policy.strategy == "minimal"
    window = fitted(
        plan, turn.policy, turn.rooms, messages, Folder(turn.counter, handles, once), tuple if is_minimal else older
    )
    kept = [
        _own_copy(each) if each.tool_calls or each.extra else each
        for each in window.messages
        if each.seq not in own or each.text is not own[each.seq].text
    ]
    return window._replace(messages=kept)


def _own_copy(message: Message) -> Message:
    """A caller may change the request that it is given, and these parts go into it as they are."""
    calls, extra = orjson.loads(orjson.dumps((message.tool_calls, message.extra)))
    return message._replace(tool_calls=calls, extra=extra)


def _older(turn: Turn) -> list[Message]:
    """The last messages before the window, if tools were called in them."""
    with turn.services.database.read() as tx:
        conversation, start = turn.plan.conversation, turn.plan.start
        if not events.has_calls(tx, conversation, start - _LOOK_BACK, start):
            return []
        return events.preceding(tx, conversation, start, _LOOK_BACK, start - _LOOK_BACK, most=_READ_OF_OLDER)


def _window(turn: Turn) -> list[Message]:
    plan, services = turn.plan, turn.services
    key = ("recent", plan.conversation.pk)
    end = max(plan.seqs)
    held: _Held | None = turn.cache.get(key)
    messages = held.messages if held and held.conversation == plan.conversation and held.first <= plan.start else []
    known = messages[bisect_left(messages, plan.start, key=_seq) : bisect_left(messages, end, key=_seq)]
    last = known[-1:]
    with services.database.read() as tx:
        # Not all up to `as_of`, since messages that wait for later turns may be many and huge.
        found = events.around(tx, plan, last[0].seq if last else plan.start)
    read, later = [each for each in found if each.seq < end], [each for each in found if each.seq > end]
    if read[: len(last)] != last:
        # A failover lost commits, and other messages have their places now. A proxy can hide it from the connection.
        services.forget()
        return _window(turn)
    if new := read[len(last) :]:
        size = held.size if held and len(known) == len(held.messages) else sum(map(_size, known))
        size += sum(map(_size, new))
        known += new
        turn.cache.put(key, _Held(plan.conversation, plan.start, known, size), _BYTES_A_MESSAGE + size)
    return known + later


def _size(message: Message) -> int:
    details = _BYTES_A_TOKEN * message.tokens if message.tool_calls or message.extra else 0
    details += sum(_BYTES_A_MESSAGE + sum(map(getsizeof, each.values())) for each in message.attachments or ())
    return _BYTES_A_MESSAGE + getsizeof(message.text) + details
