"""A section from a JSON service, such as a CRM or a calendar."""

import json
import time
from collections.abc import Hashable, Iterator
from contextlib import closing
from functools import cache, partial
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

import httpx2
import orjson
from pydantic import Field

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.state import in_words
from prebrief.pipeline.providers.templates import Address, CallingOptions, Headers, Known, UnsetError, filled
from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.schemas.base import Json, storable_json
from prebrief.schemas.errors import PrebriefError
from prebrief.schemas.section import Item, Section

_NOTHING_TO_SAY = (204, 404)
_MOST_ITEMS = 200


class ServiceError(PrebriefError):
    """The message holds neither the address nor the answer, which may be private."""


class _Options(CallingOptions):
    url: Annotated[Address, Known]
    body: Annotated[Json | None, Known] = Field(None, description="With one, the request is a POST.")
    headers: Headers = Field(default_factory=dict)
    fields: dict[str, str] = Field(default_factory=dict, description="Labels, and dotted paths into the answer.")
    title: str | None = None


class HttpJson(Provider):
    name = "http"
    waits_on_io = True

    def __init__(self, **options: Any) -> None:
        self.settings = _Options(**options)
        self.settings.secret_headers()
        self._templates = [self.settings.url, self.settings.headers, self.settings.body]
        self._transport = _transport()

    def include(self, turn: Turn) -> bool:
        try:
            filled(self._templates, turn)
        except UnsetError:
            return False
        return not self.settings.is_private(self._templates, turn)

    def cache_key(self, turn: Turn) -> Hashable:
        return orjson.dumps(filled(self._templates, turn))

    def build(self, turn: Turn) -> Section:
        try:
            answer = self._fetch(self._request(turn))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ServiceError(f"the call failed ({type(error).__name__})") from None
        values = [(label, value) for label, value in self._values(answer) if value not in (None, "", [], {})]
        if len(values) > _MOST_ITEMS:
            values[_MOST_ITEMS:] = [("the rest", dict(values[_MOST_ITEMS:]))]
        return Section(items=[self._item(one_line(label), value) for label, value in values])

    def _request(self, turn: Turn) -> httpx2.Request:
        settings = self.settings
        url = filled(settings.url, turn, partial(quote, safe=""))
        for given, written in zip(urlsplit(url).path.split("/"), urlsplit(settings.url).path.split("/"), strict=True):
            # Servers resolve these even when they are escaped, which would reach another resource.
            if given != written and not given.strip("."):
                raise ServiceError("a placeholder in the path is empty or only dots")
        headers = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "prebrief"}
        headers |= filled(settings.headers, turn, partial(quote, safe="@+:/="))
        return httpx2.Request(
            "GET" if settings.body is None else "POST",
            url,
            headers=headers | settings.secret_headers(),
            json=filled(settings.body, turn),
            extensions={"timeout": httpx2.Timeout(self.timeout).as_dict()},
        )

    def _fetch(self, request: httpx2.Request) -> object:
        give_up, received = time.monotonic() + self.timeout, bytearray()
        with closing(self._transport.handle_request(request)) as response:
            if response.status_code in _NOTHING_TO_SAY:
                return None
            if not response.is_success:
                hint = ". Redirects are not followed: give the final url" if response.is_redirect else ""
                raise ServiceError(f"the service answered {response.status_code}{hint}")
            # Raw, since a small compressed answer can unpack to any size.
            for chunk in response.iter_raw():
                received += chunk
                if len(received) > self.settings.max_bytes:
                    raise ServiceError(f"the answer is over max_bytes, which is {self.settings.max_bytes:,}")
                if time.monotonic() > give_up:
                    raise ServiceError(f"the answer took more than {self.timeout:g} s")
        try:
            return storable_json(json.loads(received, parse_int=_whole_number))
        except (ValueError, RecursionError):
            raise ServiceError("the answer is not JSON, or is nested too deeply") from None

    def _values(self, answer: object) -> Iterator[tuple[str, object]]:
        if self.settings.fields:
            yield from ((label, _at(answer, path.split("."))) for label, path in self.settings.fields.items())
        elif isinstance(answer, dict):
            yield from answer.items()
        elif isinstance(answer, list):
            yield from ((str(number), each) for number, each in enumerate(answer, 1))
        else:
            yield self.name, answer

    def _item(self, label: str, value: object) -> Item:
        text = f"{label}: {indented(in_words(value))}"
        return Item(text=text, source=label, heading=self.settings.title, reason="the service gave it")


@cache
def _transport() -> httpx2.HTTPTransport:
    """Not a Client, which would log each address, and send one user's cookies with the next user's call."""
    return httpx2.HTTPTransport(limits=httpx2.Limits(max_connections=256, max_keepalive_connections=32))


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def _at(value: object, path: list[str]) -> object:
    """A name applied to a list is applied to each of its members."""
    if not path:
        return value
    if isinstance(value, dict):
        return _at(value.get(path[0]), path[1:])
    if not isinstance(value, list):
        return None
    if path[0].isdecimal():
        return _at(value[int(path[0])], path[1:]) if int(path[0]) < len(value) else None
    return [found for each in value if (found := _at(each, path)) is not None]
