"""Renews the leases of whatever this process is working on, so that only a dead or frozen worker loses one."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple

from prebrief.pipeline.store import turns
from prebrief.pipeline.store.database import Database, Tx
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Claim

log = logging.getLogger(__name__)

Renew = Callable[[Tx, Sequence[Claim], float], None]

_LONGEST_SECONDS = 900.0
_WATCH_SECONDS = 0.25


class _Held(NamedTuple):
    renew: Renew
    claims: Sequence[Claim]
    give_up: float


class LeaseKeeper:
    def __init__(self, database: Database, lease: float) -> None:
        self._database = database
        self._lease = lease
        self._held: dict[object, _Held] = {}
        self._watched: dict[Future[None], Claim] = {}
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

    @contextmanager
    def watching(self, claim: Claim) -> Iterator[Future[None]]:
        """Done once a turn that is being kept has been cancelled, erased, or given to another worker."""
        lost: Future[None] = Future()
        with self._lock:
            self._watched[lost] = claim
        try:
            yield lost
        finally:
            with self._lock:
                del self._watched[lost]

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        renew_at = time.monotonic() + self._lease / 4
        while not self._closed.wait(max(0.0, min(_WATCH_SECONDS, renew_at - time.monotonic()))):
            if time.monotonic() >= renew_at:
                self._renew()
                renew_at = time.monotonic() + self._lease / 4
            with suppress(UnavailableError):
                self._watch()

    def _renew(self) -> None:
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

    def _watch(self) -> None:
        with self._lock:
            watched = {lost: claim for lost, claim in self._watched.items() if not lost.done()}
        if watched:
            with self._database.read() as tx:
                fences = turns.fences(tx, [claim.pk for claim in watched.values()])
            for lost in (lost for lost, claim in watched.items() if fences.get(claim.pk) != claim.fence):
                lost.set_result(None)
