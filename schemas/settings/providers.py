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

    minimal: Text = Field("", description="For small talk, and the minimal strategy.")
    core: Text = Field("", description="The usual form under the focused strategy.")
    full: Text = Field("", description="The longest form.")
    focus: tuple[Text, ...] = Field((), description="Subjects that it concentrates on.")
    defaults: dict[str, Text] = Field(default_factory=dict, description="Named defaults, such as a currency.")


class ProviderSettings(Model):
    """What is left unset is as the provider's class has it."""

    use: str | None = Field(None, description='A built-in kind, an entry point, or "module:Class".')
    enabled: bool = Field(True, description="The history cannot be switched off.")
    priority: int | None = Field(
        None, ge=-1_000_000, le=1_000_000, description="Within a tier, the higher gets room first. Usually 50."
    )
    tier: Tier | None = Field(None, description="1 is never dropped, and 3 goes first. Usually 2.")
    layer: Layer | None = Field(None, description="Where it is printed.")
    stable: bool | None = Field(
        None, description="In the system message, which a prompt cache reuses, and not beside the new message."
    )
    cap: int | None = Field(None, gt=0, description="The most tokens that its section takes.")
    timeout: float | None = Field(None, gt=0, le=600, description="In seconds. Usually 2.")
    cache_seconds: float = Field(0, ge=0, description="How long a worker reuses its section.")
    points: tuple[Point, ...] | None = Field(None, description="Where it takes part. Usually only in turns.")
    description: Text | None = Field(None, description="What it knows. The focused strategy chooses it by this.")
    options: StorableJson = Field(
        default_factory=dict, description='Keyword arguments of its class. "folder" is relative to the settings file.'
    )


class FocusSettings(Model):
    decider: Literal["rules", "model"] = Field("rules", description="Who chooses for the focused strategy.")
    deadline: float = Field(2.0, gt=0, le=600, description="Seconds after which the rules decide in the model's place.")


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
