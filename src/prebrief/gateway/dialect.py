"""What each API's module gives the gateway, and what they share."""

import mimetypes
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import orjson

from prebrief.schemas.base import Json
from prebrief.schemas.caller import Api
from prebrief.schemas.completion import Completion
from prebrief.schemas.errors import InputError
from prebrief.schemas.files import KINDS, UNKNOWN
from prebrief.schemas.request_formats.canonical import PASSED

ServerEvent = tuple[str, str]
"""Its name, and its data."""


@dataclass
class Asked:
    """A request, apart from its API. `params` and the `passed` parts are still in that API's words."""

    api: Api
    params: Json = field(default_factory=dict)
    system: list[str] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    """With the fields of events."""
    tools: list[Json] = field(default_factory=list)
    other_tools: list[Json] = field(default_factory=list)
    tool_fields: dict[str, Json] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    """The names of what only its own API can take."""
    user: str | None = None
    previous: str | None = None
    place: str = ""
    """The part of the body that is being read, for an error to name."""
    places: list[str] = field(default_factory=list)
    """Of each of the `messages`."""

    def each(self, name: str, items: Iterable[Json] | None) -> Iterator[Json]:
        for number, item in enumerate(items or ()):
            self.place = f"{name}[{number}]"
            if not isinstance(item, dict):
                raise InputError("It must be an object.")
            yield item
            self.places += [self.place] * (len(self.messages) - len(self.places))
        self.place = ""

    def add_if_plain(self, message: Json) -> bool:
        """A role and a string, as most of a long history is, mean the same in every API."""
        is_plain = (
            len(message) == 2 and message.get("role") in ("user", "assistant") and type(message.get("content")) is str
        )
        if is_plain:
            self.messages.append({"role": message["role"], "text": message["content"]})
        return is_plain

    def add(self, role: str, content: "Content", fields: Json | None = None, **own: Any) -> None:
        """`fields` are those of the message that we do not know."""
        text = "\n".join(content.texts)
        if role in ("system", "developer"):
            if content.files or content.blocks:
                raise InputError(f'A message of the role "{role}" may hold only text.')
            self.system.append(text)
            return
        if role not in ("user", "assistant", "tool"):
            raise InputError(f'The role "{role}" is not supported.')
        extra = own.pop("extra", {})
        if content.blocks or fields:
            extra |= {PASSED: {"api": self.api, "blocks": content.blocks, "fields": fields or {}}}
            self.passed += [
                f'a content block of the type "{each.get("type")}"' for each in content.blocks if role != "assistant"
            ]
        self.messages.append({"role": role, "text": text, "attachments": content.files, "extra": extra} | own)


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    files: list[Json] = field(default_factory=list)
    blocks: list[Json] = field(default_factory=list)
    """Those that we do not know."""


class Writer(Protocol):
    """Puts an answer in the caller's API, where it came from another, or did not come as a stream."""

    def __init__(self, turn: str, model: str) -> None: ...

    def whole(self, completion: Completion) -> Json: ...

    def opening(self, answer: Json) -> Iterator[ServerEvent]: ...

    def text(self, text: str) -> Iterator[ServerEvent]: ...

    def closing(self, answer: Json) -> Iterator[ServerEvent]:
        """All of a whole answer, but for the words that `text` has sent."""


class Dialect(Protocol):
    API: Api

    @property
    def Writing(self) -> type[Writer]: ...

    def read(self, body: Json, asked: Asked) -> None: ...

    def common(self, name: str, value: Any) -> Json | None:
        """A parameter in the words of Chat Completions. None if they have none for it."""

    def native(self, params: Json) -> Json:
        """From the words of Chat Completions. It raises for what its API cannot honour."""

    def error(self, status: int, message: str) -> Json: ...

    def error_events(self, body: Json) -> Iterator[ServerEvent]: ...


def parts_of(content: Any) -> list[Json]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise InputError("Its content must be a string, or a list of objects.")
    return list(map(unmarked, parts))


def unmarked(part: Json) -> Json:
    """Our own breakpoints take the place of the caller's, since the request is not the one that it marked."""
    own = without(part, "cache_control", "prompt_cache_breakpoint")
    for name in own.keys() & {"content", "source"}:
        if isinstance(inner := own[name], dict):
            own[name] = unmarked(inner)
        elif isinstance(inner, list):
            own[name] = [unmarked(each) if isinstance(each, dict) else each for each in inner]
    return own


def without(fields: Mapping[str, Any], *names: str) -> Json:
    """Nulls go too. An SDK writes them into every message that it sends back."""
    return {name: value for name, value in fields.items() if name not in names and value is not None}


def file_at(address: str, media_type: str, name: str | None = None) -> Json:
    """An attachment, from a URL, a data URL or bare base64."""
    if "://" in address[:12]:
        guessed = mimetypes.guess_type(address.partition("?")[0])[0]
        return {"media_type": guessed if guessed in KINDS else media_type, "url": address, "name": name}
    # The vendors go by an image's bytes, whatever it is called.
    claimed = address[5:200].partition(",")[0].partition(";")[0] if address.startswith("data:") else ""
    return {
        "media_type": UNKNOWN if media_type.startswith("image/") else claimed or media_type,
        "data": address,
        "name": name,
    }


def cannot_carry(what: str, api: str) -> InputError:
    return InputError(f'{what} cannot be carried over to the model, which is called with api = "{api}". Remove it.')


def event(name: str, data: Json) -> ServerEvent:
    return name, orjson.dumps(data).decode()
