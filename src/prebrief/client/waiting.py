"""Waiting, written once for both clients: a generator does each look, and yields how long to pause before the next."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from anyio import CancelScope

T = TypeVar("T")

Steps = Generator[Sequence[T] | float, None, None]
"""It yields what it has found, or a pause in seconds."""
Wake = Callable[[], object]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1


def polling(look: Callable[[], T | None], timeout: float | None) -> Generator[float, None, T | None]:
    give_up, pause = None if timeout is None else time.monotonic() + timeout, _FIRST_PAUSE
    while not (found := look()):
        if give_up is not None and time.monotonic() >= give_up:
            return None
        yield pause
        pause = min(_LONGEST_PAUSE, pause * 1.3)
    return found


def blocking(steps: Callable[[Wake], Steps[T]]) -> Iterator[T]:
    woken = threading.Event()
    with closing(steps(woken.set)) as own:
        for step in own:
            if isinstance(step, Sequence):
                yield from step
            else:
                woken.wait(step)
                woken.clear()


async def awaiting(steps: Callable[[Wake], Steps[T]]) -> AsyncGenerator[T, None]:
    """Each look runs on a thread, and no pause holds one."""
    woken = asyncio.Event()
    own = steps(waker(woken))
    try:
        while (step := await in_thread(next, own, None)) is not None:
            if isinstance(step, Sequence):
                for found in step:
                    yield found
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(step):
                        await woken.wait()
                woken.clear()
    finally:
        own.close()


async def in_thread(call: Callable[..., T], /, *arguments: object) -> T:
    """A caller that is cancelled still waits for the call, so that nothing goes on behind its back."""
    running = asyncio.ensure_future(asyncio.to_thread(call, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        with CancelScope(shield=True):
            await asyncio.wait([running])
        raise


def waker(woken: asyncio.Event) -> Wake:
    """For another thread to call."""
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(woken.set)

    return wake
