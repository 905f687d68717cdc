"""Wait for a turn's answer, and give it to the caller as its API would."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, suppress

import anyio
import orjson
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from prebrief.client.relayed import Calls, Relayed, Taken
from prebrief.client.waiting import waker
from prebrief.gateway.asking import NOT_PASSED
from prebrief.gateway.dialect import Dialect, ServerEvent, Writer
from prebrief.gateway.responses import ID_PREFIX
from prebrief.schemas.base import Json
from prebrief.schemas.completion import Completion
from prebrief.schemas.errors import PrebriefError
from prebrief.web.streams import KEEP_ALIVE, KEEP_ALIVE_SECONDS, STREAM_HEADERS, encoded

_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 0.25, 1.0
_UNCLAIMED_SECONDS = 120
_LOST = "Part of the answer was lost on its way. Send the request again."


def _passed_back(name: str) -> bool:
    return name.startswith(("x-ratelimit-", "anthropic-ratelimit-")) or not NOT_PASSED.fullmatch(name)


class Answer(Response):
    """Its status waits for the first event or keep-alive, so that an early failure has its own."""

    def __init__(self, relayed: Relayed, dialect: Dialect, taken: Taken, body: Json) -> None:
        super().__init__()
        self._relayed, self._dialect, self._taken, self._model = relayed, dialect, taken, body["model"]
        self._is_stream = bool(body.get("stream"))
        self._wants_usage = dialect.API != "openai" or bool((body.get("stream_options") or {}).get("include_usage"))
        self._calls, self._head = Calls(), dict[str, str]()
        self._writer: Writer | None = None
        self._has_begun = self._has_spoken = self._is_over = False
        self._turn_spoken = self._said_in_call = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            async with anyio.create_task_group() as group:

                async def until_hung_up() -> None:
                    while (await receive())["type"] != "http.disconnect":
                        pass
                    group.cancel_scope.cancel()

                group.start_soon(until_hung_up)
                await self._answer()
                group.cancel_scope.cancel()
        finally:
            # An unstreamed call runs on, since its SDK will send it again.
            if self._is_stream and not self._is_over:
                with anyio.CancelScope(shield=True), suppress(PrebriefError):
                    await run_in_threadpool(self._relayed.cancel, self._taken)

    async def _answer(self) -> None:
        last_sent = time.monotonic()
        async with aclosing(self._items()) as batches:
            async for items in batches:
                events: list[ServerEvent] = []
                for item in items:
                    self._head |= {name: value for name, value in item.get("headers", {}).items() if _passed_back(name)}
                    if item.get("start") and self._has_spoken and item["turn"] == self._turn_spoken:
                        item = {
                            "error": "The model's call was lost, and its answer is not whole. Send the request again."
                        }
                    if "error" in item or (self._calls.has_gap and self._is_stream):
                        await self._write(events)
                        return await self._fail(item if "error" in item else {"error": _LOST})
                    if item.get("end"):
                        return await self._finish(events, item)
                    events += self._events_for(item) if self._is_stream else ()
                if events or (
                    self._is_stream
                    and time.monotonic() > last_sent + KEEP_ALIVE_SECONDS * (1 if self._has_begun else 2)
                ):
                    await self._write(events, KEEP_ALIVE)
                    last_sent = time.monotonic()
        return None

    async def _items(self) -> AsyncGenerator[list[Json], None]:
        """The feed's items as they come. In a silence the database is asked whether the turn has ended without one."""
        woken, began, pause = asyncio.Event(), time.monotonic(), _FIRST_LOOK_SECONDS
        with self._relayed.listening(self._taken.feed, waker(woken)) as items:
            ended: Json | None = None
            while True:
                woken.clear()
                if new := list(self._calls.new_in(items)):
                    ended = None
                    yield new
                    continue
                if ended:
                    yield [ended]
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await woken.wait()
                        continue
                # One more pause follows, since the feed's last item comes just after the commit.
                ended, pause = await run_in_threadpool(self._relayed.ending, self._taken), _LOOK_SECONDS
                if ended:
                    await asyncio.sleep(_FIRST_LOOK_SECONDS)
                elif not items and time.monotonic() > began + _UNCLAIMED_SECONDS:
                    ended = {"error": "No worker took the request. Check that one is running.", "status": 503}
                yield []

    def _events_for(self, item: Json) -> Iterable[ServerEvent]:
        if item.get("start"):
            self._said_in_call = ""
        if "event" in item:
            self._has_spoken, self._turn_spoken = True, item["turn"]
            return [tuple(item["event"])]
        return self._written(item["text"], item["turn"]) if item.get("text") else ()

    def _written(self, text: str, turn: str) -> list[ServerEvent]:
        events = []
        if self._writer is None:
            self._writer = self._dialect.Writing(turn, self._model)
            events = list(self._writer.opening())
        self._has_spoken, self._turn_spoken, self._said_in_call = True, turn, self._said_in_call + text
        return [*events, *(self._writer.text(text) if text else ())]

    async def _finish(self, events: list[ServerEvent], item: Json) -> None:
        completion = Completion.model_validate(item.get("completion") or {"text": ""})
        self._model = completion.model or self._model
        if not self._is_stream:
            body = item.get("body") or self._dialect.Writing(item["turn"], self._model).whole(completion)
            await run_in_threadpool(self._relayed.note_delivered, self._taken)
            return await self._respond(200, self._with_our_id(body))
        if item.get("events"):
            events += map(tuple, item["events"])
        elif self._has_spoken and (self._writer is None or not completion.text.startswith(self._said_in_call)):
            if self._writer is None or completion.ending is None:
                await self._write(events)
                return await self._fail(
                    {"error": "The model's answer did not end as it began. Send the request again."}
                )
            events += self._writer.closing(completion)
        else:
            events += self._written(completion.text[len(self._said_in_call) :], item["turn"])
            events += self._writer.closing(completion) if self._writer else ()
        self._is_over = True
        await self._write(events)
        return await self._send({"type": "http.response.body", "body": b""})

    async def _fail(self, item: Json) -> None:
        status, body = item.get("status") or 502, None
        status = status if status >= 400 else 502
        with suppress(ValueError, AttributeError):
            theirs = orjson.loads(item.get("body", ""))
            is_our_form = (item["api"] == "anthropic") == (self._dialect.API == "anthropic")
            body = theirs if is_our_form and isinstance(theirs.get("error"), dict) else None
        body = body or self._dialect.error(status, item["error"])
        if not self._has_begun:
            return await self._respond(status, body)
        await self._write(list(self._dialect.error_events(body)))
        return await self._send({"type": "http.response.body", "body": b""})

    def _with_our_id(self, response: Json) -> Json:
        """It is what previous_response_id will name."""
        return response | {"id": ID_PREFIX + self._calls.turn} if self._dialect.API == "responses" else response

    def _as_sent(self, name: str, data: str) -> bytes:
        if self._dialect.API == "responses" and '"response":' in data and "response" in (own := orjson.loads(data)):
            data = orjson.dumps(own | {"response": self._with_our_id(own["response"])}).decode()
        elif not self._wants_usage and '"prompt_tokens"' in data and orjson.loads(data).get("choices") == []:
            return b""
        return encoded(name, data)

    async def _write(self, events: list[ServerEvent], otherwise: bytes = b"") -> None:
        if body := b"".join([self._as_sent(*each) for each in events]) or otherwise:
            if not self._has_begun:
                await self._begin(200, STREAM_HEADERS)
            await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def _respond(self, status: int, body: Json) -> None:
        content = orjson.dumps(body)
        await self._begin(status, {"content-type": "application/json", "content-length": str(len(content))})
        await self._send({"type": "http.response.body", "body": content})

    async def _begin(self, status: int, own: Mapping[str, str]) -> None:
        self._has_begun = True
        turn: str | None = self._calls.turn or None
        turn = turn or await run_in_threadpool(self._relayed.turn_of, self._taken)
        headers = self._head | {"cache-control": "no-store"} | dict(own) | ({"prebrief-turn": turn} if turn else {})
        raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})
