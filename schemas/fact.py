"""What is known about a user, and the edits that change it."""

import math
from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator, model_validator

from prebrief.schemas.base import Json, Model, Moment, Name, StorableJson, Text, explain
from prebrief.schemas.errors import InputError
from prebrief.schemas.revision import Revision

Origin = Literal["application", "extractor", "model"]


class Finding(NamedTuple):
    """What an extractor read in one message."""

    text: str
    category: str
    key: str | None = None
    """Facts with one key compete, and the newest is current: "home", "likes:jazz"."""
    importance: float = 0.5
    confidence: float = 0.9


class LaterWord(Model):
    """What a user said after a fact, which names it or may correct it."""

    text: Text | None = Field(description="None if it is not to be remembered.")
    at: Moment
    conversation: Name
    event: Name
    in_group: bool = False
    disputes: bool = Field(False, description="It reads as a denial or a correction.")


class Fact(Model):
    """A short statement about a user."""

    id: Name
    user: Name
    text: Text = Field(min_length=1, max_length=4000)
    category: Name = "general"
    key: Name | None = None
    importance: float = Field(0.5, ge=0, le=1)
    confidence: float = Field(1.0, ge=0, le=1)
    pinned: bool = False
    shared: bool = Field(False, description="May enter the context of any group that the user is in.")
    origin: Origin = "application"
    source_conversation: Name | None = None
    source_event: Name | None = None
    space: Name | None = Field(None, description="The assistant that learned it, if that keeps its memory to itself.")
    replaces: Name | None = Field(None, description="The id of the fact that this one corrects.")
    valid_from: Moment
    valid_to: Moment | None = Field(None, description="When a newer fact superseded it; none while it is current.")
    later: tuple[LaterWord, ...] = Field((), description="The user's last words on a current fact, oldest first.")


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone; use a name such as Europe/Lisbon") from None
    return name


class Profile(Model):
    name: Name | None = None
    timezone: Name | None = None

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, value: str | None) -> str | None:
        return value and known_zone(value)


class FactChange(Model):
    fact: Name
    pinned: bool | None = None
    forgotten: bool = False
    retracted: bool = Field(False, description="Its message was taken back, so it is as if it had never been said.")
    at: float = Field(math.inf, exclude=True, description="Its edit's time.")


class Edit(Model):
    """A logged change to facts, a profile, state, messages or an assistant, as `export` prints it."""

    kind: Literal["fact", "fact_change", "profile", "state", "revision", "assistant"]
    id: Name
    at: Moment
    user: Name | None = None
    conversation: Name | None = None
    body: StorableJson

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        owner = "conversation" if self.kind in ("state", "revision") else "user"
        if getattr(self, owner) is None and self.kind != "assistant":
            raise ValueError(f'field "{owner}" is required in an edit of kind {self.kind}')
        if self.kind in _BODIES:
            _BODIES[self.kind].model_validate(self.body)
        return self


_BODIES: dict[str, Any] = {"fact": Fact, "fact_change": FactChange, "profile": Profile, "revision": Revision}


def as_edit(value: Edit | Json) -> Edit:
    try:
        return Edit.model_validate(value)
    except ValidationError as error:
        raise InputError(explain(error)) from None
