"""What a channel is. It knows its vendor's formats, and nothing of the database."""

import hmac
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar, NamedTuple, Self

from pydantic import ConfigDict, ValidationError

from prebrief.pipeline.adapters.channels.splitting import split, utf16_length
from prebrief.schemas.base import Json, Model, explain
from prebrief.schemas.errors import InputError, SettingsError
from prebrief.schemas.event import Message
from prebrief.schemas.settings.general import Settings

EDITED = "(edited) "


class Post(NamedTuple):
    """A vendor's request. Its headers' names are in lower case."""

    headers: Mapping[str, str]
    body: bytes
    query: str = ""


class Incoming(NamedTuple):
    """A person's message, under the vendor's own names."""

    chat: str
    sender: str
    id: str
    text: str
    address: Json
    """What `send` needs to reach the chat."""
    at: datetime | None = None
    speaker: str | None = None
    is_group: bool = False
    is_addressed: bool = True
    """In a group, whether it speaks to the bot."""
    wants_reply: bool = True


class Skipped(NamedTuple):
    reason: str
    answer: str | None = None
    """What the vendor wants to hear back, if not the usual."""


class Outgoing(NamedTuple):
    conversation: str
    reply: Message
    asked: Message | None
    """The user's message that it answers, through any tool rounds."""
    route: Json
    open_calls: list[Json]


class Payload(Model):
    """The few fields of a vendor's JSON that are read."""

    model_config = ConfigDict(extra="ignore")

    @classmethod
    def of(cls, body: bytes) -> Self:
        try:
            # Unlike the faster parsers, this one takes half of a surrogate pair, which a cut text can end with.
            return cls.model_validate(json.loads(body))
        except ValidationError as error:
            raise InputError(explain(error)) from None
        except (ValueError, RecursionError):
            raise InputError("The body is not JSON.") from None


class Channel(ABC):
    """Sends replies. Making one reads its secrets, and fails if any is missing."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.own = settings.channels[name]

    @abstractmethod
    def parts(self, outgoing: Outgoing) -> list[str]:
        """The same on every try, since a retry goes on from a part's number."""

    @abstractmethod
    def send(self, outgoing: Outgoing, part: str) -> None:
        """Raises JobError unless the part was taken."""

    def _secret(self, variable: str, what: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not value:
            raise SettingsError(f'Channel "{self.name}" needs {what} in the environment variable {variable}. Set it.')
        if not (value.isascii() and value.isprintable()):
            raise self._misshapen(variable, what)
        return value

    def _misshapen(self, variable: str, what: str) -> SettingsError:
        return SettingsError(f'Channel "{self.name}": {variable} does not hold {what}. Correct it.')


class Chat(Channel):
    """A channel that also takes messages in."""

    API: ClassVar[str]
    LONGEST: ClassVar[int]
    ANSWER: ClassVar[str] = ""
    ANSWER_TYPE: ClassVar[str] = "text/plain"

    @abstractmethod
    def is_genuine(self, post: Post) -> bool: ...

    @abstractmethod
    def read(self, post: Post) -> Incoming | Skipped:
        """Only for a genuine post."""

    def check_can_receive(self) -> None:
        """Raises SettingsError for what only the server needs."""
        return

    def length(self, text: str) -> int:
        return utf16_length(text)

    def parts(self, outgoing: Outgoing) -> list[str]:
        return split(outgoing.reply.text, self.LONGEST, self.length)

    def _url(self, path: str) -> str:
        return (self.own.base_url or self.API).rstrip("/") + path


def is_same(given: str, expected: str) -> bool:
    """In constant time. As bytes, since `compare_digest` raises on text that is not ASCII."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def with_media(text: str, kinds: list[str]) -> str:
    """The model cannot see an attachment, but is told of it, so that it can say so."""
    return "\n".join(filter(None, [text.strip(), *(f"[{kind} not shown]" for kind in kinds)]))


def media_kind(content_type: str) -> str:
    family = content_type.partition("/")[0]
    return family if family in ("image", "audio", "video") else "file"
