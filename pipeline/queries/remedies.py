"""Find the limit that kept a message out, and the least change that brings it in, by building the turn again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.queries.what_if import Case
from prebrief.pipeline.rules.explain.reasons import Remedy
from prebrief.pipeline.rules.positions import as_read
from prebrief.pipeline.rules.request.window import start_position
from prebrief.pipeline.store import events, revisions
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.policy import Policy

LARGEST_BUDGET = 1_000_000
"""The most that is suggested or tried. A larger one would read more of the log than a page should."""

_STEP = 1.1
_EVERY_BUDGET_UP_TO = 20_000
_LATER_BUDGETS = 6
_MOST_RECALLED, _MOST_FOLDED_IN_A_SEARCH = 1000, 300


def changed(policy: Policy, changes: Json) -> Policy:
    """`changes` has the budget, the strategy, or keys of [policy.recall]."""
    own = {name: changes.get(name) for name in ("budget", "strategy")}
    recall = {name: value for name, value in changes.items() if name not in own}
    return policy.changed(**own, recall=policy.recall.model_dump() | recall if recall else None)


class Trials:
    def __init__(self, case: Case, turn: Turn, is_in: Callable[[Case], bool]) -> None:
        self._case, self._turn, self._policy, self._is_in = case, turn, turn.policy, is_in

    def works(self, changes: Json) -> bool:
        """A search may try many budgets, so it first tries with a stored summary in place of each one's own."""
        policy = changed(self._policy, changes)
        quick = self._case.tried(policy, most_folded=_MOST_FOLDED_IN_A_SEARCH)
        if quick is None or quick.turn is None or not self._is_in(quick):
            return False
        exact = self._case.tried(policy) if quick.turn.stand_in_room else quick
        return exact is not None and self._is_in(exact)

    def of_settings(self) -> Remedy | None:
        """The fewest settings other than the budget, each changed least."""
        steps = self._steps()
        lifted = {name: values[-1] for name, values in steps.items()}
        changes = next(({name: value} for name, value in lifted.items() if self.works({name: value})), None)
        if changes is None:
            if len(lifted) < 2 or not self.works(lifted):
                return None
            changes = self._fewest(lifted)
        for name in list(changes):
            changes[name] = _least(steps[name], lambda value: self.works(changes | {name: value}))  # noqa: B023
        return Remedy(self._fewest(changes))

    def _fewest(self, changes: Json) -> Json:
        for name in changes:
            if (fewer := {other: value for other, value in changes.items() if other != name}) and self.works(fewer):
                return self._fewest(fewer)
        return changes

    def of_budget(self, message: Message | None) -> Remedy | None:
        """Up to a size every round number is tried, since a larger budget need not hold all that a smaller one does."""
        full = {} if self._policy.strategy == "full" else {"strategy": "full"}
        if full and self.works(full):
            return None
        budgets = list(_above(self._policy.limit, LARGEST_BUDGET))
        small = list(takewhile(lambda budget: budget <= _EVERY_BUDGET_UP_TO, budgets))
        later = self._reaching(message, budgets[len(small) :])[:_LATER_BUDGETS] if message else []
        found = next((each for each in (*small, *later) if self.works(full | {"budget": each})), None)
        if found is None:
            return None
        return Remedy({"budget": found} | ({} if full and self.works({"budget": found}) else full))

    def _steps(self) -> dict[str, list[object]]:
        """For each setting, the values to try, from the least change to none of its limit."""
        policy, recall = self._policy, self._policy.recall
        steps: dict[str, list[object]] = {
            "strategy": ["full"] * (policy.strategy != "full"),
            "enabled": [True] * (not recall.enabled),
            "scope": ["user"] * (recall.scope == "conversation"),
            "cap": [*_above(recall.cap, max(policy.limit, recall.cap))],
            "count": [*_above(recall.count, _MOST_RECALLED, least=1)],
            "floor": [float(f"{recall.floor * share:.2g}") for share in (0.75, 0.5, 0.25, 0.1, 0) if recall.floor],
        }
        return {name: values for name, values in steps.items() if values}

    def _reaching(self, message: Message, budgets: Sequence[int]) -> list[int]:
        """Those under which the recent messages could begin at it or before. This only saves trials."""
        turn, plan = self._turn, self._turn.plan
        with turn.services.database.read() as tx:
            opening = events.last_user_entry(tx, plan.conversation, message.seq)
            newest = events.last_user_entry(tx, plan.conversation, max(plan.asked, default=plan.as_of))
            revised = revisions.of(tx, plan.conversation)
        total = as_read(revised, newest.tokens_before) + newest.message.tokens if newest else 0
        needed = as_read(revised, opening.tokens_before) if opening else 0

        def reaches(budget: int) -> bool:
            rooms = rooms_of(turn.policy.model_copy(update={"budget": budget}), turn.counter, plan.state_version > 0)
            return start_position(rooms, total, 0) <= needed and total - needed <= rooms.whole

        return list(filter(reaches, budgets))


def _above(value: int, most: int, least: int = 5) -> Iterator[int]:
    """Round numbers."""
    while (value := max(value + 1, int(float(f"{value * _STEP + least:.2g}")))) <= most:
        yield value


def _least(values: Sequence[object], works: Callable[[object], bool]) -> object:
    """The last is known to work, and whatever is returned has been seen to."""
    low, high = 0, len(values) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if works(values[middle]) else (middle + 1, high)
    return values[high]
