"""An event as it arrives, and a message as the log holds it."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from prebrief.schemas.attachment import Attachments
from prebrief.schemas.base import Json, Model, Moment, Name, StorableJson, Text, explain, storable_json
from prebrief.schemas.completion import Ending
from prebrief.schemas.errors import InputError
from prebrief.schemas.options import MAX_METADATA_BYTES, Options, within
from prebrief.schemas.revision import DELETED, WITHHELD

Role = Literal["user", "assistant", "tool"]

MAX_EVENT_BYTES = 4 * 1024 * 1024
MAX_TOOL_CALLS = 1024
_MOST_FIELDS = 100


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class FunctionCall(Model):
    model_config = ConfigDict(extra="ignore")

    name: Name
    arguments: Text = "{}"

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_json_text(cls, value: Any) -> Any:
        return orjson.dumps(storable_json(value)).decode() if isinstance(value, dict) else value


class ToolCall(Model):
    model_config = ConfigDict(extra="ignore")

    id: Name
    type: Literal["function"] = "function"
    function: FunctionCall


def with_signatures_in_extra(data: Any) -> Any:
    """Gemini puts a signature on a call itself. It is kept with the other opaque parts, under the call's id."""
    calls = data.get("tool_calls") if isinstance(data, dict) else None
    if isinstance(calls, list | tuple) and len(calls) > MAX_TOOL_CALLS:
        raise ValueError(f'field "tool_calls" has {len(calls):,} calls, and the limit is {MAX_TOOL_CALLS:,}')
    if not isinstance(calls, list | tuple) or not isinstance(extra := data.get("extra") or {}, dict):
        return data
    given = (call for call in calls if isinstance(call, dict) and call.get("extra_content"))
    signed = {str(call.get("id")): {"extra_content": call["extra_content"]} for call in given}
    return data | {"extra": {"tool_calls": signed} | extra} if signed else data


