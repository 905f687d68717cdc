"""A broker for one process. It has no socket, so no other local user can reach it, and it wakes with no polling."""

import threading
import weakref
from collections import defaultdict, deque
from queue import Empty
from typing import Any

from kombu.transport import virtual


class _Broker:
    def __init__(self) -> None:
        self.state = virtual.BrokerState()  # type: ignore[no-untyped-call]
        self.queues: defaultdict[str, deque[Any]] = defaultdict(deque)
        self.arrivals: defaultdict[str, threading.Event] = defaultdict(threading.Event)


_brokers: weakref.WeakValueDictionary[str, _Broker] = weakref.WeakValueDictionary()
_opening = threading.Lock()
_LONGEST_SLEEP = 0.1


def broker_at(name: str) -> _Broker:
    """It lasts as long as something holds it."""
    with _opening:
        return _brokers.setdefault(name, _Broker())


class Channel(virtual.Channel):
    do_restore = False

    def waiting(self, queue: str) -> list[Any]:
        return list(self.connection.broker.queues[queue])

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return self.connection.broker.queues[queue].popleft()
        except IndexError:
            raise Empty from None

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        self.connection.broker.queues[queue].append(message)
        self.connection.broker.arrivals[queue].set()

    def _size(self, queue: str) -> int:
        return len(self.connection.broker.queues[queue])

    def _purge(self, queue: str) -> int:
        return len(self.connection.broker.queues.pop(queue, ()))


class Transport(virtual.Transport):
    """Each of its connections consumes one queue."""

    Channel = Channel
    cycle: Any
    driver_type = driver_name = "memory"

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)  # type: ignore[no-untyped-call]
        self.broker = broker_at(client.hostname)
        self.state = self.broker.state

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        arrival = self.broker.arrivals[next(iter(self._callbacks), "")]
        arrival.clear()
        try:
            self.cycle.get(self._deliver, timeout=timeout)
        except Empty:
            arrival.wait(min(timeout or _LONGEST_SLEEP, _LONGEST_SLEEP))
            raise TimeoutError from None

    def driver_version(self) -> str:
        return "1"
