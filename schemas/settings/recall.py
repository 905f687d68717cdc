"""Settings of recall and of the embedder."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from prebrief.schemas.base import Model

_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")

Scope = Literal["user", "assistant", "conversation"]


class EndpointSettings(Model):
    """An OpenAI-compatible embeddings endpoint."""

    base_url: str = Field(description='Such as "https://api.openai.com/v1".')
    model: str = Field(min_length=1, description="The embedding model.")
    api_key_env: str | None = Field(
        None, pattern=r"^[A-Z_][A-Z0-9_]*$", description="The name of the environment variable that holds the key."
    )
    dimensions: int | None = Field(None, gt=0, description="For a model that can shorten its vectors.")
    timeout: float = Field(5.0, gt=0, le=600, description="Seconds for one request.")

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_url(cls, value: str) -> str:
        parts = urlsplit(value)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must start with http:// or https:// and name a host")
        if "@" in parts.netloc or parts.query:
            raise ValueError("is stored with every turn, so it may hold no password or query; use api_key_env")
        return value.rstrip("/")


class RecallSettings(Model):
    enabled: bool = Field(True, description="Without it, only facts are added.")
    # Left out of a dump, so that the ids of stored policies stay as they are.
    scope: Scope = Field(
        "user",
        exclude_if=lambda value: value == "user",
        description="Recall from all of the user's private conversations, from this assistant's, or from this one.",
    )
    cap: int = Field(2500, ge=0, description="The most tokens that facts and recalled messages take together.")
    floor: float = Field(0.04, ge=0, le=1, description="The least relevance for a question. Statements need more.")
    count: int = Field(120, ge=0, le=1000, description="The most messages recalled in one turn.")
    snippet: int = Field(200, ge=20, description="A message longer than about this many tokens is cut to passages.")
    whole: int | None = Field(
        None, ge=0, description="A best match is still quoted whole up to this many tokens; by default, five snippets."
    )
    embedder: str = Field("static", description='"static", "none", "openai" or "module:object".')
    endpoint: EndpointSettings | None = None

    @property
    def is_built_in(self) -> bool:
        return self.embedder in ("static", "none")

    @field_validator("embedder")
    @classmethod
    def _is_an_embedder(cls, value: str) -> str:
        if value not in ("static", "none", "openai") and not _IMPORT_PATH.fullmatch(value):
            raise ValueError('must be "static", "none", "openai" or "module:object"')
        return value

    @model_validator(mode="after")
    def _has_its_endpoint(self) -> Self:
        if self.embedder == "openai" and self.endpoint is None:
            raise ValueError('embedder = "openai" needs [policy.recall.endpoint], with base_url and model')
        return self
