"""The tool definitions that a request offers."""

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.schemas.context import Tier
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Layer, Section
from prebrief.schemas.settings.providers import Point


class Tools(BuiltIn):
    name = "tools"
    _traits = Traits("tools", "always")
    priority = 95
    tier: Tier = 1
    layer: Layer = "system"
    stable = True
    points: tuple[Point, ...] = ("turn", "session_start", "before_tool", "before_skill")

    def build(self, turn: Turn) -> Section:
        """The join adds the policy's tools. They stay the same through a loop, even when no searches are left."""
        return Section()
