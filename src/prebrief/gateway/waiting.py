"""Wait for the items of a request's feed."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

from prebrief.client.relayed import Calls, Relayed, Taken
from prebrief.client.waiting import waker
from prebrief.schemas.base import Json

_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 0.25, 1.0
_UNCLAIMED_SECONDS = 120
_FEED_LAG_SECONDS = 10


async def batches(relayed: Relayed, taken: Taken, calls: Calls) -> AsyncGenerator[list[Json], None]:
    """In a silence they are empty, and the database is asked whether the turn has ended without a word."""
    woken, began, pause = asyncio.Event(), time.monotonic(), _FIRST_LOOK_SECONDS
    with relayed.listening(taken.feed, waker(woken)) as items:
        ended: Json | None = None
        patient_until = 0.0
        while True:
            woken.clear()
            if new := list(calls.new_in(items)):
                ended = None
                yield new
                continue
            if ended and time.monotonic() >= patient_until:
                yield [ended]
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await woken.wait()
                    continue
            pause = _LOOK_SECONDS
            if not ended and (ended := await run_in_threadpool(relayed.ending, taken)):
                # The feed's own last item says more. It follows the commit, by seconds on a busy node.
                patient_until = time.monotonic() + (_FEED_LAG_SECONDS if items and "end" in ended else 0)
                await asyncio.sleep(_FIRST_LOOK_SECONDS)
            elif not ended and not items and time.monotonic() > began + _UNCLAIMED_SECONDS:
                ended = {"error": "No worker took the request. Check that one is running.", "status": 503}
            yield []
