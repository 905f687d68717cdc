"""How much room each section has, and where recent history starts.

The start follows from the number of tokens in the log alone. So every worker, and a replay, finds the same one, and
it moves in large steps that leave the request's opening as it was.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prebrief.pipeline.rules.request.persona import longest_identity
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools.lists import planned_tools
from prebrief.schemas.part import Traits
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import ProviderSettings

# The frames of the system message and the marked block, the time and the verbosity.
_SMALL_THINGS = 90
_FOR_A_SHORT_LOOP = 8
_NO_CAP = 2**62


class Rooms(NamedTuple):
    whole: int
    """A conversation no longer than this is kept whole."""
    recent: int
    summary: int
    memories: int
    memories_are_short: bool
    """Recent messages at their share leave the memories less than their cap."""
    loop: int
    """For all messages, where tools are called."""
    memories_in_a_loop: int
    free: int
    """What the persona and the tools leave."""
    most_history: int


def shares_of(policy: Policy, room: int) -> dict[str, int]:
    shares = policy.shares
    names = ("system", "recent", "summary", "memories", "state")
    return {name: int(max(0, room) * getattr(shares, name) / shares.of_request) for name in names}


def rooms_for(
    policy: Policy, counter: TokenCounter, configured: Sequence[tuple[Traits, ProviderSettings]], has_state: bool
) -> Rooms:
    """`configured` holds the providers that the policy has settings for."""
    caps = {traits.role: (own.cap or _NO_CAP) * own.enabled for traits, own in configured}
    shares = shares_of(policy, counter.room(policy.limit))
    tools, for_chosen = planned_tools(policy, counter)
    free = counter.room(policy.limit, tools) - for_chosen - counter.text(longest_identity(policy)) - _SMALL_THINGS
    summary = max(0, min(shares["summary"], free // 3, caps.get("summary", _NO_CAP)))
    memories, most = min(policy.recall.cap, caps.get("memories", _NO_CAP)), caps.get("history", _NO_CAP)
    others = [own for traits, own in configured if own.enabled and (traits.role, traits.need) == ("notes", "optional")]
    reserved = sum(each.cap or 0 for each in others)
    if has_state or any(each.cap is None for each in others):
        reserved += shares["state"]

    beside_all = free - reserved - summary - memories
    recent = max(1, beside_all, min(shares["recent"], free - summary))
    whole = max(recent, free - reserved - min(memories, shares["memories"]))
    in_a_loop = min(memories, shares["memories"] // 2)
    loop = max(1, free // 2, free - reserved - summary - in_a_loop)
    is_short = beside_all < min(recent, most)
    if policy.tools:
        # With this to spare, a short loop leaves the request's opening, and so its cache and its reasoning, alone.
        spare = free // _FOR_A_SHORT_LOOP
        recent, whole = max(1, min(recent, loop) - spare), max(1, min(whole, loop + summary) - spare)
    return Rooms(min(whole, most), min(recent, most), summary, memories, is_short, loop, in_a_loop, free, most)


def start_position(rooms: Rooms, total: int, session_position: int) -> int:
    """How many of the log's `total` tokens lie before recent history."""
    if total <= rooms.whole:
        return 0
    position = rooms.whole - rooms.recent * 3 // 4
    step = max(1, rooms.recent // 2)
    if (excess := total - position - rooms.recent) > 0:
        position += -(-excess // step) * step
    if rooms.memories_are_short:
        # After a long pause no cache is left to protect, and what is recalled matters more than the last session's end.
        return max(position, session_position - rooms.recent // 5)
    return position
