"""What a channel is. It knows its vendor's formats, and nothing of the database."""

import hmac
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar, NamedTuple, Self
from urllib.parse import urljoin

from pydantic import ConfigDict, ValidationError

from prebrief.pipeline.adapters.channels.files import Fetched, File
from prebrief.pipeline.adapters.channels.splitting import split, utf16_length
from prebrief.schemas.base import Json, Model, explain
from prebrief.schemas.errors import InputError, SettingsError
from prebrief.schemas.event import Message
from prebrief.schemas.quotation import quotation
from prebrief.schemas.settings.general import Settings

RETRY_SECONDS = 24 * 3600
"""No vendor tries longer to deliver a message. An older one that we never got is not waiting for an answer."""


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
    files: tuple[File, ...] = ()
    edit: int | None = None
    """Set if this is the message's new wording, as of `at`. It orders the edits of one instant."""
    replied_to: str | None = None
    """The id of a message that it quotes, where the vendor sends no more than that."""
    former_id: str | None = None
    """The id that the first release gave it. In an edit, only the end of that id."""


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
    assistant: str | None = None
    metadata: Json | None = None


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
    FETCH_SECONDS: ClassVar[float]
    """For all that one message needs from the vendor, which is waiting for our answer."""
    ANSWER: ClassVar[str] = ""
    ANSWER_TYPE: ClassVar[str] = "text/plain"

    @abstractmethod
    def is_genuine(self, post: Post) -> bool: ...

    @abstractmethod
    def read(self, post: Post) -> Incoming | Skipped:
        """Only for a genuine post."""

    @abstractmethod
    def download(self, incoming: Incoming, place: str, give_up: float) -> Fetched:
        """Raises JobError. `give_up` is a time of the monotonic clock."""

    def whole_text(self, incoming: Incoming, give_up: float) -> str:
        """With what the vendor has to be asked for."""
        return incoming.text

    def check_can_receive(self) -> None:
        """Raises SettingsError for what only the server needs."""
        return

    def length(self, text: str) -> int:
        return utf16_length(text)

    def parts(self, outgoing: Outgoing) -> list[str]:
        return split(outgoing.reply.text, self.LONGEST, self.length)

    def _url(self, path: str) -> str:
        return (self.own.base_url or self.API).rstrip("/") + path

    def _host(self) -> str:
        return urljoin(self._url("/"), "/")


def is_same(given: str, expected: str) -> bool:
    """In constant time. As bytes, since `compare_digest` raises on text that is not ASCII."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def paragraphs(*parts: str) -> str:
    """A blank line ends a quotation."""
    return "\n\n".join(filter(None, parts))


def card(kind: str, *details: object) -> str:
    """A place, a contact, a poll or the like. It is quoted, since its words need not be about the user."""
    return quotation("\n".join(str(each) for each in details if each), kind)
