"""What the first pass of the focused strategy decides, and what it may choose from."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from prebrief.schemas.base import Model, Text

Kind = Literal["small_talk", "answer", "task", "recap"]
Form = Literal["minimal", "core", "full"]


class Call(Model):
    """A call of an allow-listed MCP tool. Its arguments come from the settings, so that no model picks whose data."""

    model_config = ConfigDict(extra="ignore")

    provider: Text
    tool: Text
    query: Text | None = Field(None, max_length=1000, description="Fills {query}; by default, the user's text.")


class Decision(Model):
    model_config = ConfigDict(extra="ignore")

    reasoning: Text
    kind: Kind
    providers: list[Text] = Field(description="Beyond those that every focused context has.")
    documents: list[Text] = Field(default_factory=list, description='Each as "provider/name", the most needed first.')
    persona: Form
    history: int | None = Field(ge=0, le=100_000, description="How many recent messages; none for all that fit.")
    calls: list[Call] = Field(default_factory=list)
    by: Literal["rules", "model"] = "rules"
    fallback: str | None = Field(None, description="Why the rules decided in the model's place.")


class Offer(NamedTuple):
    """A provider, a document or an MCP tool that the first pass can choose."""

    provider: str
    name: str
    description: str
    is_for_recaps: bool = False


@dataclass
class Catalogue:
    """What the first pass may choose from."""

    providers: list[Offer] = field(default_factory=list)
    """One with no description cannot be judged, and so is left out only of small talk."""
    documents: list[Offer] = field(default_factory=list)
    tools: list[Offer] = field(default_factory=list)
    matches: dict[str, dict[str, float]] = field(default_factory=dict)
    """By provider, the documents that match the message, each with its score."""
    asked_for: list[str] = field(default_factory=list)
    """Providers that run whatever is decided."""
