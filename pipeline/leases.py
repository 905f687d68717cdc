"""Renews the leases of whatever this process is working on, so that only a dead or frozen worker loses one."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from prebrief.pipeline.store.database import Database, Tx
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Claim

log = logging.getLogger(__name__)

Renew = Callable[[Tx, Sequence[Claim], float], None]

_LONGEST_SECONDS = 900.0


class _Held(NamedTuple):
    renew: Renew
    claims: Sequence[Claim]
    give_up: float


class LeaseKeeper:
    def __init__(self, database: Database, lease: float) -> None:
        self._database = database
        self._lease = lease
        self._held: dict[object, _Held] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def keeping(self, renew: Renew, claims: Sequence[Claim], longest: float = _LONGEST_SECONDS) -> Iterator[None]:
        """Renewal stops after `longest` seconds, so that a thread that hangs cannot hold a conversation for ever."""
        token = object()
        with self._lock:
            self._held[token] = _Held(renew, claims, time.monotonic() + longest)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="prebrief-leases", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                del self._held[token]

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(self._lease / 4):
            due: dict[Renew, list[Claim]] = {}
            with self._lock:
                for held in self._held.values():
                    if held.give_up > time.monotonic():
                        due.setdefault(held.renew, []).extend(held.claims)
            for renew, claims in due.items():
                try:
                    with self._database.write() as tx:
                        renew(tx, sorted(set(claims)), self._lease)
                except UnavailableError as error:
                    log.warning("leases were not renewed: %s", error)
