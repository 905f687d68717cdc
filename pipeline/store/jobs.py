"""The outbox of background work. A job is written with the change that causes it, and deleted once it is done."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.store.database import Tx, to_json
from prebrief.schemas.base import Json
from prebrief.schemas.plan import Claim, Scope

FIRST_IN_LANE = "NOT EXISTS (SELECT 1 FROM jobs e WHERE e.lane = j.lane AND e.pk < j.pk AND e.state != 'dead')"


class NewJob(NamedTuple):
    tenant: str
    conversation: int | None
    kind: str
    payload: Json
    """Ids and numbers, never a message's text."""
    key: str | None = None
    """A job is not added while another has its key."""
    lane: str | None = None
    """Jobs of one lane run one at a time, in order. A dead one lets the rest go on."""


class Job(NamedTuple):
    claim: Claim
    tenant: str
    conversation: int | None
    kind: str
    attempts: int
    waiting_since: float | None
    payload: Json


def _new_id() -> str:
    """A row's number would show, by its gaps, how busy other tenants are."""
    return str(secrets.randbelow(10**15))


def add(tx: Tx, jobs: Sequence[NewJob]) -> None:
    tx.many(
        """INSERT INTO jobs (id, tenant, conversation, kind, key, lane, payload, state, due_at, created_at)
        VALUES (:id, :tenant, :conversation, :kind, :key, :lane, :payload, 'waiting', {now}, {now})
        ON CONFLICT DO NOTHING""",
        [job._asdict() | {"id": _new_id(), "payload": to_json(job.payload)} for job in jobs],
    )


def add_dead(tx: Tx, job: NewJob, error: str) -> None:
    """Record a failure that nothing retries by itself. Repeats under one key are counted, not listed again."""
    tx.run(
        """INSERT INTO jobs (id, tenant, conversation, kind, key, payload, state, attempts, error, created_at)
        VALUES (:id, :tenant, :conversation, :kind, :key, :payload, 'dead', 1, :error, {now})
        ON CONFLICT (key) DO UPDATE SET attempts = jobs.attempts + 1, error = excluded.error,
            conversation = excluded.conversation, payload = excluded.payload""",
        **job._asdict() | {"id": _new_id(), "payload": to_json(job.payload), "error": error},
    )


def in_scope(scope: Scope) -> str:
    return "1 = 0" if scope.owner else "1 = 1" if scope.conversation is None else "j.conversation = :conversation"


def claim(tx: Tx, scope: Scope, node: str, limit: int, lease: float, most_each: int) -> list[Claim]:
    """The tenant with the fewest running goes first."""
    due = f"due_at <= {{now}} AND {FIRST_IN_LANE} AND {in_scope(scope)}"
    return tx.rows(
        Claim,
        f"""UPDATE jobs SET state = 'running', node = :node, fence = fence + 1, attempts = attempts + 1,
            due_at = {{now}} + :lease
        WHERE pk IN (SELECT t.pk FROM jobs t JOIN (
                SELECT pk AS ranked,
                    row_number() OVER (PARTITION BY tenant ORDER BY (state = 'waiting'), due_at) AS place
                FROM jobs j WHERE {due} OR (state = 'running' AND due_at > {{now}} AND node = :node)) r
            ON r.ranked = t.pk WHERE t.due_at <= {{now}} AND r.place <= :most_each
            ORDER BY r.place, t.due_at LIMIT :limit {{claim t}})
        RETURNING pk, fence""",
        most_each=most_each,
        conversation=scope.conversation,
        node=node,
        limit=limit,
        lease=lease,
    )


def held(tx: Tx, claim: Claim) -> Job | None:
    rows = tx.all(
        """SELECT tenant, conversation, kind, attempts, waiting_since, payload FROM jobs
        WHERE pk = :pk AND fence = :fence AND state = 'running'""",
        **claim._asdict(),
    )
    return next((Job._make((claim, *fields, orjson.loads(payload))) for *fields, payload in rows), None)


def renew(tx: Tx, claims: Sequence[Claim], lease: float) -> None:
    tx.many(
        "UPDATE jobs SET due_at = {now} + :lease WHERE pk = :pk AND fence = :fence AND state = 'running'",
        [claim._asdict() | {"lease": lease} for claim in claims],
    )


def note_progress(tx: Tx, claim: Claim, payload: Json) -> bool:
    """Keep how far a job got, so that a retry goes on from there. False if the job is no longer ours."""
    sql = "UPDATE jobs SET payload = :payload WHERE pk = :pk AND fence = :fence"
    return bool(tx.run(sql, payload=to_json(payload), **claim._asdict()))


def finish(tx: Tx, claim: Claim) -> None:
    tx.run("DELETE FROM jobs WHERE pk = :pk AND fence = :fence", **claim._asdict())


def fail(tx: Tx, claim: Claim, error: str, retry_in: float | None) -> None:
    """Try again later, or with no delay given, become a dead letter."""
    tx.run(
        """UPDATE jobs SET state = :state, due_at = {now} + CAST(:delay AS double precision), error = :error
        WHERE pk = :pk AND fence = :fence""",
        state="dead" if retry_in is None else "waiting",
        delay=retry_in,
        error=error,
        **claim._asdict(),
    )


def oldest_seconds(tx: Tx) -> float:
    return float(tx.value("SELECT coalesce({now} - min(created_at), 0) FROM jobs WHERE due_at IS NOT NULL"))
