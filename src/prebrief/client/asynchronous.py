"""`AsyncClient`: the methods of `Client`, awaited. Each runs on a thread, and no wait holds one."""

import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from prebrief.client.arguments import settings_from, tenant_name
from prebrief.client.assistants import Assistants
from prebrief.client.client import Client
from prebrief.client.facts import Facts
from prebrief.client.operations import DeadLetters, Replay
from prebrief.client.waiting import Steps, Wake, awaiting, in_thread
from prebrief.schemas.base import DEFAULT_TENANT, Json
from prebrief.schemas.caller import Delta
from prebrief.schemas.context import Context
from prebrief.schemas.event import Accepted
from prebrief.schemas.reports import Reply
from prebrief.schemas.settings.general import Settings

P = ParamSpec("P")
T = TypeVar("T")

_AT_ONCE = 32


class _Face:
    def __init__(self, behind: Callable[[], Any]) -> None:
        self._behind = behind
        """Gives the blocking object. The first call opens the database, so it is made on a thread too."""


def _awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: _Face, /, *arguments: P.args, **named: P.kwargs) -> T:
        return await in_thread(lambda: method(self._behind(), *arguments, **named))

    return call


def _iterated(method: Callable[Concatenate[Any, P], Iterator[T]]) -> Callable[Concatenate[Any, P], AsyncIterator[T]]:
    @wraps(method)
    async def call(self: _Face, /, *arguments: P.args, **named: P.kwargs) -> AsyncIterator[T]:
        found: Any = await in_thread(lambda: method(self._behind(), *arguments, **named))
        try:
            while page := await in_thread(list[T], islice(found, 1 if method is Client.run else _AT_ONCE)):
                for each in page:
                    yield each
        finally:
            await in_thread(found.close)

    return call


class _Facts(_Face):
    add, pin, correct = _awaited(Facts.add), _awaited(Facts.pin), _awaited(Facts.correct)
    forget, list = _awaited(Facts.forget), _awaited(Facts.list)


class _DeadLetters(_Face):
    list, retry, drop = _awaited(DeadLetters.list), _awaited(DeadLetters.retry), _awaited(DeadLetters.drop)


class _Replay(_Face):
    verify, diff, publish = _awaited(Replay.verify), _awaited(Replay.diff), _awaited(Replay.publish)


class _Assistants(_Face):
    put, list, versions = _awaited(Assistants.put), _awaited(Assistants.list), _awaited(Assistants.versions)
    compare, rollback = _awaited(Assistants.compare), _awaited(Assistants.rollback)


class AsyncClient(_Face):
    """It connects at its first call, or when its `async with` begins."""

    def __init__(self, settings: Settings | Json | str | Path | None = None, *, tenant: str = DEFAULT_TENANT) -> None:
        settings = settings_from(settings)
        self._bind(tenant, settings, partial(Client, settings, tenant=tenant))

    def _bind(self, tenant: str, settings: Settings, make: Callable[[], Client]) -> None:
        self.tenant, self.settings, self._make = tenant_name(tenant), settings, make
        self._made: Client | None = None
        self._lock = threading.Lock()
        super().__init__(self._client)
        self.facts = _Facts(lambda: self._client().facts)
        self.dead_letters = _DeadLetters(lambda: self._client().dead_letters)
        self.replay = _Replay(lambda: self._client().replay)
        self.assistants = _Assistants(lambda: self._client().assistants)

    def _client(self) -> Client:
        with self._lock:
            self._made = self._made or self._make()
            return self._made

    def for_tenant(self, tenant: str) -> Self:
        """A client of another tenant that shares this one's connections. Close only the first."""
        other = object.__new__(type(self))
        other._bind(tenant, self.settings, lambda: self._client().for_tenant(tenant))
        return other

    send, preview, reply = _awaited(Client.send), _awaited(Client.preview), _awaited(Client.reply)
    acknowledge, import_history = _awaited(Client.acknowledge), _awaited(Client.import_history)
    edit, rewind, regenerate = _awaited(Client.edit), _awaited(Client.rewind), _awaited(Client.regenerate)
    cancel, erase, erase_message = _awaited(Client.cancel), _awaited(Client.erase), _awaited(Client.erase_message)
    turn, turn_status, status = _awaited(Client.turn), _awaited(Client.turn_status), _awaited(Client.status)
    profile, set_profile = _awaited(Client.profile), _awaited(Client.set_profile)
    state, set_state = _awaited(Client.state), _awaited(Client.set_state)
    recall, handoff, rebuild = _awaited(Client.recall), _awaited(Client.handoff), _awaited(Client.rebuild)
    erase_tenant = _awaited(Client.erase_tenant)
    read_result, answer_calls = _awaited(Client.read_result), _awaited(Client.answer_calls)
    run, export, turns = _iterated(Client.run), _iterated(Client.export), _iterated(Client.turns)

    async def wait_for_context(self, event: Accepted, *, timeout: float = 30) -> Context:
        async with aclosing(self._awaiting(Client._context_of, event, timeout)) as found:
            return await anext(found)

    async def wait_for_reply(self, event: Accepted, *, timeout: float = 120) -> Reply | None:
        async with aclosing(self._awaiting(Client._reply_to, event, timeout)) as found:
            return await anext(found)

    def stream_reply(
        self, event: Accepted, *, timeout: float = 120, after: str | None = None
    ) -> AsyncGenerator[Delta, None]:
        return self._awaiting(Client._deltas_of, event, timeout, after)

    def contexts(self, *, timeout: float | None = None) -> AsyncGenerator[Context, None]:
        return self._awaiting(Client._contexts, timeout)

    async def _awaiting(self, steps: Callable[..., Steps[T]], *arguments: object) -> AsyncGenerator[T, None]:
        def made(wake: Wake) -> Steps[T]:
            yield from steps(self._client(), *arguments, wake)

        async with aclosing(awaiting(made)) as looks:
            async for found in looks:
                for each in found:
                    yield each

    @asynccontextmanager
    async def workers(
        self, *, queues: Sequence[str] | None = None, conversation: str | None = None
    ) -> AsyncIterator[None]:
        node = (await in_thread(self._client)).workers(queues=queues, conversation=conversation)
        try:
            await in_thread(node.__enter__)
            yield
        finally:
            await in_thread(node.__exit__, None, None, None)

    async def close(self) -> None:
        if self._made is not None:
            await in_thread(self._made.close)

    async def __aenter__(self) -> Self:
        await in_thread(self._client)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
