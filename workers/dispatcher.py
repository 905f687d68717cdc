"""Lease the work that is due and send it to the queues. Dispatch and recovery are this one loop."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from prebrief.pipeline.providers.registry import branches_of, providers_of
from prebrief.pipeline.steps import claim, publish, respond_external
from prebrief.pipeline.store import contexts, jobs, nodes, turns
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.nodes import DueWork
from prebrief.pipeline.telemetry import metrics
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.plan import Batch, Claim, Scope
from prebrief.workers import enqueue
from prebrief.workers.app import App
from prebrief.workers.queues import ASSEMBLE, BACKGROUND, JOB_SLOTS, MODEL

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_BEAT_SECONDS = 3.0
_TIDY_SECONDS = 30.0
_EXPIRED_AT_ONCE = 1000
_BATCHES_AHEAD = 2
_PATIENCE_SECONDS = 0.05
_HANDOVER_SECONDS = 1.0


class _Sent(NamedTuple):
    batch: Batch
    deadline: float | None
    required: Sequence[str] = ()
    """The branches that the join cannot go without."""


class Dispatcher:
    """It claims only for its own node's queues, and only as much as they can start on, so a backlog waits in SQL."""

    def __init__(
        self, app: App, node: str, queues: Sequence[str], scope: Scope, *, is_listed: bool, model_slots: int
    ) -> None:
        self._app, self._services, self._node, self._queues, self._scope = app, app.services, node, queues, scope
        self._settings = self._services.settings.worker
        self._is_listed, self._model_slots = is_listed, model_slots
        self._sent: dict[str, _Sent] = {}
        self._last_sent = self._last_handed = 0.0
        self._chores: dict[Callable[[], None], float] = {}
        self._is_claiming = True
        self._is_failing = False
        self._stopped = threading.Event()
        self._drained = threading.Event()
        self._thread = threading.Thread(target=self._run, name="prebrief-dispatcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def drain(self, seconds: float) -> None:
        """Claim no more, wait for what this node claimed, and stop."""
        self._is_claiming = False
        self._services.wake()
        self._drained.wait(seconds)
        self._stopped.set()
        self._services.wake()
        self._thread.join(5)
        if self._is_listed:
            with suppress(UnavailableError), self._services.database.write() as tx:
                nodes.leave(tx, self._node)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                pause = self._tick()
                if self._is_failing:
                    log.info("the dispatcher is working again")
                self._is_failing = False
            except Exception as error:
                if not self._is_failing:
                    log.warning(
                        "the dispatcher will keep trying: %s", error, exc_info=not isinstance(error, UnavailableError)
                    )
                self._is_failing = True
                if not self._is_claiming:
                    self._drained.set()
                self._stopped.wait(_POLL_SECONDS)
            else:
                self._services.bus.wait(pause)

    def _tick(self) -> float:
        """Returns how long to sleep if nothing wakes it."""
        is_claiming = self._is_claiming
        with self._services.database.read() as tx:
            due_work = nodes.due_work(tx, self._scope, self._node)
            gathering = nodes.gathering(tx, self._node) if self._sent else set()
        self._services.note_erasures(due_work.erasures)
        if self._is_listed:
            # Ahead of all that needs Redis, so that `status` shows the node while Redis is away.
            self._every(_BEAT_SECONDS, self._beat)
        self._sent = {key: sent for key, sent in self._sent.items() if not gathering.isdisjoint(sent.batch.claims)}
        self._join_late_batches()
        self._every(self._settings.lease_seconds / 4, self._renew_queued)
        if not is_claiming:
            # Calls and jobs need only leave the queue. Whichever node took them finishes them.
            are_taken = time.monotonic() > self._last_handed + _HANDOVER_SECONDS
            if not self._sent and (are_taken or not (due_work.my_calls or due_work.my_jobs)):
                self._drained.set()
            return _PATIENCE_SECONDS

        pause = _POLL_SECONDS
        if ASSEMBLE in self._queues:
            pause = self._assemble(due_work, len(gathering))
        if MODEL in self._queues and due_work.has_come(due_work.model):
            self._hand_out("respond", MODEL, turns.claim_for_model, self._model_slots - due_work.my_calls)
        if BACKGROUND in self._queues and due_work.has_come(due_work.job):
            self._hand_out("job", BACKGROUND, jobs.claim, JOB_SLOTS - due_work.my_jobs)
        if self._is_listed:
            self._every(_TIDY_SECONDS, self._tidy)
        return min([pause, *(wait + 0.001 for wait in due_work.waits())])

    def _assemble(self, due_work: DueWork, in_flight: int) -> float:
        services, size = self._services, self._settings.batch
        has_unpublished, has_expired = due_work.has_come(due_work.publishing), due_work.has_come(due_work.gathering)
        if has_unpublished:
            respond_external.end_unanswered(services, self._scope)
            services.bus.ping()
            publish.publish_again(services, self._scope)
        if has_expired:
            claim.sweep(services, self._scope)
        sources = [(due_work.queued, claim.claim_queued), (due_work.ready, claim.claim_live)]
        due = [source for at, source in sources if due_work.has_come(at)]
        if not due or in_flight > size * (_BATCHES_AHEAD - 1):
            return _PATIENCE_SECONDS if has_unpublished or has_expired else _POLL_SECONDS
        # While earlier batches are being worked on, arrivals pile up and make a fuller one. Batches that only wait
        # on I/O must not hold new turns back for long, though.
        if len(self._sent) >= _BATCHES_AHEAD and (wait := self._last_sent + _PATIENCE_SECONDS - time.monotonic()) > 0:
            return wait
        # A turn that is claimed while Redis is away would only use up its attempts.
        services.bus.ping()
        claimed = [
            each for source in due for each in source(services, self._scope, self._node, max(1, size // len(due)))
        ]
        for each in claimed:
            self._send(each)
        return 0.0 if sum(len(each.claims) for each in claimed) >= size // len(due) else _PATIENCE_SECONDS

    def _send(self, claimed: claim.Claimed) -> None:
        with self._services.database.read() as tx:
            policy = self._services.policy(tx, claimed.policy)
        try:
            batch = Batch(uuid.uuid4().hex, claimed.claims, branches_of(policy))
        except SettingsError as error:
            # A sender can name a provider that this node lacks.
            claim.give_up(self._services, claimed.claims, str(error))
            return
        required = [bound.branch for bound in providers_of(policy) if bound.traits.role == "history"]
        self._last_sent = time.monotonic()
        seconds = self._settings.deadline_seconds + (policy.focus.deadline if policy.strategy == "focused" else 0)
        self._sent[batch.id] = _Sent(batch, self._last_sent + seconds if claimed.has_deadline else None, required)
        enqueue.begin(self._app, policy, batch)

    def _join_late_batches(self) -> None:
        """A batch that lacks a required part waits for that, or for its lease to end."""
        for key, (batch, deadline, required) in list(self._sent.items()):
            if deadline is not None and deadline <= time.monotonic() and self._services.bus.has_parts(key, required):
                enqueue.send_join(self._app, batch)
                self._sent[key] = _Sent(batch, None)

    def _renew_queued(self) -> None:
        """A batch that only waits behind others is not lost. Retrying it would add to the load that holds it up."""
        queued = enqueue.batches_in_queue(self._app) if self._sent else set()
        if claims := [each for key in queued & self._sent.keys() for each in self._sent[key].batch.claims]:
            with self._services.database.write() as tx:
                turns.renew(tx, claims, self._settings.lease_seconds)

    def _hand_out(
        self, task: str, queue: str, lease: Callable[[Tx, Scope, str, int, float], Sequence[Claim]], slots: int
    ) -> None:
        if slots > 0:
            self._services.bus.ping()
            with self._services.database.write() as tx:
                claims = lease(tx, self._scope, self._node, slots, self._settings.lease_seconds)
            enqueue.send_each(self._app, task, queue, claims)
            self._last_handed = time.monotonic()

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        if time.monotonic() >= self._chores.get(chore, 0.0):
            self._chores[chore] = time.monotonic() + seconds
            chore()

    def _beat(self) -> None:
        self._services.database.end_stalled()
        with self._services.database.write() as tx:
            nodes.beat(tx, self._node, self._queues, self._services.bus.is_shared)

    def _tidy(self) -> None:
        retention = self._services.settings.retention
        with self._services.database.write() as tx:
            if contexts.expire(tx, retention.request_days * 86_400, _EXPIRED_AT_ONCE) == _EXPIRED_AT_ONCE:
                self._chores[self._tidy] = 0.0
        metrics.merge(self._services)
        self._services.bus.trim(retention.watch_seconds)
