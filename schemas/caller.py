"""A caller of the gateway, who waits on the line for a turn's answer; and the pieces of a streamed reply."""

from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Json, Model

Api = Literal["openai", "responses", "anthropic"]


class Caller(Model):
    api: Api
    stream: bool = False
    feed: str = Field("", description="Where it listens.")
    scope: str = Field("", description="Among whose conversations its history is looked for.")
    model: str | None = Field(None, description="A name for the assistant's endpoint, in place of its own.")
    remembers: bool = True
    headers: dict[str, str] = Field(default_factory=dict)
    tools: list[Json] = Field(default_factory=list, description="Those that are not functions, as it gave them.")
    tool_fields: dict[str, Json] = Field(default_factory=dict, description="What only its API knows of each function.")


class Delta(Model):
    text: str
    restart: bool = Field(False, description="Drop all the text so far. A retry has begun it again.")
    id: str = Field("", description="Give it as `after` to go on from here.")
