"""The providers of a policy, each with its settings, and the branch of the fan-out that runs it."""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn, Provider
from prebrief.pipeline.providers.loading import ALWAYS, installed, make, traits_of
from prebrief.pipeline.rules.request.window import Rooms, rooms_for
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.part import Traits
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.providers import ProviderSettings, check_provider_name

CORE_BRANCHES = ("facts", "history", "summary", "verbosity")
"""The fixed names of the tasks that run in every fan-out."""

_POLICIES_KEPT = 64

_bound: dict[tuple[str, bool], list["Bound"]] = {}
_binding = threading.RLock()


class Bound(NamedTuple):
    name: str
    provider: Provider
    settings: ProviderSettings
    is_recorded: bool

    @property
    def traits(self) -> Traits:
        return traits_of(self.name)

    @property
    def branch(self) -> str:
        """Any provider of the user's may block, so none shares a thread with the core."""
        return self.traits.branch if self.name in ALWAYS and not self.has_timeout else self.name

    @property
    def has_timeout(self) -> bool:
        return self.provider.waits_on_io or self.settings.timeout is not None

    @property
    def is_optional(self) -> bool:
        """Whether the first pass may leave it out."""
        return self.traits.need == "optional" and self.provider.tier != 1

    def serves(self, turn: Turn) -> bool:
        """Whether the point and the strategy leave it in. The provider has its own say too."""
        if turn.point not in self.provider.points:
            return False
        if turn.plan.decision is not None and self.is_optional:
            # A companion such as "skills.list" goes with its provider.
            return self.name.partition(".")[0] in turn.plan.decision["providers"]
        return turn.policy.strategy != "minimal" or self.traits.need == "always"


def providers_of(policy: Policy, *, from_log: bool = False) -> Sequence[Bound]:
    """With `from_log`, only those that a replay builds again. The rest are then not even imported."""
    key = (policy.providers_id, from_log)
    with _binding:
        if key not in _bound:
            if len(_bound) >= _POLICIES_KEPT:
                del _bound[next(iter(_bound))]
            bound = [each for name, own in _wanted(policy, from_log).items() for each in _bind(policy, name, own)]
            _bound[key] = [each for each in bound if not (from_log and each.is_recorded)]
        return _bound[key]


def branches_of(policy: Policy) -> list[str]:
    return list(dict.fromkeys([*CORE_BRANCHES, *(bound.branch for bound in providers_of(policy))]))


def rooms_of(policy: Policy, counter: TokenCounter, has_state: bool = False) -> Rooms:
    return rooms_for(policy, counter, [(traits_of(name), own) for name, own in policy.providers.items()], has_state)


def settings_of(policy: Policy) -> dict[str, ProviderSettings]:
    return dict.fromkeys(ALWAYS, ProviderSettings()) | policy.providers


def _wanted(policy: Policy, from_log: bool) -> dict[str, ProviderSettings]:
    settings = settings_of(policy)
    if from_log:
        return {name: own for name, own in settings.items() if own.enabled and (own.use or name) in ALWAYS}
    used = {own.use for own in settings.values()}
    for name, paths in installed().items():
        if name not in settings and used.isdisjoint({name, *paths}):
            try:
                check_provider_name(name)
            except ValueError as error:
                raise SettingsError(f"The entry point of {min(paths)} cannot be used: {error}.") from None
            settings[name] = ProviderSettings()
    return {name: own for name, own in settings.items() if own.enabled}


def _bind(policy: Policy, name: str, settings: ProviderSettings) -> Iterator[Bound]:
    provider = make(name, settings)
    yield Bound(name, provider, settings, not (isinstance(provider, BuiltIn) and provider.follows_from_log(policy)))
    if (companion := provider._companion()) is not None:
        yield Bound(companion.name, companion, ProviderSettings(), is_recorded=True)
