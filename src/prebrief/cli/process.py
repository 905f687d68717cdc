"""What a command changes in its own process: signals, threads and the collector."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue


def tune_for_starting() -> None:
    # Imports make many objects and no garbage, and the default of 700 has the collector walk them again and again.
    gc.set_threshold(20_000)
    # Nor need it walk them as the process ends.
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    # The arrays are small, and a pool's idle threads spin. This works only before numpy loads.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def tune_for_serving() -> None:
    """Threads that wait on I/O get their turn sooner, and the collector skips all that was loaded at the start."""
    sys.setswitchinterval(0.001)
    gc.freeze()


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
def stop_signals() -> Iterator[Callable[[], None]]:
    """Gives a function that waits for SIGTERM or SIGINT. A second signal ends the process at once."""
    # Unlike an Event, this queue may be used from a signal handler.
    arrivals: SimpleQueue[int] = SimpleQueue()
    has_come = False

    def receive(number: int, _: object) -> None:
        nonlocal has_come
        if has_come:
            os._exit(128 + number)
        has_come = True
        arrivals.put(number)

    def wait() -> None:
        while not has_come:
            # The time-out covers a signal that the system hands to another thread.
            with suppress(Empty):
                arrivals.get(timeout=0.5)

    with handling([signal.SIGTERM, signal.SIGINT], receive):
        yield wait
