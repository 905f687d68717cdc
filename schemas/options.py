"""What a sender chooses for a turn, and that choice as it is bound at ingest."""

from typing import Literal

import orjson
from pydantic import Field, field_validator

from prebrief.schemas.base import Json, Model, Name, StorableJson, Text, storable_json
from prebrief.schemas.caller import Caller
from prebrief.schemas.tools import Tools

OptionName = Literal["system", "tools", "budget", "model", "params", "interrupt"]

MAX_OPTIONS_BYTES = 2 * 1024 * 1024
MAX_PARAMS_BYTES = 64 * 1024
MAX_METADATA_BYTES = 16 * 1024
LIMITS_ON_THE_ANSWER = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_NOT_PARAMS = {
    "is set by prebrief": "model stream stream_options background n",
    "would add to the request outside its budget": "messages input system instructions tools functions prompt "
    "previous_response_id conversation mcp_servers container",
    "is not a field of a request": "api_key api_base base_url extra_body extra_headers extra_query timeout",
}


def within(value: object, limit: int) -> None:
    if (size := len(orjson.dumps(value))) > limit:
        raise ValueError(f"has {size:,} bytes, and the limit is {limit:,}")


class Options(Model):
    """For one turn and its tool loop."""

    system: Text | None = Field(None, description="In place of the persona. The rules stay.")
    tools: Tools | None = Field(None, description="In place of the assistant's tools. An empty list offers none.")
    budget: int | None = Field(
        None, gt=0, le=100_000_000, description="It is lowered to what the model's window allows."
    )
    model: Name | None = Field(None, description="A name in [models].")
    params: StorableJson | None = Field(None, description="Fields of the model's request, such as temperature.")
    interrupt: bool = Field(False, description="Cancels the conversation's open turn.")

    @field_validator("system", "tools")
    @classmethod
    def _can_be_stored(cls, value: object) -> object:
        value = storable_json(value)
        within(value, MAX_OPTIONS_BYTES)
        return value.strip() if isinstance(value, str) else tuple(value) if isinstance(value, list) else value

    @field_validator("params")
    @classmethod
    def _leaves_the_request_alone(cls, value: Json | None) -> Json | None:
        within(value, MAX_PARAMS_BYTES)
        for name, given in (value or {}).items():
            if reason := next((reason for reason, names in _NOT_PARAMS.items() if name in names.split()), None):
                raise ValueError(f'"{name}" {reason}. Remove it')
            if name in LIMITS_ON_THE_ANSWER and not (type(given) is int and given > 0):
                raise ValueError(f'"{name}" must be a whole number above 0')
        return value


def answer_limit(params: Json | None) -> int | None:
    """Each API has its own word for it."""
    return max((params[name] for name in LIMITS_ON_THE_ANSWER if params and name in params), default=None)


class Choice(Model):
    """In rising rank: an assistant's version, the sender's own settings, and the event's options."""

    assistant: str | None = None
    version: int | None = Field(None, description="None where only the settings declare the assistant.")
    sender: str | None = Field(None, description="The id of the settings that were given in code to the sender.")
    options: Json = Field(default_factory=dict)
    blobs: dict[str, str] = Field(default_factory=dict, description="The hashes of the options system and tools.")
    metadata: Json | None = None
    caller: Caller | None = None

    @classmethod
    def parse(cls, stored: str | None) -> "Choice":
        return cls.model_validate_json(stored) if stored else NO_CHOICE

    def dump(self) -> str | None:
        return None if self == NO_CHOICE else self.model_dump_json(exclude_defaults=True)

    @property
    def key(self) -> str:
        """Equal for choices that make the same request."""
        named = "" if self.caller is None else f"{self.caller.model} {self.caller.remembers}"
        return self.model_dump_json(exclude={"metadata", "caller"}) + named


NO_CHOICE = Choice()
