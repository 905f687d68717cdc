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

    system: float = Field(10, ge=0, description="Rules, persona and tools.")
    recent: float = Field(25, gt=0, description="Recent messages.")
    summary: float = Field(10, ge=0, description="The summary.")
    memories: float = Field(15, ge=0, description="Facts and recalled messages.")
    state: float = Field(5, ge=0, description="State and other providers.")
    reply: float = Field(35, ge=0, description="Left free for the model's reply.")

    @property
    def of_request(self) -> float:
        return self.system + self.recent + self.summary + self.memories + self.state


class Policy(Model):
    """All the settings that shape a context."""

    window: int = Field(100_000, gt=0, le=100_000_000, description="The model's window, in tokens. [llm] sets it too.")
    budget: int | None = Field(
        None,
        gt=0,
        le=100_000_000,
        description="The most that a request may cost. By default, the window less the reply's share.",
    )
    shares: Shares = Shares()
    layout: Literal["cached", "classic"] = Field(
        "cached", description='"cached" puts what changes last. "classic" puts it in the system message.'
    )
    format: Literal["openai", "anthropic"] = Field("openai", description="The form of the stored request.")
    strategy: Strategy = Field("full", description="Which providers a turn asks.")
    oversize: Literal["shorten", "fail"] = Field(
        "shorten", description="What happens when the new message does not fit beside the persona and tools."
    )

    counter: Counter = Field("o200k_base", description="How tokens are counted. [llm] sets it too.")
    model: str | None = Field(None, description="Chooses the margin. By default, the model of [llm].")
    margin_factor: float | None = Field(None, ge=1, le=10, description="Outranks that of [llm].")
    margin_tokens: int | None = Field(None, ge=0, description="Outranks that of [llm].")
    # Left out of the dump while unset, so that the ids of stored policies stay.
    takes: tuple[Kind, ...] | None = Field(
        None, exclude_if=lambda value: value is None, description="The attachments that the model takes."
    )

    persona: Text | Persona = Field(
        "You are a helpful assistant.", description="The system prompt: a text, or a table of its forms."
    )
    personas: dict[str, Text | Persona] = Field(
        default_factory=dict, description='Further personas. The key "persona" of a conversation\'s state picks one.'
    )
    rules: tuple[Text, ...] = Field(
        (), description="Lines before the persona, which a caller's own system prompt does not replace."
    )
    tools: Tools = Field((), description="A JSON file of function definitions, or the definitions themselves.")
    timezone: str = Field("UTC", description="For groups, and for a user whose profile has none.")

    max_facts: int = Field(30, ge=0, description="The most facts in one request, beside pinned ones.")
    recall: RecallSettings = RecallSettings()
    recall_rounds: int = Field(0, ge=0, le=10, description='With reply = "llm", by default that of [llm].')
    builtin_tools: bool | Literal["llm"] | None = Field(
        None,
        exclude_if=lambda value: value is None,
        description="Offer the tools that read a result back and find a tool. Unset, they are offered beside other "
        'tools where reply = "llm", which a stored policy notes as "llm".',
    )
    summary_writer: Literal["builtin", "model"] = Field(
        "builtin", description='"model" has the model write the summary in the background.'
    )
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
    def offered_tools(self) -> tuple[Json, ...]:
        """All of them. A request carries fewer if the list is long."""
        return (*self.tools, *self.own_tools)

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
