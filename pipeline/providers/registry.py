"""The providers of a policy, each with its settings, and the branch of the fan-out that runs it."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from prebrief.pipeline.loading import load_object
from prebrief.pipeline.providers.base import BuiltIn, Provider, Turn
from prebrief.pipeline.providers.clock import Clock
from prebrief.pipeline.providers.facts import Facts
from prebrief.pipeline.providers.history import History
from prebrief.pipeline.providers.persona import Identity
from prebrief.pipeline.providers.summary import RollingSummary
from prebrief.pipeline.providers.verbosity import ReplyLength
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.policy import Policy
from prebrief.schemas.provider_settings import ProviderSettings

CORE_BRANCHES = ("facts", "history", "summary", "verbosity")
SHARED_BRANCH = "verbosity"

_ALWAYS: dict[str, type[Provider]] = {
    kind.name: kind for kind in (Identity, RollingSummary, History, Clock, Facts, ReplyLength)
}
_MINIMAL = frozenset({"persona", "time", "history", "tools"})
_POLICIES_KEPT = 64

_bound: dict[tuple[str, bool], list["Bound"]] = {}
_binding = threading.Lock()


class Bound(NamedTuple):
    name: str
    provider: Provider
    settings: ProviderSettings
    is_recorded: bool

    @property
    def branch(self) -> str:
        return self.name if self.name in CORE_BRANCHES or self.provider.waits_on_io else SHARED_BRANCH

    def serves(self, turn: Turn) -> bool:
        """Whether the point and the strategy leave it in. The provider has its own say too."""
        if turn.point not in (self.settings.points or self.provider.points):
            return False
        return turn.policy.strategy != "minimal" or self.name in _MINIMAL


def providers_of(policy: Policy, *, from_log: bool = False) -> Sequence[Bound]:
    """With `from_log`, only those that a replay builds again. The rest are then not even imported."""
    key = (policy.id, from_log)
    with _binding:
        if key not in _bound:
            if len(_bound) >= _POLICIES_KEPT:
                del _bound[next(iter(_bound))]
            settings = dict.fromkeys(_ALWAYS, ProviderSettings()) | policy.providers
            wanted = {name: own for name, own in settings.items() if not from_log or (own.use or name) in _ALWAYS}
            bound = [_bind(policy, name, own) for name, own in wanted.items() if own.enabled]
            _bound[key] = [each for each in bound if not (from_log and each.is_recorded)]
        return _bound[key]


def branches_of(policy: Policy) -> list[str]:
    return list(dict.fromkeys([*CORE_BRANCHES, *(bound.branch for bound in providers_of(policy))]))


def _bind(policy: Policy, name: str, settings: ProviderSettings) -> Bound:
    kind = _ALWAYS.get(settings.use or name) or load_object(settings.use or name, "provider")
    provider = kind(**settings.options)
    if not isinstance(provider, Provider):
        raise SettingsError(f'The provider "{name}" is not a subclass of prebrief.Provider.')
    return Bound(name, provider, settings, not (isinstance(provider, BuiltIn) and provider.follows_from_log(policy)))
