"""Posts to one model's server through its official SDK. One post is one attempt: retries belong to the caller."""

import asyncio
import json
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from prebrief.pipeline.adapters.llm.failures import error_for
from prebrief.pipeline.adapters.llm.streams import server_events
from prebrief.schemas.base import Json
from prebrief.schemas.completion import ModelError
from prebrief.schemas.event import MAX_EVENT_BYTES
from prebrief.schemas.settings.llm import LlmSettings

_CONNECT_SECONDS = 10.0
# The SDKs will not start without a key, and local servers take any.
_NO_KEY = "no-key"
# Each token comes with a few hundred bytes of framing.
_MOST_STREAMED = 16 * MAX_EVENT_BYTES
_LONGEST_ERROR = 100_000
LONGEST_STREAM_SECONDS = 1800


class Sending(NamedTuple):
    path: str
    body: Json
    seconds: float
    headers: Mapping[str, str] | None = None
    on_event: Callable[[str, str, Mapping[str, str]], None] | None = None
    """Gets each event's name and data, with the answer's headers, on the transport's thread."""
    most: int = MAX_EVENT_BYTES


class Received(NamedTuple):
    body: bytes | None
    """None if it was streamed."""
    headers: dict[str, str]


class Transport:
    """The SDK is imported and connected at the first call, so after any fork.

    It is the asynchronous one, on a thread of its own, since a blocking call cannot be stopped from outside.
    """

    def __init__(self, settings: LlmSettings, table: str, sdk: str) -> None:
        self._settings, self._table, self._sdk = settings, table, sdk
        self._client: Any = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def connect(self) -> tuple[Any, asyncio.AbstractEventLoop]:
        with self._lock:
            if self._loop is None:
                self._client, self._loop = self._new_client(), asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[self._loop], name="prebrief-model", daemon=True).start()
            return self._client, self._loop

    def close(self) -> None:
        with self._lock:
            client, loop, self._client, self._loop = self._client, self._loop, None, None
        if loop is not None:
            asyncio.run_coroutine_threadsafe(_shut(client), loop).result()
            loop.call_soon_threadsafe(loop.stop)

    def post(self, sending: Sending, stop: Future[None] | None = None) -> Received:
        """Once `stop` is done, it hangs up and raises `CancelledError`."""
        client, loop = self.connect()
        if sending.seconds <= 0:
            raise self._timed_out(0)
        posting = asyncio.run_coroutine_threadsafe(self._post(client, sending, _encoded(sending.body)), loop)
        if stop is not None:
            stop.add_done_callback(lambda _: posting.cancel())
        return posting.result()

    async def _post(self, client: Any, sending: Sending, content: bytes) -> Received:
        """Through the SDK's plain `post`: its typed methods refuse other vendors' fields and copy every message."""
        import httpx2

        seconds = sending.seconds
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        options = {"timeout": timeout, "headers": dict(sending.headers or {})}
        try:
            # The SDKs time each read alone, so a server that trickles blank lines would never time out.
            async with asyncio.timeout(LONGEST_STREAM_SECONDS + seconds), asyncio.timeout(seconds) as patience:
                response = await client.post(
                    sending.path, cast_to=httpx2.Response, content=content, options=options, stream=True
                )
                try:
                    return Received(await self._read(response, sending, patience), dict(response.headers))
                finally:
                    await response.aclose()
        except (TimeoutError, httpx2.HTTPError, import_module(self._sdk).APIError) as error:
            failure = self._failure(error, seconds)
        # Raised out here, so that no traceback or error tracker shows the SDK's exception with its request.
        raise failure

    def error_for(self, status: int, text: str, headers: Mapping[str, str]) -> ModelError:
        variable, text = self._settings.key_variable, self.without_key(text)
        error = error_for(status, text, headers, now=time.time(), key_variable=variable, table=self._table)
        error.answer = {"headers": self.headers_without_key(headers), "body": text[:_LONGEST_ERROR]}
        return error

    def without_key(self, text: str) -> str:
        key = os.environ.get(self._settings.key_variable, "").strip()
        return text.replace(key, "[key]") if len(key) > 7 else text

    def headers_without_key(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name.lower(): self.without_key(value) for name, value in headers.items()}

    def _failure(self, error: Any, seconds: float) -> ModelError:
        import httpx2

        sdk = import_module(self._sdk)
        if isinstance(error, sdk.APIStatusError):
            return self.error_for(error.status_code, error.response.text, error.response.headers)
        # Connecting has a shorter limit of its own, which no setting raises.
        is_unreached = seconds > _CONNECT_SECONDS and isinstance(error.__cause__, httpx2.ConnectTimeout)
        if isinstance(error, TimeoutError | sdk.APITimeoutError | httpx2.TimeoutException) and not is_unreached:
            return self._timed_out(seconds)
        host = urlsplit(self._settings.base_url or "").netloc.rpartition("@")[2] or self._sdk
        problem = f"The connection to {host} failed ({type(error.__cause__ or error).__name__})."
        return ModelError(f"{problem} Check the server, and base_url in {self._table}.", "retry", is_outage=True)

    def _new_client(self) -> Any:
        settings, variable = self._settings, self._settings.key_variable
        key = os.environ.get(variable, "").strip()
        base_url = settings.base_url or os.environ.get(f"{self._sdk.upper()}_BASE_URL") or None
        if not key and (settings.api_key_env or not base_url):
            raise ModelError(f"There is no key for the model. Set {variable} in the environment.")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{variable} holds characters that no key has. Copy the key again.")
        sdk = import_module(self._sdk)
        # At the debug level an SDK may log whole requests. Its own OPENAI_LOG or ANTHROPIC_LOG still turns that on.
        if (logger := logging.getLogger(self._sdk)).level == logging.NOTSET:
            logger.setLevel(logging.WARNING)
        if self._sdk == "openai":
            return sdk.AsyncOpenAI(api_key=key or _NO_KEY, base_url=base_url, max_retries=0)
        # Anthropic's paths begin with /v1, and people copy the address from their OpenAI settings.
        base_url = base_url and base_url.rstrip("/").removesuffix("/v1")
        return sdk.AsyncAnthropic(api_key=key or _NO_KEY, base_url=base_url, max_retries=0)

    async def _read(self, response: Any, sending: Sending, patience: asyncio.Timeout) -> bytes | None:
        """A stream may go on for as long as its events keep coming."""
        is_stream = sending.on_event is not None and "event-stream" in response.headers.get("content-type", "")
        chunks = self._at_most(response.aiter_bytes(), _MOST_STREAMED if is_stream else sending.most)
        if not is_stream or sending.on_event is None:
            return b"".join([chunk async for chunk in chunks])
        async for name, data in server_events(chunks):
            patience.reschedule(asyncio.get_running_loop().time() + sending.seconds)
            sending.on_event(name, data, response.headers)
        return None

    async def _at_most(self, chunks: AsyncIterator[bytes], most: int) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks:
            if (size := size + len(chunk)) > most:
                raise ModelError(f"The answer is over {most:,} bytes. Set max_tokens in {self._table}.")
            yield chunk

    def _timed_out(self, seconds: float) -> ModelError:
        problem = f"The model did not answer within {seconds:g} s. Try again, or raise timeout in {self._table}."
        return ModelError(problem, "retry", is_outage=True)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


async def _shut(client: Any) -> None:
    """Calls that are still in flight end as cancelled, so that no thread waits for them."""
    for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await client.close()


def _encoded(body: Json) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:
        # A lone surrogate, in a prompt that never passed through an event.
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
