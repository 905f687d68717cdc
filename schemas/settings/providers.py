"""Settings of providers, personas and the focused strategy."""

import re
from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Model, StorableJson, Text
from prebrief.schemas.context import Tier
from prebrief.schemas.section import Layer

Point = Literal["turn", "session_start", "before_tool", "before_skill", "memory_query"]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
# Rows of the receipt and of a turn's timeline go by these.
_TAKEN_NAMES = frozenset({"decide", "decider", "decision", "framing", "inline", "join", "model", "recalled"})


class Persona(Model):
    """A missing form falls back to the nearest one that is given."""

    minimal: Text = ""
    core: Text = ""
    full: Text = ""
    focus: tuple[Text, ...] = ()
    defaults: dict[str, Text] = Field(default_factory=dict)


class ProviderSettings(Model):
    """What is left unset is as the provider's class has it."""

    use: str | None = Field(None, description='A built-in kind, an entry point, or "module:Class".')
    enabled: bool = True
    priority: int | None = Field(None, ge=-1_000_000, le=1_000_000)
    tier: Tier | None = None
    layer: Layer | None = None
    stable: bool | None = None
    cap: int | None = Field(None, gt=0, description="The most tokens that its section takes.")
    timeout: float | None = Field(None, gt=0, le=600)
    cache_seconds: float = Field(0, ge=0)
    points: tuple[Point, ...] | None = None
    description: Text | None = Field(None, description="What it knows. The focused strategy chooses it by this.")
    options: StorableJson = Field(default_factory=dict)


class FocusSettings(Model):
    decider: Literal["rules", "model"] = "rules"
    deadline: float = Field(2.0, gt=0, le=600)


def check_provider_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f'"{name}" cannot name a provider. Use up to 64 letters, digits, _ and -, and a letter first')
    if name in _TAKEN_NAMES:
        raise ValueError(f'"{name}" cannot name a provider, since receipts use that word. Choose another name')


def checked_providers(providers: dict[str, ProviderSettings]) -> dict[str, ProviderSettings]:
    for name in providers:
        check_provider_name(name)
    history = providers.get("history", ProviderSettings())
    is_off = not history.enabled or (history.points is not None and "turn" not in history.points)
    if is_off or history.use not in (None, "history") or history.timeout:
        raise ValueError(
            'every turn needs "history", so it cannot be switched off, replaced or given a timeout. '
            'To send less of it, give it a cap, or set strategy = "minimal"'
        )
    return providers
