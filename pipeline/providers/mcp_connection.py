"""A lasting connection to an MCP server, for threads that wait. The SDK is asynchronous, so it has its own thread."""

import asyncio
import atexit
import logging
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from prebrief.schemas.base import Json

_CONNECT_SECONDS = 60.0
_CLOSE_SECONDS = 5.0


class Server(NamedTuple):
    url: str | None
    command: tuple[str, ...]
    folder: str | None
    secrets: tuple[tuple[str, str], ...]
    """Headers for an address, and variables for a command."""


class _Session(NamedTuple):
    client: "asyncio.Future[Client]"
    task: "asyncio.Task[None]"
    stop: asyncio.Event


class Connection:
    """It connects at the first call, and again after the server has gone."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._loop = asyncio.new_event_loop()
        self._session: _Session | None = None
        threading.Thread(target=self._loop.run_forever, name="prebrief-mcp", daemon=True).start()
        atexit.register(self.close)

    def call_all(self, calls: Sequence[tuple[str, Json]], seconds: float) -> list[CallToolResult | BaseException]:
        """All at once. Each gives its result, or what went wrong."""
        running = [asyncio.run_coroutine_threadsafe(self._call(*call), self._loop) for call in calls]
        wait(running, seconds)
        return [_outcome(each) for each in running]

    def close(self) -> None:
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(self._disconnect(), self._loop).result(_CLOSE_SECONDS)

    async def _call(self, tool: str, arguments: Json) -> CallToolResult:
        if self._session is None or self._session.task.done() or self._session.stop.is_set():
            client, stop = self._loop.create_future(), asyncio.Event()
            self._session = _Session(client, asyncio.create_task(self._hold(client, stop)), stop)
        session = self._session
        # A caller that gives up must not stop a server that is slow to start.
        connected = await asyncio.shield(session.client)
        try:
            return await connected.call_tool(tool, arguments)
        except Exception as error:
            if not _is_a_refusal(error):
                session.stop.set()
            raise

    async def _hold(self, client: "asyncio.Future[Client]", stop: asyncio.Event) -> None:
        """The SDK wants a connection opened and closed by one task."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, self._connected() as connected:
                limit.reschedule(None)
                client.set_result(connected)
                await stop.wait()
        except Exception as error:
            if not client.done():
                client.set_exception(error)
                client.exception()  # Or asyncio logs it when no caller is left to read it.

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        url, command, folder, secrets = self._server
        if url is None:
            program = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(secrets), cwd=folder)
            async with Client(program, validate_tool_results=False) as client:
                yield client
            return
        http = httpx2.AsyncClient(headers=dict(secrets), timeout=httpx2.Timeout(30, read=600))
        async with http, Client(streamable_http_client(url, http_client=http), validate_tool_results=False) as client:
            yield client

    async def _disconnect(self) -> None:
        if (session := self._session) is not None:
            session.stop.set()
            if not session.client.done():
                session.task.cancel()
            await asyncio.wait([session.task])


@cache
def connection_to(server: Server) -> Connection:
    """One for all the policies that name it."""
    # Below this level the SDK logs whole messages.
    if (logger := logging.getLogger("mcp")).level == logging.NOTSET:
        logger.setLevel(logging.WARNING)
    return Connection(server)


def _is_a_refusal(error: Any) -> bool:
    """JSON-RPC's codes for an unknown method and for bad arguments. The connection is then sound."""
    return getattr(error, "code", None) in (-32601, -32602)


def _outcome(call: "Future[CallToolResult]") -> CallToolResult | BaseException:
    if call.cancel():
        return TimeoutError("no answer in time")
    error = call.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error or call.result()
