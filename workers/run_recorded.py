"""Run recorded traffic: through the shared workers if there are any, through a private node if not, or inline."""

import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice

from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.queries.stored import whole
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import claim, ingest, join
from prebrief.pipeline.store import contexts, nodes, turns
from prebrief.schemas.context import Context
from prebrief.schemas.errors import TurnError
from prebrief.schemas.plan import Batch, Scope
from prebrief.schemas.policy import Policy
from prebrief.schemas.reports import UNBUILT, TurnState
from prebrief.workers.queues import ASSEMBLE, PROVIDERS

_WAIT_FOR_WORKERS_SECONDS = 3.0
_AHEAD = 500
_AT_ONCE = 64


def run(
    services: Services, tenant: str, records: Iterable[ingest.Record], policy: Policy, *, inline: bool
) -> Iterator[Context]:
    """The contexts in the records' order. Turns that fail are reported together, after all the others."""
    providers_of(policy)
    ingest.check(services, tenant, records)
    with ExitStack() as stack:
        runner = _Runner(services, tenant, stack, inline)
        for ids in ingest.record(services, tenant, records, policy, lambda: runner.owner):
            runner.pending += ids
            services.wake()
            yield from runner.finished(leave=_AHEAD)
        yield from runner.finished(leave=0)
    if runner.failures:
        more = f" So did {len(runner.failures) - 1} more; see `prebrief dead list`." if runner.failures[1:] else ""
        raise TurnError(runner.failures[0] + more)


class _Runner:
    def __init__(self, services: Services, tenant: str, stack: ExitStack, inline: bool) -> None:
        self._services, self._tenant, self._stack, self._is_inline = services, tenant, stack, inline
        self._has_node = False
        self._workers_seen = time.monotonic()
        self.owner: str | None = None if services.settings.redis_url and not inline else uuid.uuid4().hex
        self.pending: deque[str] = deque()
        self.failures: list[str] = []

    def finished(self, leave: int) -> Iterator[Context]:
        while len(self.pending) > leave:
            with self._services.database.read() as tx:
                ids = list(islice(self.pending, _AT_ONCE))
                rows = turns.by_id(tx, ids)
                waiting = {turn_id for turn_id, row in rows.items() if row.state in UNBUILT}
                done = ids[: min(map(ids.index, waiting), default=None)]
                built = contexts.by_id(tx, self._tenant, done) if done else {}
            for turn_id in done:
                self.pending.popleft()
                if (row := rows.get(turn_id)) and row.state != TurnState.CLOSED:
                    self.failures.append(f"Turn {turn_id} failed: {row.error}")
                elif turn_id in built:
                    yield whole(self._services, built[turn_id].context())
            if not done:
                self._make_progress()

    def _make_progress(self) -> None:
        if self._is_inline and self._build_a_batch():
            return
        if self.owner is None:
            self._watch_workers()
        elif not self._is_inline and not self._has_node:
            from prebrief.workers.node import Node

            self._stack.enter_context(Node(self._services, (ASSEMBLE, PROVIDERS), Scope(self.owner)).start())
            self._has_node = True
        time.sleep(0.03)
        self._keep_ownership()

    def _build_a_batch(self) -> bool:
        scope = Scope(self.owner)
        claimed = claim.claim_queued(self._services, scope, "inline", self._services.settings.worker.batch)
        for each in claimed:
            join.join_inline(self._services, Batch(uuid.uuid4().hex, each.claims, []))
        if not claimed:
            claim.sweep(self._services, scope)
        return bool(claimed)

    def _watch_workers(self) -> None:
        with self._services.database.read() as tx:
            if any(ASSEMBLE in node.queues for node in nodes.alive(tx, only_shared=True)):
                self._workers_seen = time.monotonic()
        if time.monotonic() - self._workers_seen > _WAIT_FOR_WORKERS_SECONDS:
            self._services.bus.ping()
            self.owner = uuid.uuid4().hex

    def _keep_ownership(self) -> None:
        """Another run of the same file takes the turns over, and may then be stopped."""
        if self.owner is not None and time.monotonic() - self._workers_seen > _WAIT_FOR_WORKERS_SECONDS:
            self._workers_seen = time.monotonic()
            with self._services.database.write() as tx:
                turns.take_over(tx, self.pending, self.owner)
