"""Settings of the model that prebrief calls."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from prebrief.schemas.base import Json, Model, StorableJson

_SET_BY_PREBRIEF = ("max_completion_tokens", "max_tokens", "messages", "model", "stream", "system", "tools")


class LlmSettings(Model):
    api: Literal["openai", "anthropic"] = "openai"
    base_url: str | None = Field(None, repr=False)
    model: str | None = None
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="The variable that holds the key. By default OPENAI_API_KEY or ANTHROPIC_API_KEY.",
    )
    timeout: float = Field(60, gt=0, le=86_400)
    max_tokens: int | None = Field(None, gt=0, description="The longest reply. Anthropic needs one, by default 4,096.")
    max_tokens_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    options: StorableJson = Field(default_factory=dict, description="Further fields of every request's body.")
    cache_breakpoints: bool = Field(True, description="Whether to ask Anthropic to cache the request's opening.")
    attempts: int = Field(8, ge=1, description="Calls for one turn before it becomes a dead letter.")
    recall_rounds: int = Field(0, ge=0, le=10, description="How often the model may search the past in one turn.")
    extract_facts: bool = False

    @field_validator("base_url")
    @classmethod
    def _is_a_web_address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            parts = urlsplit(value)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not value.isprintable() or " " in value:
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        return value

    @field_validator("options")
    @classmethod
    def _leaves_the_request_alone(cls, value: Json) -> Json:
        if taken := [name for name in _SET_BY_PREBRIEF if name in value]:
            raise ValueError(f'"{taken[0]}" is set by prebrief. Remove it from the options')
        return value

    @property
    def key_variable(self) -> str:
        return self.api_key_env or f"{self.api.upper()}_API_KEY"
