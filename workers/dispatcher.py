"""Lease the work that is due and send it to the queues. Dispatch and recovery are this one loop."""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from prebrief.pipeline.admin.erase import withdraw_what_is_gone
from prebrief.pipeline.providers.registry import CORE_BRANCHES, branches_of, providers_of
from prebrief.pipeline.steps import claim, gather, publish, respond_external
from prebrief.pipeline.store import contexts, inbox, jobs, nodes, outages, turns
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.nodes import DueWork
from prebrief.pipeline.telemetry import metrics
from prebrief.schemas.base import DEFAULT_TENANT
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.plan import Batch, Claim, Scope
from prebrief.workers import enqueue
from prebrief.workers.app import App
from prebrief.workers.queues import ASSEMBLE, BACKGROUND, JOB_SLOTS, MODEL, spare_for
from prebrief.workers.shares import Ask, Shares

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_BEAT_SECONDS = 3.0
_TIDY_SECONDS = 30.0
_EXPIRY_SECONDS = 3600.0
_EXPIRED_AT_ONCE = 1000
_BATCHES_AHEAD = 2
_PATIENCE_SECONDS = 0.05
_HANDOVER_SECONDS = 1.0


Lease = Callable[[Tx, Scope, str, int, float, int], Sequence[Claim]]


class _Sent(NamedTuple):
    batch: Batch
    deadline: float | None
    required: Sequence[str]
    """The branches that the join cannot go without."""
    tenants: Sequence[str]


