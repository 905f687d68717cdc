"""Requests to a vendor. An address can hold a secret, as Telegram's does, so none reaches an error or a log."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import httpx2
import orjson

from prebrief import __version__
from prebrief.pipeline.adapters.channels.files import TOO_LARGE, TOO_SLOW, Fetched
from prebrief.pipeline.adapters.llm.failures import asked_delay
from prebrief.schemas.attachment import MAX_FILE_BYTES
from prebrief.schemas.base import Json
from prebrief.schemas.errors import JobError

TIMEOUT_SECONDS = 15.0
_MOST_BYTES = 1024 * 1024
_MOST_REQUESTS = 5
_PAUSE_SECONDS = 0.4

_is_ours = ContextVar("is_ours", default=False)
# httpx2 logs every address at INFO. The application's own requests are still logged.
logging.getLogger("httpx2").addFilter(lambda _: not _is_ours.get())


class Answer(NamedTuple):
    status: int
    body: Json
    """Empty unless it is a JSON object."""
    retry_after: float | None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def may_pass(self) -> bool:
        """Whether the same request could be taken later."""
        return self.status in (408, 429) or self.status >= 500


@cache
def _client() -> httpx2.Client:
    return httpx2.Client()


class Source(NamedTuple):
    """Where a vendor keeps its files, as the beginnings of addresses. Each runs past the end of its host's name."""

    own: tuple[str, ...]
    authorization: str = ""
    mirrors: tuple[str, ...] = ()
    """Its own hosts may redirect to these, which get no authorization."""


def post(url: str, body: bytes, headers: Mapping[str, str]) -> Answer:
    with _answer_to("POST", url, {"content-type": "application/json", **headers}, TIMEOUT_SECONDS, body) as response:
        return Answer(response.status_code, _body_of(response), asked_delay(response.headers, time.time()))


def get(url: str, source: Source, give_up: float) -> Fetched:
    """Raises JobError. `give_up` is a time of the monotonic clock."""
    allowed = source.own
    for _ in range(_MOST_REQUESTS):
        if not url.startswith(allowed):
            raise JobError("its address is not the vendor's.")
        headers = {"authorization": source.authorization} if source.authorization and url.startswith(source.own) else {}
        with _answer_to("GET", url, headers, _left(give_up)) as response:
            if response.is_success:
                return Fetched(_content_of(response, give_up), response.headers.get("content-type", ""))
            if response.has_redirect_location:
                url, allowed = str(response.url.join(response.headers["location"])), source.own + source.mirrors
                continue
        if response.status_code != 404 and response.status_code < 500:
            break
        # Twilio can announce a file a moment before it serves it.
        time.sleep(min(_PAUSE_SECONDS, _left(give_up)))
    raise JobError(f"the vendor answered {response.status_code}.")


def get_json(url: str, source: Source, give_up: float) -> Json:
    """Raises JobError."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(body := orjson.loads(get(url, source, give_up).content), dict):
            return body
    raise JobError("the vendor's answer is not a JSON object.")


@contextmanager
def _answer_to(
    method: str, url: str, headers: Mapping[str, str], seconds: float, body: bytes | None = None
) -> Iterator[httpx2.Response]:
    """Redirects are not followed, and no cookie is sent back."""
    own = {"user-agent": f"prebrief/{__version__}"}
    limits = {"timeout": httpx2.Timeout(seconds).as_dict()}
    mark = _is_ours.set(True)
    try:
        request = httpx2.Request(method, url, content=body, headers=own | dict(headers), extensions=limits)
        with closing(_client().send(request, stream=True)) as response:
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise JobError(
            f"no answer came ({type(error).__name__}). Check its address and the network.", is_outage=True
        ) from None
    finally:
        _is_ours.reset(mark)


def _left(give_up: float) -> float:
    if (seconds := give_up - time.monotonic()) <= 0:
        raise JobError(TOO_SLOW)
    return seconds


def _content_of(response: httpx2.Response, give_up: float) -> bytes:
    raw = bytearray()
    for chunk in response.iter_bytes():
        raw += chunk
        _left(give_up)
        if len(raw) > MAX_FILE_BYTES:
            raise JobError(TOO_LARGE)
    return bytes(raw)


def _body_of(response: httpx2.Response) -> Json:
    """The status has come, so a body that breaks off or never ends must not make a sent message a failed one."""
    raw, give_up = bytearray(), time.monotonic() + TIMEOUT_SECONDS
    with suppress(httpx2.HTTPError, orjson.JSONDecodeError):
        for chunk in response.iter_bytes():
            raw += chunk
            if len(raw) > _MOST_BYTES or time.monotonic() > give_up:
                return {}
        if isinstance(body := orjson.loads(raw), dict):
            return body
    return {}
