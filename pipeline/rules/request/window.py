"""How much room each section has, and where recent history starts.

The start follows from the number of tokens in the log alone. So every worker, and a replay, finds the same one, and
it moves in large steps that leave the request's opening as it was.
"""

from typing import NamedTuple

from prebrief.pipeline.rules.request.persona import longest_identity
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.policy import Policy

# The frames of the system message and the marked block, the time and the verbosity.
_SMALL_THINGS = 90
_CORE_PROVIDERS = frozenset({"facts", "history", "persona", "summary", "time", "tools", "verbosity"})


class Rooms(NamedTuple):
    whole: int
    """A conversation no longer than this is kept whole."""
    recent: int
    summary: int
    memories_are_short: bool
    """Recent messages at their share leave the memories less than their cap."""


def shares_of(policy: Policy, room: int) -> dict[str, int]:
    shares = policy.shares
    names = ("system", "recent", "summary", "memories", "state")
    return {name: int(max(0, room) * getattr(shares, name) / shares.of_request) for name in names}


def rooms_for(policy: Policy, counter: TokenCounter, has_state: bool = False) -> Rooms:
    shares = shares_of(policy, counter.room(policy.limit))
    free = counter.room(policy.limit, policy.offered_tools) - counter.text(longest_identity(policy)) - _SMALL_THINGS
    summary = max(0, min(shares["summary"], free // 3))
    if (own := policy.providers.get("summary")) is not None:
        summary = min(summary, own.cap or summary) if own.enabled else 0
    others = [each for name, each in policy.providers.items() if each.enabled and name not in _CORE_PROVIDERS]
    reserved = sum(each.cap or 0 for each in others)
    if has_state or any(each.cap is None for each in others):
        reserved += shares["state"]
    memories = memories_cap(policy)

    beside_all = free - reserved - summary - memories
    recent = max(1, beside_all, min(shares["recent"], free - summary))
    whole = max(recent, free - reserved - min(memories, shares["memories"]))
    if (own := policy.providers.get("history")) is not None and own.cap:
        recent, whole = min(recent, own.cap), min(whole, own.cap)
    return Rooms(whole, recent, summary, beside_all < recent)


def memories_cap(policy: Policy) -> int:
    own = policy.providers.get("facts")
    return policy.recall.cap if own is None else min(policy.recall.cap, own.cap or policy.recall.cap) * own.enabled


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
        return max(position, session_position - rooms.recent // 3)
    return position