class Dispatcher:
    """It claims only for its own node's queues, and only as much as they can start on, so a backlog waits in SQL."""

    def __init__(
        self, app: App, node: str, queues: Sequence[str], scope: Scope, *, is_listed: bool, model_slots: int
    ) -> None:
        self._app, self._services, self._node, self._queues, self._scope = app, app.services, node, queues, scope
        self._settings = self._services.settings.worker
        self._is_listed, self._model_slots = is_listed, model_slots
        self._sent: dict[str, _Sent] = {}
        self._shares, self._incarnation = Shares(self._settings.batch), ""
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
            self._services.ticked_at = time.monotonic()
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
        gathering = due_work.gathered_here()
        self._services.note_erasures(due_work.erasures, due_work.incarnation)
        # Ahead of all that needs Redis, so that `status` shows the node while Redis is away.
        self._every(_BEAT_SECONDS, self._beat)
        if self._is_listed and self._incarnation != due_work.incarnation:
            withdraw_what_is_gone(self._services)
            self._incarnation = due_work.incarnation
        self._sent = {key: sent for key, sent in self._sent.items() if not gathering.isdisjoint(sent.batch.claims)}
        self._join_late_batches()
        self._every(self._settings.lease_seconds / 4, self._renew_queued)
        if not is_claiming or self._services.failure:
            # Calls and jobs need only leave the queue. Whichever node took them finishes them.
            are_taken = time.monotonic() > self._last_handed + _HANDOVER_SECONDS
            if not self._sent and (are_taken or not (due_work.my_calls or due_work.my_jobs)):
                self._drained.set()
            return _PATIENCE_SECONDS

        if self._is_listed:
            self._every(_TIDY_SECONDS, self._tidy)
            self._every(_EXPIRY_SECONDS, self._ask_for_expiry)
        pause = _POLL_SECONDS
        if ASSEMBLE in self._queues:
            pause = self._assemble(due_work, gathering)
        if MODEL in self._queues and due_work.has_come(due_work.model):
            self._hand_out("respond", MODEL, turns.claim_for_model, self._model_slots, due_work.my_calls)
        if BACKGROUND in self._queues and due_work.has_come(due_work.job):
            self._hand_out("job", BACKGROUND, jobs.claim, JOB_SLOTS, due_work.my_jobs)
        return min([pause, *(wait + 0.001 for wait in due_work.waits())])

    def _assemble(self, due_work: DueWork, gathering: set[Claim]) -> float:
        services, size = self._services, self._settings.batch
        has_unpublished, has_expired = due_work.has_come(due_work.publishing), due_work.has_come(due_work.gathering)
        if has_unpublished:
            respond_external.end_unanswered(services, self._scope)
            services.bus.ping()
            publish.publish_again(services, self._scope)
        if has_expired:
            claim.sweep(services, self._scope)
        due = [at for at in (due_work.queued, due_work.ready) if due_work.has_come(at)]
        if not due:
            return _PATIENCE_SECONDS if has_unpublished or has_expired else _POLL_SECONDS
        computing, waiting = self._in_flight(gathering)
        # While earlier batches are being worked on, arrivals pile up and make a fuller one.
        is_full = computing.total() > size * (_BATCHES_AHEAD - 1)
        wait = self._last_sent + _PATIENCE_SECONDS - time.monotonic() if len(self._sent) >= _BATCHES_AHEAD else 0
        asks = [Ask(None, max(1, size // len(due)))] if not is_full and wait <= 0 else []
        if due_work.has_come(due_work.ready) and (self._shares.is_crowded or is_full or waiting.total() >= size):
            with services.database.read() as tx:
                live = self._shares.asks(inbox.ready_by_tenant(tx, self._shares.flood), computing, waiting)
        else:
            live = asks if due_work.has_come(due_work.ready) else []
        queued = asks if due_work.has_come(due_work.queued) else []
        if not (live or queued):
            return wait if wait > 0 else _POLL_SECONDS
        # A turn that is claimed while Redis is away would only use up its attempts.
        services.bus.ping()
        counts = []
        for work in [partial(claim.claim_queued, limit=ask.limit) for ask in queued] + [
            partial(claim.claim_live, limit=ask.limit, tenants=ask.tenants) for ask in live
        ]:
            claimed = work(services, self._scope, self._node)
            for each in claimed:
                self._send(each)
            counts.append(sum(len(each.claims) for each in claimed))
        self._shares.is_crowded |= bool(live) and counts[-1] >= self._shares.flood and self._scope == Scope()
        return 0.0 if sum(counts) >= size // len(due) else _PATIENCE_SECONDS

    def _in_flight(self, gathering: set[Claim]) -> tuple[Counter[str], Counter[str]]:
        """By tenant, the turns that take up this node, and those that only wait for a provider."""
        computing, waiting = Counter[str](), Counter[str]()
        for key, sent in self._sent.items():
            has_others = len(sent.batch.branches) > len(CORE_BRANCHES)
            is_waiting = has_others and self._services.bus.has_parts(key, CORE_BRANCHES)
            own = (tenant for one, tenant in zip(sent.batch.claims, sent.tenants, strict=True) if one in gathering)
            (waiting if is_waiting else computing).update(own)
        return computing, waiting

    def _send(self, claimed: claim.Claimed) -> None:
        try:
            with self._services.database.read() as tx:
                policy = self._services.policy(tx, claimed.policy)
            branches = branches_of(policy)
        except UnavailableError:
            raise
        except Exception as error:
            # A sender can name a provider that this node lacks.
            cause = str(error) if isinstance(error, SettingsError) else "Its policy cannot be read."
            claim.give_up(self._services, claimed.claims, cause)
            return
        required = [bound.branch for bound in providers_of(policy) if bound.traits.role == "history"]
        self._last_sent = time.monotonic()
        seconds = self._settings.deadline_seconds + (policy.focus.deadline if policy.strategy == "focused" else 0)
        # A batch waits for its slowest provider, which may be slow for one tenant alone.
        for tenant in set(claimed.tenants) if len(branches) > len(CORE_BRANCHES) else [None]:
            own = [pair for pair in zip(claimed.claims, claimed.tenants, strict=True) if tenant in (None, pair[1])]
            batch = Batch(uuid.uuid4().hex, [pair[0] for pair in own], branches)
            deadline = self._last_sent + seconds if claimed.has_deadline else None
            self._sent[batch.id] = _Sent(batch, deadline, required, [pair[1] for pair in own])
            gather.keep_read(self._services, batch, claimed.read)
            enqueue.begin(self._app, policy, batch)

    def _join_late_batches(self) -> None:
        """A batch that lacks a required part waits for that, or for its lease to end."""
        for key, (batch, deadline, required, _) in list(self._sent.items()):
            if deadline is not None and deadline <= time.monotonic() and self._services.bus.has_parts(key, required):
                enqueue.send_join(self._app, batch)
                self._sent[key] = self._sent[key]._replace(deadline=None)

    def _renew_queued(self) -> None:
        """A batch that only waits behind others is not lost. Retrying it would add to the load that holds it up."""
        queued = enqueue.batches_in_queue(self._app) if self._sent else set()
        if claims := [each for key in queued & self._sent.keys() for each in self._sent[key].batch.claims]:
            with self._services.database.write() as tx:
                turns.renew(tx, claims, self._settings.lease_seconds)

    def _hand_out(self, task: str, queue: str, lease: Lease, slots: int, used: int) -> None:
        """When one tenant has filled the slots, a few spare ones serve those who have next to none."""
        spare = spare_for(slots)
        limit, most_each = (slots - used, slots) if used < slots else (slots + spare - used, max(1, spare // 4))
        if limit > 0:
            self._services.bus.ping()
            with self._services.database.write() as tx:
                claims = lease(tx, self._scope, self._node, limit, self._settings.lease_seconds, most_each)
            if claims:
                enqueue.send_each(self._app, task, queue, claims)
                self._last_handed = time.monotonic()

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        if time.monotonic() >= self._chores.get(chore, 0.0):
            self._chores[chore] = time.monotonic() + seconds
            chore()

    def _beat(self) -> None:
        services = self._services
        services.database.end_stalled()
        with services.database.write() as tx:
            services.check_schema(tx)
            if self._is_listed:
                nodes.beat(tx, self._node, self._queues, services.bus.is_shared)
            outages.probe(tx, "turns")
            outages.probe(tx, "jobs")

    def _ask_for_expiry(self) -> None:
        if self._services.settings.retention.has_expiry:
            with self._services.database.write() as tx:
                jobs.add(tx, [jobs.NewJob(DEFAULT_TENANT, None, "expire", {}, "expire")])

    def _tidy(self) -> None:
        retention = self._services.settings.retention
        with self._services.database.write() as tx:
            if contexts.expire(tx, retention.request_days * 86_400, _EXPIRED_AT_ONCE) == _EXPIRED_AT_ONCE:
                self._chores[self._tidy] = 0.0
        metrics.merge(self._services)
        self._services.bus.trim(retention.watch_seconds)
