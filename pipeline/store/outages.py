"""Turns and jobs that wait for a service to come back. One at a time is let go to try it, and a success frees all."""

from typing import Literal

from prebrief.pipeline.store.database import Tx
from prebrief.schemas.plan import Claim

Table = Literal["turns", "jobs"]

PROBE_SECONDS = 5.0
_TRIES = {"turns": "calls", "jobs": "attempts"}
# Work is put off for this long, so that it comes due only when it is let go. Its `due_at` then tells its last try.
_PUT_OFF = 30 * 86_400
_WAITING = "waits_for IS NOT NULL AND due_at IS NOT NULL AND due_at > {now} + 86400"


def wait(tx: Tx, table: Table, claim: Claim, service: str, error: str, not_before: float) -> None:
    """The try that failed does not count."""
    tx.run(
        f"""UPDATE {table} SET state = 'waiting', due_at = {{now}} + :seconds, error = :error, waits_for = :service,
            waiting_since = coalesce(waiting_since, {{now}}), {_TRIES[table]} = {_TRIES[table]} - 1
        WHERE pk = :pk AND fence = :fence""",
        seconds=_PUT_OFF + not_before,
        error=error,
        service=service,
        **claim._asdict(),
    )


def probe(tx: Tx, table: Table) -> None:
    """For each service that nothing has tried of late, let go the one that has waited longest."""
    sql = f"SELECT waits_for FROM {table} WHERE {_WAITING} GROUP BY waits_for HAVING max(due_at) < {{now}} + :seconds"
    for (service,) in tx.all(sql, seconds=_PUT_OFF - PROBE_SECONDS + 1):
        _let_go(tx, table, service, 1)


def end(tx: Tx, service: str) -> None:
    for table in ("turns", "jobs"):
        _let_go(tx, table, service, 2**31)


def _let_go(tx: Tx, table: Table, service: str, most: int) -> None:
    # In the order in which they came.
    tx.run(
        f"""UPDATE {table} SET due_at = coalesce(waiting_since, {{now}}) WHERE pk IN (
            SELECT pk FROM {table} WHERE waits_for = :service AND {_WAITING} ORDER BY due_at LIMIT :most {{claim}})""",
        service=service,
        most=most,
    )


def waiting(tx: Tx) -> list[tuple[str, int, float]]:
    """For each service that is down, how much work waits for it, and for how many seconds the oldest has."""
    own = "SELECT waits_for, waiting_since FROM {} WHERE waits_for IS NOT NULL AND due_at IS NOT NULL"
    both = f"{own.format('turns')} UNION ALL {own.format('jobs')}"
    return tx.all(f"SELECT waits_for, count(*), {{now}} - min(waiting_since) FROM ({both}) w GROUP BY waits_for")
