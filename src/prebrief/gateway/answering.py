"""The HTTP response to a chat request, which lasts until its turn is answered or its caller hangs up."""

import time
from collections.abc import Mapping
from contextlib import aclosing, suppress

import anyio
import orjson
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from prebrief.client.relayed import Calls, Relayed, Taken
from prebrief.gateway.dialect import Dialect
from prebrief.gateway.headers import crossing
from prebrief.gateway.telling import LostError, Telling
from prebrief.gateway.waiting import batches
from prebrief.schemas.base import Json
from prebrief.schemas.errors import PrebriefError
from prebrief.web.streams import KEEP_ALIVE, KEEP_ALIVE_SECONDS, STREAM_HEADERS, encoded

_LOST = {"error": "Part of the model's answer was lost. Send the request again."}


class Answer(Response):
    """Its status waits for the first event or keep-alive, so that an early failure has its own."""

    def __init__(self, relayed: Relayed, dialect: Dialect, taken: Taken, body: Json) -> None:
        super().__init__()
        self._relayed, self._dialect, self._taken = relayed, dialect, taken
        self._is_stream, self._telling = bool(body.get("stream")), Telling(dialect, body)
        self._calls, self._passed_back, self._unsent = Calls(), dict[str, str](), list[bytes]()
        self._has_begun = self._is_whole = False
        self._keep_alive_at = time.monotonic() + 2 * KEEP_ALIVE_SECONDS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            async with anyio.create_task_group() as group:

                async def until_hung_up() -> None:
                    while (await receive())["type"] != "http.disconnect":
                        pass
                    group.cancel_scope.cancel()

                group.start_soon(until_hung_up)
                try:
                    await self._answer()
                except LostError:
                    await self._fail(_LOST)
                group.cancel_scope.cancel()
        finally:
            # An unstreamed call runs on, since its SDK will send it again.
            if self._is_stream and not self._is_whole:
                with anyio.CancelScope(shield=True), suppress(PrebriefError):
                    await run_in_threadpool(self._relayed.cancel, self._taken)

    async def _answer(self) -> None:
        async with aclosing(batches(self._relayed, self._taken, self._calls)) as coming:
            async for items in coming:
                for item in items:
                    self._passed_back |= crossing(item.get("headers", {}).items())
                    if "error" in item:
                        return await self._fail(item)
                    if self._is_stream:
                        if self._calls.has_gap:
                            raise LostError
                        self._unsent.append(self._telling.streamed(item))
                    if item.get("end"):
                        return await self._finish(item)
                if self._is_stream and (any(self._unsent) or time.monotonic() > self._keep_alive_at):
                    await self._flush()
        return None

    async def _finish(self, end: Json) -> None:
        self._is_whole = True
        if self._is_stream:
            return await self._flush(is_last=True)
        await run_in_threadpool(self._relayed.note_delivered, self._taken)
        return await self._respond(200, self._telling.whole(end))

    async def _fail(self, item: Json) -> None:
        status, body = self._telling.failure(item)
        if not self._has_begun and not any(self._unsent):
            return await self._respond(status, body)
        self._unsent += [encoded(*each) for each in self._dialect.error_events(body)]
        return await self._flush(is_last=True)

    async def _flush(self, *, is_last: bool = False) -> None:
        if not self._has_begun:
            await self._begin(200, STREAM_HEADERS)
        body, self._unsent = b"".join(self._unsent) or KEEP_ALIVE, []
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})
        self._keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS

    async def _respond(self, status: int, body: Json) -> None:
        content = orjson.dumps(body)
        await self._begin(status, {"content-type": "application/json", "content-length": str(len(content))})
        await self._send({"type": "http.response.body", "body": content})

    async def _begin(self, status: int, own: Mapping[str, str]) -> None:
        self._has_begun = True
        turn = self._calls.turn or await run_in_threadpool(self._relayed.turn_of, self._taken)
        headers = {**self._passed_back, "cache-control": "no-store", **own} | ({"prebrief-turn": turn} if turn else {})
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})
