"""Which of a long list of tools a request carries, and the search by which the model finds the others."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import orjson

from prebrief.pipeline.rules.recall.terms import bounded, terms
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools.structure import in_turn
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import FIND, FIND_TOOL, name_of
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.canonical import arguments_of

# As shares of the budget:
_AT_FIRST, _AT_MOST, _LEAVES_NO_ROOM = 0.2, 0.5, 0.9
_FEW, _MANY, _MOST_FOR_AN_API = 8, 64, 124
_CARRIED, _FOR_A_MESSAGE, _FOR_A_SEARCH, _MESSAGES = 40, 12, 5, 6
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])")


def is_long(policy: Policy, counter: TokenCounter) -> bool:
    """Where the model could not find the others, tools are left out only if the request would fail with them."""
    count, share = len(policy.tools), counter.tools(policy.tools) / policy.limit
    if not policy.builtin_tools:
        return count > _FEW and share > _LEAVES_NO_ROOM
    return count > _MOST_FOR_AN_API or (count > _MANY and share > _AT_FIRST) or (count > _FEW and share > _AT_MOST)


def planned_tools(policy: Policy, counter: TokenCounter) -> tuple[Sequence[Json], int]:
    """Those that every request has, and the tokens that are kept for those that a turn chooses."""
    if is_long(policy, counter):
        return offered(policy, []), int(policy.limit * _AT_FIRST)
    return offered(policy, None), 0


def offered(policy: Policy, chosen: Sequence[int] | None) -> list[Json]:
    """Ours follow the caller's. `chosen` has places in a long list."""
    if chosen is None:
        return [*policy.tools, *policy.own_tools]
    return [*(policy.tools[at] for at in chosen), *policy.own_tools, *([FIND_TOOL] if policy.builtin_tools else [])]


class ToolList:
    def __init__(self, policy: Policy, counter: TokenCounter) -> None:
        self.tools, self._budget = policy.tools, policy.limit
        self._places = {name_of(tool): at for at, tool in enumerate(self.tools)}
        self._weights, self._costs = _indexed(orjson.dumps(self.tools), counter)

    def chosen(self, before: Sequence[Message], loop: Sequence[Message], required: Iterable[str]) -> list[int]:
        """The first choice rests on what was said `before` the loop, so it holds. Searches add to its end."""
        asked = [each.text for each in reversed(before) if each.role == "user"][:_MESSAGES]
        called = [name_of(call) for each in reversed(before) for call in each.tool_calls or ()]
        newest, *older = [self.search(text)[:_FOR_A_MESSAGE] for text in asked or [""]]
        used = [self._places[name] for name in called if name in self._places]
        forced = [self._places[name] for name in required if name in self._places]
        wanted = chain(in_turn(newest, used), in_turn(*older), range(len(self.tools)))
        carried = sorted(self._with(forced, wanted, _AT_FIRST, _CARRIED))
        for call in (call for each in loop for call in each.tool_calls or ()):
            if name_of(call) == FIND:
                carried = self.after_search(carried, call)[0]
        return carried

    def after_search(self, carried: Sequence[int], call: Json) -> tuple[list[int], list[int]]:
        """The list once the model has made this call, and the tools that it found."""
        query = arguments_of(call).get("query")
        found = self.search(query)[:_FOR_A_SEARCH] if isinstance(query, str) else []
        return self._with(carried, found, _AT_MOST, _MOST_FOR_AN_API), found

    def search(self, text: str) -> list[int]:
        scores: dict[int, float] = {}
        for stem in sorted(_stems(bounded(text, 4000))):
            for at, weight in self._weights.get(stem, {}).items():
                scores[at] = scores.get(at, 0) + weight
        for name in self._places.keys() & set(re.findall(r"[\w.-]*\w", bounded(text, 4000))):
            scores[self._places[name]] = math.inf
        return sorted(scores, key=lambda at: (-scores[at], at))

    def _with(self, carried: Sequence[int], wanted: Iterable[int], share: float, most: int) -> list[int]:
        kept = dict.fromkeys(carried)
        room = self._budget * share - sum(self._costs[at] for at in kept)
        for at in wanted:
            if at not in kept and len(kept) < most and self._costs[at] <= room:
                kept[at], room = None, room - self._costs[at]
        return list(kept)


def _stems(text: str) -> set[int]:
    return {term.stem for term in terms(_HUMPS.sub(" ", text))}


@lru_cache(maxsize=8)
def _indexed(encoded: bytes, counter: TokenCounter) -> tuple[dict[int, dict[int, float]], list[int]]:
    """A word counts for most in a tool's name, and for more where few tools have it."""
    tools, weights = orjson.loads(encoded), dict[int, dict[int, float]]()
    for at, tool in enumerate(tools):
        function = tool["function"]
        texts = orjson.dumps(function.get("parameters")).decode(), str(function.get("description")), function["name"]
        for weight, text in zip((0.3, 1.0, 2.0), texts, strict=True):
            for stem in _stems(text[:4000]):
                weights.setdefault(stem, {})[at] = weight
    for own in weights.values():
        rarity = math.log(1 + len(tools) / len(own))
        own |= {at: weight * rarity for at, weight in own.items()}
    return weights, [counter.tools([tool]) for tool in tools]
