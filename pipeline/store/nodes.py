"""What a dispatcher or a server asks each time it wakes, the nodes that are alive, and the state of the backlog."""

from collections.abc import Collection
from typing import NamedTuple

from prebrief.pipeline.store import inbox, jobs, turns
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.erasure import count_and_incarnation
from prebrief.schemas.base import moment
from prebrief.schemas.plan import Claim, Scope
from prebrief.schemas.reports import Status, Worker

ALIVE_SECONDS = 10


class DueWork(NamedTuple):
    """Times say when each kind of work is next due; None if there is none."""

    now: float
    erasures: int
    incarnation: str
    ready: float | None
    queued: float | None
    gathering: float | None
    model: float | None
    publishing: float | None
    job: float | None
    my_calls: int
    my_jobs: int
    my_turns: str | None

    def gathered_here(self) -> set[Claim]:
        return {Claim(*map(int, each.split())) for each in self.my_turns.split(",")} if self.my_turns else set()

    def has_come(self, at: float | None) -> bool:
        return at is not None and at <= self.now

    def waits(self) -> list[float]:
        times = (self.ready, self.queued, self.gathering, self.model, self.publishing, self.job)
        return [at - self.now for at in times if at is not None and at > self.now]


def due_work(tx: Tx, scope: Scope, node: str) -> DueWork:
    joined = "string_agg" if tx.is_postgres else "group_concat"
    due = f"SELECT min(due_at) FROM turns WHERE due_at IS NOT NULL AND {turns.in_scope(scope)}"
    return tx.rows(
        DueWork,
        f"""SELECT {{now}}, {count_and_incarnation(tx)},
        (SELECT min(ready_at) FROM conversations c WHERE {inbox.READY} AND {inbox.in_scope(scope)}),
        ({due} AND state = 'queued'), ({due} AND state = 'gathering'),
        ({due} AND {turns.ANSWERABLE} AND reply_mode = 'llm'),
        ({due} AND {turns.ANSWERABLE} AND reply_mode = 'external'),
        (SELECT due_at FROM jobs j WHERE due_at IS NOT NULL AND {jobs.FIRST_IN_LANE} AND {jobs.in_scope(scope)}
            ORDER BY due_at LIMIT 1),
        (SELECT count(*) FROM turns WHERE state = 'responding' AND due_at > {{now}} AND node = :node),
        (SELECT count(*) FROM jobs WHERE due_at > {{now}} AND state = 'running' AND node = :node),
        (SELECT {joined}(CAST(pk AS text) || ' ' || CAST(fence AS text), ',') FROM turns
            WHERE state = 'gathering' AND due_at > {{now}} AND node = :node)""",
        node=node,
        **scope._asdict(),
    )[0]


def beat(tx: Tx, node: str, queues: Collection[str], is_shared: bool) -> None:
    tx.run(
        """INSERT INTO nodes (id, queues, is_shared, started_at, seen_at) VALUES (:id, :queues, :shared, {now}, {now})
        ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at""",
        id=node,
        queues=",".join(queues),
        shared=int(is_shared),
    )


def leave(tx: Tx, node: str) -> None:
    """Also forgets nodes that died long ago."""
    tx.run("DELETE FROM nodes WHERE id = :id OR seen_at < {now} - 3600", id=node)


def alive(tx: Tx, *, only_shared: bool = False) -> list[Worker]:
    sql = "SELECT id, queues, started_at FROM nodes WHERE seen_at > {now} - :seconds AND is_shared >= :least"
    rows = tx.all(f"{sql} ORDER BY started_at", seconds=ALIVE_SECONDS, least=int(only_shared))
    return [Worker(id=name, queues=queues.split(","), started_at=moment(at)) for name, queues, at in rows]


def status(tx: Tx, tenant: str | None) -> Status:
    """Of one tenant, or of all."""
    mine = "1 = 1" if tenant is None else "tenant = :tenant"
    # The concatenation keeps the planner on the open work, and off all of the tenant's turns and conversations.
    only_mine = "1 = 1" if tenant is None else "tenant || '' = :tenant"
    waiting = f"FROM inbox i CROSS JOIN conversations c WHERE c.pk = i.conversation AND {only_mine}"
    ((now, backlog, oldest_event, open_turns, oldest_turn, waiting_jobs, dead),) = tx.all(
        f"""SELECT {{now}}, (SELECT count(*) {waiting}),
        (SELECT min(received_at) {waiting}),
        (SELECT count(*) FROM turns WHERE due_at IS NOT NULL AND {only_mine}),
        (SELECT min(received_at) FROM turns WHERE due_at IS NOT NULL AND mode = 'live' AND {only_mine}),
        (SELECT count(*) FROM jobs WHERE due_at IS NOT NULL AND {mine}),
        (SELECT count(*) FROM turns WHERE state = 'dead' AND {mine})
            + (SELECT count(*) FROM jobs WHERE state = 'dead' AND {mine})""",
        tenant=tenant,
    )
    oldest = min((at for at in (oldest_event, oldest_turn) if at is not None), default=now)
    return Status(
        backlog=backlog,
        open_turns=open_turns,
        oldest_waiting_seconds=round(max(0.0, now - oldest), 3),
        jobs=waiting_jobs,
        dead_letters=dead,
        workers=alive(tx),
    )


def newest_turns(tx: Tx, conversations: Collection[int]) -> dict[int, object]:
    """The newest live turn of each, with its state. Only one is open at a time, so any progress shows here."""
    rows = tx.all(
        """SELECT c.pk, c.generation, t.pk AS turn, t.state FROM conversations c LEFT JOIN turns t ON t.pk = (
            SELECT pk FROM turns WHERE conversation = c.pk AND mode = 'live' ORDER BY pk DESC LIMIT 1)
        WHERE c.pk IN :pks""",
        pks=conversations,
    )
    return {row[0]: row for row in rows}


def claimable(tx: Tx, tenants: Collection[str]) -> dict[str, object]:
    """Something that changes whenever a context of the tenant's becomes free for an outside worker."""
    # The concatenation keeps the planner on the index of open turns.
    rows = tx.all(
        f"""SELECT tenant, count(*), sum(pk), sum(fence) FROM turns WHERE {turns.ANSWERABLE} AND reply_mode = 'external'
        AND tenant || '' IN :tenants AND (state = 'waiting' OR due_at <= {{now}}) GROUP BY tenant""",
        tenants=tenants,
    )
    return {row[0]: row for row in rows}
