"""The one interface of every source of context."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, get_args

from prebrief.pipeline.memory.turn import Turn
from prebrief.schemas.context import Tier
from prebrief.schemas.decision import Catalogue, Offer
from prebrief.schemas.part import Traits
from prebrief.schemas.policy import Policy
from prebrief.schemas.section import Layer, Section
from prebrief.schemas.settings.providers import Point

EVERY_POINT: tuple[Point, ...] = get_args(Point)


class Provider(ABC):
    """A source of context. One instance serves many turns, from several threads."""

    name: str = ""
    priority: int = 50
    """Within a tier, the higher gets room first, and is printed first in its layer."""
    tier: Tier = 2
    layer: Layer = "session"
    stable: bool = False
    """A stable section goes in the system message, where prompt caches pay for it; others go beside the new message."""
    waits_on_io: bool = False
    """Runs as its own parallel task, under its timeout."""
    timeout: float = 2.0
    points: tuple[Point, ...] = ("turn",)
    description: str = ""
    """What it knows. With one, the focused strategy leaves it out of messages that are about something else."""
    _traits = Traits()
    """Only a built-in has its own. A provider that is given a built-in's name takes its place, and its traits."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def include(self, turn: Turn) -> bool:
        return True

    def cache_key(self, turn: Turn) -> Hashable:
        """What its section depends on, beyond the tenant, conversation, user, point and state."""
        return None

    def _companion(self) -> "Provider | None":
        """A second provider, for what belongs in another place of the request."""
        return None

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        """Add what the first pass of the focused strategy may choose from it."""
        if is_optional:
            catalogue.providers.append(Offer(self.name, self.name, self.description))

    @abstractmethod
    def build(self, turn: Turn) -> Section | str | None:
        """The section for this turn, or None if there is nothing to say."""


class BuiltIn(Provider):
    """A provider whose section follows from the log and the plan, so that a replay builds it again."""

    is_bare: bool = False
    """Printed with no tags around it."""

    def follows_from_log(self, policy: Policy) -> bool:
        """If not, its output is recorded like that of any other provider."""
        return True
