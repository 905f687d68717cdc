"""Context packages for agents: what goes in, what comes out, and the purposes that decide between them."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator, model_validator

from prebrief.schemas.base import Model, Moment, Name, Text
from prebrief.schemas.context import ReceiptRow, Tier


def plain_name(name: str) -> str:
    """One spelling for "Test results", "test-results" and "test_results"."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _as_tier(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be 1, 2 or 3")
    return int(value) if value in ("1", "2", "3") else value


GivenTier = Annotated[Tier, BeforeValidator(_as_tier)]


class Purpose(Model):
    """A `[purposes.<name>]` table. Under a built-in name, it changes only what it sets."""

    split: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = Field(
        (60, 25, 15), description="The shares of tiers 1, 2 and 3. Only the proportions matter."
    )
    kinds: dict[Name, GivenTier] = Field(default_factory=dict, description="New kinds, and new tiers for known ones.")

    @field_validator("split")
    @classmethod
    def _divides_something(cls, value: tuple[float, float, float]) -> tuple[float, float, float]:
        if not any(value):
            raise ValueError("needs a share above zero, such as [60, 25, 15]")
        return value


class PackItem(Model):
    """One thing for a package. It needs a kind or a tier."""

    text: Text
    tier: GivenTier | None = Field(None, description="Takes the place of the tier that the purpose gives its kind.")
    kind: Name | None = None
    source: Name | None = Field(None, description="Printed above the text, and names the item in the receipt.")
    stage: Name | None = Field(None, description="The workflow stage that it belongs to.")
    at: Moment | None = None

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.tier is None and self.kind is None:
            raise ValueError('it needs a "tier" (1, 2 or 3) or a "kind", such as "decisions"')
        return self


class Package(Model):
    """A text for an agent, with its tokens and receipt."""

    text: str
    tokens: int = Field(description="Of the text, with the margin of the model's family.")
    budget: int
    purpose: str
    receipt: list[ReceiptRow] = Field(description="One row for each item, in the order in which they were given.")

    @property
    def left_out(self) -> list[ReceiptRow]:
        """The items that are not there in full."""
        return [row for row in self.receipt if row.outcome != "kept"]
