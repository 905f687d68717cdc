"""Handle signals for as long as a block lasts."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue


@contextmanager
def handling(signals: Sequence[signal.Signals], handler: Callable[..., object]) -> Iterator[None]:
    is_allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if is_allowed}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def stop_signals() -> Iterator[Callable[..., None]]:
    """Gives a function that waits for SIGTERM or SIGINT, or a reason to stop. A second signal ends the process."""
    # Unlike an Event, this queue may be used from a signal handler.
    arrivals: SimpleQueue[int] = SimpleQueue()
    has_come = False

    def receive(number: int, _: object) -> None:
        nonlocal has_come
        if has_come:
            os._exit(128 + number)
        has_come = True
        arrivals.put(number)

    def wait(reason: Callable[[], object] = lambda: None) -> None:
        while not (has_come or reason()):
            # The time-out covers a signal that the system hands to another thread.
            with suppress(Empty):
                arrivals.get(timeout=0.5)

    with handling([signal.SIGTERM, signal.SIGINT], receive):
        yield wait
