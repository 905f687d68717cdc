"""Divide a number of tokens among things that want them. Contexts and packages both use this."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from prebrief.schemas.errors import BudgetError


class Want(NamedTuple):
    tier: int
    tokens: int
    share: str = ""
    """The share that it draws on before it borrows."""
    least: int | None = None
    """The fewest tokens that it is worth shortening to; None if it goes whole or not at all."""
    owner: str = ""
    """The cap that it falls under."""
    overheads: tuple[tuple[Hashable, int], ...] = ()
    """Costs such as a heading, paid once by the first of those that name them."""


def allot(
    wants: Sequence[Want], room: int, shares: Mapping[str, int], caps: Mapping[str, int] | None = None
) -> list[int]:
    """The tokens that each want gets: all, fewer if it must be shortened, or 0 if it is dropped.

    Wants come most important first. Tier 1 is given whole, past any share or cap, or a BudgetError is raised.
    Tier 2 is served before tier 3. In each, every share is honoured first, and what is left is lent in order.
    """
    purse = _Purse(wants, room, caps or {})
    for index, want in enumerate(wants):
        if want.tier == 1:
            purse.give(index, want.tokens)
    if purse.room < 0:
        raise BudgetError(room - purse.room, room)
    for tier in (2, 3):
        indexes = [index for index, want in enumerate(wants) if want.tier == tier]
        full: set[str] = set()
        for index in indexes:
            share = wants[index].share
            # Stop at the first that does not fit, or small late items would take the place that it could borrow.
            if share not in full and not purse.offer(index, shares.get(share, 0) - purse.by_share[share]):
                full.add(share)
        for index in indexes:
            purse.offer(index, purse.room)
    return purse.given


def level(sizes: Sequence[int], room: int) -> int:
    """The highest ceiling under which the sizes fit in the room, so that the largest are cut first."""
    for count, size in enumerate(sorted(sizes)):
        ceiling = room // (len(sizes) - count)
        if size > ceiling:
            return ceiling
        room -= size
    return max(sizes, default=0)


class _Purse:
    def __init__(self, wants: Sequence[Want], room: int, caps: Mapping[str, int]) -> None:
        self.room = room
        self.given = [0] * len(wants)
        self.by_share: Counter[str] = Counter()
        self._by_owner: Counter[str] = Counter()
        self._paid: set[Hashable] = set()
        self._wants = wants
        self._caps = caps

    def offer(self, index: int, most: int) -> bool:
        """Give a want as much as `most` more. True once it has all that it asked for."""
        want, held = self._wants[index], self.given[index]
        if held == want.tokens:
            return True
        most = min(most, self.room)
        if want.owner in self._caps:
            most = min(most, self._caps[want.owner] - self._by_owner[want.owner])
        tokens = min(want.tokens, held + most - self._unpaid(want))
        if tokens > held and (tokens == want.tokens or (want.least is not None and tokens >= want.least)):
            self.give(index, tokens - held)
        return self.given[index] == want.tokens

    def give(self, index: int, tokens: int) -> None:
        want = self._wants[index]
        cost = tokens + self._unpaid(want)
        self._paid.update(dict(want.overheads))
        self.given[index] += tokens
        self.room -= cost
        self.by_share[want.share] += cost
        self._by_owner[want.owner] += cost

    def _unpaid(self, want: Want) -> int:
        unpaid = 0
        for key, cost in want.overheads:
            if key not in self._paid:
                unpaid += cost
        return unpaid
