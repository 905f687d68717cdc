"""A policy: all the settings that shape a context. It is stored with the turns, so it holds no secret."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from prebrief.schemas.base import Json, Model, Text, digest
from prebrief.schemas.fact import known_zone
from prebrief.schemas.files import Kind
from prebrief.schemas.own_tools import FIND, READ, READ_TOOL, name_of
from prebrief.schemas.recall_tool import RECALL, RECALL_TOOL
from prebrief.schemas.settings.llm import Counter, LlmSettings
from prebrief.schemas.settings.providers import FocusSettings, Persona, ProviderSettings, checked_providers
from prebrief.schemas.settings.recall import RecallSettings
from prebrief.schemas.tools import Tools

Strategy = Literal["full", "minimal", "focused"]


class Shares(Model):
    """How the window is divided. Only the proportions matter."""

    system: float = Field(10, ge=0)
    recent: float = Field(25, gt=0)
    summary: float = Field(10, ge=0)
    memories: float = Field(15, ge=0)
    state: float = Field(5, ge=0)
    reply: float = Field(35, ge=0)

    @property
    def of_request(self) -> float:
        return self.system + self.recent + self.summary + self.memories + self.state


class Policy(Model):
    window: int = Field(100_000, gt=0, le=100_000_000)
    budget: int | None = Field(None, gt=0, le=100_000_000)
    shares: Shares = Shares()
    layout: Literal["cached", "classic"] = "cached"
    format: Literal["openai", "anthropic"] = "openai"
    strategy: Strategy = "full"
    oversize: Literal["shorten", "fail"] = "shorten"

    counter: Counter = "o200k_base"
    model: str | None = Field(None, description="Chooses the margin. By default, the model of [llm].")
    margin_factor: float | None = Field(None, ge=1, le=10)
    margin_tokens: int | None = Field(None, ge=0)
    # Left out of the dump while unset, so that the ids of stored policies stay.
    takes: tuple[Kind, ...] | None = Field(
        None, exclude_if=lambda value: value is None, description="The attachments that the model takes."
    )

    persona: Text | Persona = "You are a helpful assistant."
    personas: dict[str, Text | Persona] = Field(default_factory=dict)
    rules: tuple[Text, ...] = ()
    tools: Tools = ()
    timezone: str = "UTC"

    max_facts: int = Field(30, ge=0)
    recall: RecallSettings = RecallSettings()
    recall_rounds: int = Field(0, ge=0, le=10, description='With reply = "llm", by default that of [llm].')
    builtin_tools: bool | Literal["llm"] | None = Field(
        None,
        exclude_if=lambda value: value is None,
        description="Offer the tools that read a result back and find a tool. Unset, they are offered beside other "
        'tools where reply = "llm", which a stored policy notes as "llm".',
    )
    summary_writer: Literal["builtin", "model"] = "builtin"
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    focus: FocusSettings = FocusSettings()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, value: str) -> str:
        return known_zone(value)

    @field_validator("providers")
    @classmethod
    def _keeps_the_history(cls, value: dict[str, ProviderSettings]) -> dict[str, ProviderSettings]:
        return checked_providers(value)

    @model_validator(mode="after")
    def _leaves_our_tools_their_names(self) -> Self:
        for number, name in enumerate(map(name_of, self.tools), 1):
            if self.recall_rounds and name == RECALL:
                raise ValueError(f"recall_rounds adds the tool {RECALL}. Rename tool {number}, or remove the setting")
            if self.builtin_tools and name in (READ, FIND):
                raise ValueError(f"{name} is a built-in tool. Rename tool {number}, or set builtin_tools = false")
        return self

    @property
    def own_tools(self) -> list[Json]:
        """Those of ours that do not depend on the length of the list."""
        return [RECALL_TOOL] * bool(self.recall_rounds) + [READ_TOOL] * bool(self.builtin_tools)

    @property
    def limit(self) -> int:
        """The budget: as set, or the window less the reply's share."""
        shares = self.shares
        return self.budget or max(1, int(self.window * shares.of_request / (shares.of_request + shares.reply)))

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump_json())

    @cached_property
    def providers_id(self) -> str:
        """Equal for policies that differ only in what a turn's options can set."""
        return digest(self.model_dump_json(exclude={"persona", "personas", "tools", "builtin_tools", "budget"}))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        for cached in ("id", "providers_id"):
            copy.__dict__.pop(cached, None)
        return copy

    def changed(self, **changes: object) -> "Policy":
        """A validated copy. None leaves a setting as it is."""
        wanted = {name: value for name, value in changes.items() if value is not None}
        return Policy.model_validate(self.model_dump() | wanted) if wanted else self

    def for_model(self, llm: LlmSettings) -> "Policy":
        """Counted for another model, and no larger than its window allows."""
        unset = {"model": None, "counter": "o200k_base", "margin_factor": None, "margin_tokens": None, "budget": None}
        other = Policy.model_validate(self.model_dump() | unset | {"format": "openai", "takes": None}).changed(
            **llm.counting
        )
        return other.changed(budget=min(self.budget, other.limit) if self.budget and llm.window else self.budget)
