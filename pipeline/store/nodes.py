"""What a dispatcher asks each time it wakes, the nodes that are alive, and the state of the backlog."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebrief.pipeline.store import inbox, jobs, turns
from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.plan import Claim, Scope

ALIVE_SECONDS = 10


class DueWork(NamedTuple):
    """Times say when each kind of work is next due; None if there is none."""

    now: float
    erasures: int
    ready: float | None
    queued: float | None
    gathering: float | None
    model: float | None
    publishing: float | None
    job: float | None
    my_calls: int
    my_jobs: int


def due_work(tx: Tx, scope: Scope, node: str) -> DueWork:
    due = f"SELECT min(due_at) FROM turns WHERE due_at IS NOT NULL AND {turns.in_scope(scope)}"
    row = tx.first(
        f"""SELECT {{now}}, (SELECT value FROM counters WHERE name = 'erasures'),
        (SELECT min(ready_at) FROM conversations c WHERE {inbox.READY} AND {inbox.in_scope(scope)}),
        ({due} AND state = 'queued'), ({due} AND state = 'gathering'),
        ({due} AND {turns.ANSWERABLE} AND reply_mode = 'llm'),
        ({due} AND {turns.ANSWERABLE} AND reply_mode = 'external'),
        (SELECT due_at FROM jobs j WHERE due_at IS NOT NULL AND {jobs.FIRST_IN_LANE} AND {jobs.in_scope(scope)}
            ORDER BY due_at LIMIT 1),
        (SELECT count(*) FROM turns WHERE state = 'responding' AND due_at > {{now}} AND node = :node),
        (SELECT count(*) FROM jobs WHERE due_at > {{now}} AND state = 'running' AND node = :node)""",
        node=node,
        **scope._asdict(),
    )
    return DueWork._make(row or ())


def gathering(tx: Tx, node: str) -> set[Claim]:
    sql = "SELECT pk, fence FROM turns WHERE state = 'gathering' AND due_at > {now} AND node = :node"
    return {Claim(*row) for row in tx.all(sql, node=node)}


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


def alive(tx: Tx) -> Sequence[Row]:
    sql = "SELECT id, queues, is_shared, started_at FROM nodes WHERE seen_at > {now} - :seconds ORDER BY started_at"
    return tx.all(sql, seconds=ALIVE_SECONDS)


def backlog(tx: Tx, tenant: str | None) -> Row:
    """Of one tenant, or of all."""
    mine = "1 = 1" if tenant is None else "tenant = :tenant"
    # The concatenation keeps the planner on the open work, and off all of the tenant's turns and conversations.
    only_mine = "1 = 1" if tenant is None else "tenant || '' = :tenant"
    waiting = f"FROM inbox i CROSS JOIN conversations c WHERE c.pk = i.conversation AND {only_mine}"
    return tx.first(
        f"""SELECT {{now}} AS now, (SELECT count(*) {waiting}) AS events,
        (SELECT min(received_at) {waiting}) AS oldest_event,
        (SELECT count(*) FROM turns WHERE due_at IS NOT NULL AND {only_mine}) AS open_turns,
        (SELECT min(received_at) FROM turns WHERE due_at IS NOT NULL AND mode = 'live' AND {only_mine}) AS oldest_turn,
        (SELECT count(*) FROM jobs WHERE due_at IS NOT NULL AND {mine}) AS jobs,
        (SELECT count(*) FROM turns WHERE state = 'dead' AND {mine})
            + (SELECT count(*) FROM jobs WHERE state = 'dead' AND {mine}) AS dead""",
        tenant=tenant,
    )
