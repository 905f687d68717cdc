"""Settings of providers, personas and the focused strategy."""

from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Json, Model, Text

Point = Literal["turn", "session_start", "before_tool", "before_skill", "memory_query"]


class Persona(Model):
    """A missing form falls back to the nearest one that is given."""

    minimal: Text = ""
    core: Text = ""
    full: Text = ""
    focus: tuple[Text, ...] = ()
    defaults: dict[str, Text] = Field(default_factory=dict)


class ProviderSettings(Model):
    use: str | None = Field(None, description='A built-in kind, an entry point, or "module:Class".')
    enabled: bool = True
    priority: int | None = None
    tier: Literal[1, 2, 3] | None = None
    cap: int | None = Field(None, gt=0, description="The most tokens that its section takes.")
    timeout: float = Field(2.0, gt=0)
    cache_seconds: float = Field(0, ge=0)
    points: tuple[Point, ...] | None = None
    options: Json = Field(default_factory=dict)


class FocusSettings(Model):
    decider: Literal["rules", "model"] = "rules"
    deadline: float = Field(2.0, gt=0)
