"""Follow a reply as it is written. The feed gives it sooner, and the log has the last word."""

import time
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack

from prebrief.pipeline.adapters.feeds import feed_name
from prebrief.pipeline.queries import stored
from prebrief.pipeline.services import Services
from prebrief.schemas.base import Json
from prebrief.schemas.caller import Delta
from prebrief.schemas.errors import InputError, TurnError
from prebrief.schemas.reports import FAILED, TurnState

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_LOOK_SECONDS = 0.5


class Calls:
    """Reads a feed in order, passing over a worker that has lost its turn."""

    def __init__(self) -> None:
        self.turn, self._fence, self._read = "", 0, 0
        self.unbroken = 0
        """How many items of the newest call came before any was lost."""
        self.has_gap = False

    def new_in(self, items: Sequence[Json]) -> Iterator[Json]:
        while self._read < len(items):
            item, self._read = items[self._read], self._read + 1
            if "turn" not in item or (item["turn"] == self.turn and item["fence"] < self._fence):
                continue
            if (item["turn"], item["fence"]) != (self.turn, self._fence):
                self.turn, self._fence, self.unbroken, self.has_gap = item["turn"], item["fence"], 0, False
            self.has_gap |= item["n"] != self.unbroken
            self.unbroken += not self.has_gap
            yield item


class _Shown:
    """What a reader has. An id holds its length and checksum, so that any node can go on from it."""

    def __init__(self, after: str | None) -> None:
        try:
            length, checksum = (after or "0-0").split("-")
            self._length, self._checksum = int(length), int(checksum, 16)
        except ValueError:
            raise InputError("That is not the id of a delta.") from None
        self._text, self._is_behind = "", bool(self._length)

    def begin(self) -> None:
        """A call starts. If it repeats what the reader has, nothing needs to be taken back."""
        self._text, self._is_behind = "", bool(self._length)

    def add(self, text: str, *, is_whole: bool = False) -> list[Delta]:
        restart = False
        if self._is_behind:
            self._text += text
            if len(self._text) < self._length and not is_whole:
                return []
            restart = (
                zlib.crc32(self._text[: self._length].encode()) != self._checksum or len(self._text) < self._length
            )
            text, self._is_behind = self._text[0 if restart else self._length :], False
            self._length, self._checksum = (0, 0) if restart else (self._length, self._checksum)
        self._length, self._checksum = self._length + len(text), zlib.crc32(text.encode(), self._checksum)
        return [Delta(text=text, restart=restart, id=f"{self._length}-{self._checksum:x}")] if text or restart else []

    def restart(self) -> list[Delta]:
        """The reader has followed a call that is over."""
        had, self._length, self._checksum, self._is_behind = self._length, 0, 0, False
        return [Delta(text="", restart=True, id="0-0")] if had else []


def follow(
    services: Services,
    tenant: str,
    event: tuple[str, str],
    after: str | None,
    timeout: float,
    wake: Callable[[], object],
) -> Generator[list[Delta] | float, None, bool]:
    """`event` is a conversation and an id. Yields deltas, or how long to wait unless `wake` is called first.

    Returns False after a silence of `timeout` seconds.
    """
    shown, calls, items, turn = _Shown(after), Calls(), list[Json](), None
    pause, look_at, give_up, has_heard = _FIRST_PAUSE, 0.0, time.monotonic() + timeout, False
    with ExitStack() as listening:
        while True:
            deltas: list[Delta] = []
            new = list(calls.new_in(items))
            # Who comes late, or resumes, is spared the calls that have failed already.
            for item in (item for item in new if item["fence"] == new[-1]["fence"]):
                give_up = time.monotonic() + timeout
                if item.get("start"):
                    deltas += shown.restart() if has_heard else []
                    shown.begin()
                if item.get("text") and item["n"] < calls.unbroken:
                    deltas += shown.add(item["text"])
                look_at = 0.0 if "end" in item else look_at
            if deltas:
                has_heard = True
                yield deltas
                continue
            if time.monotonic() >= look_at:
                status = stored.status_of_reply(services, tenant, *event)
                if status and status.state in FAILED:
                    raise TurnError(f"Turn {status.turn} failed: {status.error}")
                if status and status.state == TurnState.CLOSED:
                    shown.begin()
                    yield shown.add(status.reply.text, is_whole=True) if status.reply else []
                    return True
                if status and status.turn != turn:
                    listening.close()
                    turn, calls, pk = status.turn, Calls(), stored.conversation(services, tenant, event[0]).pk
                    items = listening.enter_context(services.feeds.listening(feed_name(pk, turn), wake))
                    continue
                pause = _LOOK_SECONDS if calls.turn and look_at else min(_LONGEST_PAUSE, pause * 1.3)
                look_at = time.monotonic() + pause
            if time.monotonic() >= give_up:
                return False
            yield max(0.0, look_at - time.monotonic())
