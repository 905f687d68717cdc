"""One POST to a vendor. An address can hold a secret, as Telegram's does, so none reaches an error or a log."""

import logging
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import httpx2
import orjson

from prebrief import __version__
from prebrief.pipeline.adapters.llm.failures import asked_delay
from prebrief.schemas.base import Json
from prebrief.schemas.errors import JobError

TIMEOUT_SECONDS = 15.0
_MOST_BYTES = 1024 * 1024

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


def post(url: str, body: bytes, headers: Mapping[str, str]) -> Answer:
    """Redirects are not followed, and no cookie is sent back."""
    own = {"user-agent": f"prebrief/{__version__}", "content-type": "application/json"}
    limits = {"timeout": httpx2.Timeout(TIMEOUT_SECONDS).as_dict()}
    mark = _is_ours.set(True)
    try:
        request = httpx2.Request("POST", url, content=body, headers=own | dict(headers), extensions=limits)
        with closing(_client().send(request, stream=True)) as response:
            return Answer(response.status_code, _body_of(response), asked_delay(response.headers, time.time()))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise JobError(f"no answer came ({type(error).__name__}). Check its address and the network.") from None
    finally:
        _is_ours.reset(mark)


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
