"""What a provider hands to the join."""

from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Model, StorableJson, Text
from prebrief.schemas.context import ReceiptRow, Tier
from prebrief.schemas.event import Message

Layer = Literal["system", "persona", "session", "conversation"]


class Item(Model):
    """One thing that is kept, shortened or dropped as a whole. List the most important first."""

    text: Text
    source: Text = ""
    tier: Tier | None = Field(None, description="By default, the provider's.")
    reason: Text = ""
    score: float | None = None
    shortenable: bool = True
    group: Text | None = Field(None, description="The receipt's section and the block's tag; by default the provider.")
    heading: Text | None = Field(None, description="Printed once above the neighbours that share it, such as a date.")
    seq: int | None = Field(None, description="The message that it quotes. Such items are printed in this order.")


class Section(Model):
    """What a provider gives a turn."""

    items: list[Item] = Field(default_factory=list)
    left_out: list[ReceiptRow] = Field(default_factory=list, description="What the provider itself passed over.")
    messages: list[Message] = Field(default_factory=list, description="Only the history provider has these.")
    data: StorableJson = Field(default_factory=dict, description="Values for the join; no part of the request.")
