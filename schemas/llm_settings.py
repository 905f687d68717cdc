"""Settings of the model that prebrief calls."""

from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Model


class LlmSettings(Model):
    api: Literal["openai", "anthropic"] = "openai"
    base_url: str | None = None
    model: str | None = None
    timeout: float = Field(60, gt=0)
    attempts: int = Field(8, ge=1, description="Calls for one turn before it becomes a dead letter.")
    recall_rounds: int = Field(0, ge=0, le=10, description="How often the model may search the past in one turn.")
    extract_facts: bool = False
