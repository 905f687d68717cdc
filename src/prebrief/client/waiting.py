"""Waiting, written once for both clients: a generator does each look, and yields how long to pause before the next."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from typing import TypeVar

from anyio import CancelScope

T = TypeVar("T")

Steps = Generator[Sequence[T] | float, None, None]
"""It yields what it has found, or a pause in seconds."""
Wake = Callable[[], object]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
# Apart, so that many waits delay neither other calls nor the application, whose loop resolves names on its own pool.
_CALLS, _LOOKS = ThreadPoolExecutor(32, "prebrief-call"), ThreadPoolExecutor(4, "prebrief-look")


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


async def awaiting(steps: Callable[[Wake], Steps[T]]) -> AsyncGenerator[Sequence[T], None]:
    """What each look found, which may be nothing. Each runs on a thread, and no pause holds one."""
    woken = asyncio.Event()
    own = steps(waker(woken))
    try:
        while (step := await in_thread(next, own, None, threads=_LOOKS)) is not None:
            if not isinstance(step, Sequence):
                with suppress(TimeoutError):
                    async with asyncio.timeout(step):
                        await woken.wait()
                woken.clear()
            yield step if isinstance(step, Sequence) else ()
    finally:
        await in_thread(own.close)


async def in_thread(call: Callable[..., T], /, *arguments: object, threads: Executor = _CALLS) -> T:
    """A caller that is cancelled still waits for the call, so that nothing goes on behind its back."""
    running = asyncio.get_running_loop().run_in_executor(threads, copy_context().run, call, *arguments)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        with CancelScope(shield=True):
            while not running.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running])
        # Or asyncio would log a failure that nobody is left to hear of.
        running.exception()
        raise


def waker(woken: asyncio.Event) -> Wake:
    """For another thread to call."""
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(woken.set)

    return wake