class Event(Model):
    """One chat message or tool result."""

    conversation: Name = Field(description="Any string, such as a phone number.")
    text: Text | None = Field(None, description="The message. Required unless there are tool calls or attachments.")
    role: Annotated[Role, BeforeValidator(_lowered)] = Field("user", description="In any letter case.")
    id: Name | None = Field(None, description="Unique in its conversation. A repeat is ignored.")
    at: Moment | None = Field(None, description="ISO 8601 time. By default, now.")
    user: Name | None = Field(None, description="Whose facts these are. By default, the conversation.")
    speaker: Name | None = Field(None, description="A display name, shown to the model.")
    tool_calls: tuple[ToolCall, ...] | None = Field(None, description="As in OpenAI's chat messages.")
    tool_call_id: Name | None = Field(None, description="The call that a tool's result answers.")
    reply_to: Name | None = Field(None, description="The id of the last event of the turn that this answers.")
    extra: StorableJson | None = Field(None, description="The model provider's opaque parts, sent back unchanged.")
    ending: Ending | None = Field(None, description="Why an assistant's message is not a whole answer.")
    is_group: bool = Field(False, description="Others can read the conversation, though they may not have spoken.")
    is_temporary: bool = Field(False, description="On a conversation's first event: it reads and leaves no memory.")
    assistant: Name | None = Field(None, description="Who answers this conversation from here on.")
    options: Options | None = Field(None, description="For this turn and its tool loop.")
    metadata: StorableJson | None = Field(None, description="Comes back on the context and the reply, and no further.")
    attachments: Attachments | None = Field(None, description="Images, documents and audio.")

    @model_validator(mode="before")
    @classmethod
    def _without_empty_options(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if len(data) > _MOST_FIELDS:
            raise ValueError(f"an event has no {len(data):,} fields. Put your own in metadata")
        if all(data.values()):
            return data
        return {key: value for key, value in data.items() if key in ("conversation", "text") or value not in _EMPTY}

    _keeps_signatures = model_validator(mode="before")(with_signatures_in_extra)

    @field_validator("metadata")
    @classmethod
    def _is_small(cls, value: Json | None) -> Json | None:
        within(value, MAX_METADATA_BYTES)
        return value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        calls = self.tool_calls or ()
        if self.text is None and not calls and not self.attachments:
            raise ValueError('field "text" is required unless there are tool_calls or attachments')
        if self.options and self.role == "assistant":
            raise ValueError("field \"options\" belongs on an event that is answered: a user's, or a tool's result")
        if calls and self.role != "assistant":
            raise ValueError('field "tool_calls" belongs on an event whose role is assistant')
        if self.ending and (calls or self.role != "assistant"):
            raise ValueError('field "ending" belongs on an assistant event with no tool_calls')
        if len({call.id for call in calls}) < len(calls):
            raise ValueError('field "tool_calls" uses one id twice')
        if (self.role == "tool") != (self.tool_call_id is not None):
            raise ValueError('field "tool_call_id" is required when the role is tool, and only then')
        size = len((self.text or "").encode()) + sum(len(call.function.arguments.encode()) for call in calls)
        size += len(orjson.dumps(self.extra)) if self.extra else 0
        if size > MAX_EVENT_BYTES:
            raise ValueError(f'field "text": the message has {size:,} bytes, and the limit is {MAX_EVENT_BYTES:,}')
        return self


_EMPTY: tuple[Any, ...] = (None, "", [], (), {})


def as_event(value: Event | Json) -> Event:
    if isinstance(value, Event):
        return value
    try:
        return Event.model_validate(value)
    except ValidationError as error:
        raise InputError(explain(error)) from None


class Message(NamedTuple):
    """A stored event. A tuple, because a turn reads hundreds of them."""

    seq: int
    """Its number in the conversation, from 1. Erasure leaves gaps."""
    id: str
    role: Role
    text: str
    at: float
    user: str = ""
    speaker: str | None = None
    tokens: int = 0
    """Its cost as one message of a request, counted when it was stored."""
    anchor: int = 0
    """Reading order is (anchor, seq): a reply is anchored at what it answers."""
    session: int = 1
    """The seq of its session's first message."""
    gap: float = 0.0
    """Seconds since the message before it."""
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    reply_to: str | None = None
    extra: Json | None = None
    ending: Ending | None = None
    attachments: list[Json] | None = None
    choice: Json | None = None
    """The assistant, options and metadata that came with it, as the fields of a `Choice`."""
    space: str | None = None
    """The assistant that keeps it to itself."""

    def reworded(self, text: str, tokens: int) -> "Message":
        """Reasoning could repeat the old words, so it stays only where calls need it."""
        new = self._replace(text=text, tokens=tokens, extra=self.extra if self.tool_calls else None, ending=None)
        if text not in (WITHHELD, DELETED):
            return new
        calls = [call | {"function": call["function"] | {"arguments": "{}"}} for call in self.tool_calls or ()]
        return new._replace(tool_calls=calls or None, extra=None, attachments=None)


class Placed(NamedTuple):
    """A message as a recall index holds it."""

    place: int
    """In its user's log or, in the index of one conversation, its seq."""
    conversation: int
    name: str
    """The conversation's."""
    message: Message


class Entry(NamedTuple):
    """A message with the log's own notes on it."""

    message: Message
    tokens_before: int
    at_given: bool = True
    answers: int | None = None
    author_version: int = 0
    """The version of its user's facts and profile once this message had been read."""
    unread: bool = False
    """The fact extractor failed on it."""
    is_prompt: bool = False
    """A model would answer it: a user's message, or the tool result that completes its calls."""
    session_position: int = 0
    """The tokens before its session's first message."""
    set_aside: int | None = None
    """The revision that set it aside."""


class Accepted(Model):
    """What ingest did with one event."""

    conversation: str
    id: str
    status: Literal["stored", "repeat", "erased", "cancelled"]
    seq: int | None = None
