"""Dead letters: the turns and jobs that kept failing."""

from collections.abc import Collection, Sequence

from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import moment
from prebrief.schemas.reports import DeadLetter


def listed(tx: Tx, tenant: str, limit: int) -> list[DeadLetter]:
    rows = tx.all(
        """SELECT t.id, 'turn' AS kind, c.name, t.error, t.attempts + t.calls AS attempts, t.closed_at AS at
            FROM turns t JOIN conversations c ON c.pk = t.conversation WHERE t.state = 'dead' AND t.tenant = :tenant
        UNION ALL SELECT 'job-' || j.id, j.kind, c.name, j.error, j.attempts, j.created_at
            FROM jobs j LEFT JOIN conversations c ON c.pk = j.conversation
            WHERE j.state = 'dead' AND j.tenant = :tenant
        ORDER BY at LIMIT :limit""",
        tenant=tenant,
        limit=limit,
    )
    return [
        DeadLetter(id=letter, kind=kind, conversation=name, cause=cause, attempts=max(1, attempts), at=moment(at))
        for letter, kind, name, cause, attempts, at in rows
    ]


def revive_job(tx: Tx, tenant: str, job: str) -> bool:
    sql = "UPDATE jobs SET state = 'waiting', due_at = {now}, attempts = 0, waits_for = NULL, waiting_since = NULL"
    return bool(tx.run(f"{sql} WHERE id = :id AND tenant = :tenant AND state = 'dead'", id=job, tenant=tenant))


def drop_job(tx: Tx, tenant: str, job: str) -> bool:
    return bool(
        tx.run("DELETE FROM jobs WHERE id = :id AND tenant = :tenant AND state = 'dead'", id=job, tenant=tenant)
    )


def has_later_turn(tx: Tx, turn: TurnRow) -> bool:
    sql = "SELECT 1 FROM turns WHERE conversation = :conversation AND pk > :pk AND mode = 'live' LIMIT 1"
    return bool(tx.value(sql, conversation=turn.conversation, pk=turn.pk))


def drop_turns(tx: Tx, conversation: int, seqs: Collection[int]) -> None:
    """Those that end with one of these messages."""
    sql = "UPDATE turns SET state = 'dropped' WHERE conversation = :pk AND state = 'dead' AND last_seq IN :seqs"
    tx.run(sql, pk=conversation, seqs=seqs)


def reopen_turn(tx: Tx, turn: TurnRow) -> None:
    tx.update(
        "turns",
        [{"pk": turn.pk, "calls": 0, "reply_mode": turn.reply_mode} | dict.fromkeys(("waits_for", "waiting_since"))],
    )
    if turn.mode == "live":
        tx.run("UPDATE conversations SET open_turn = :turn WHERE pk = :pk", turn=turn.pk, pk=turn.conversation)
    else:
        tx.run("UPDATE turns SET owner = NULL WHERE pk = :pk", pk=turn.pk)


def requeue_recorded(tx: Tx, ids: Sequence[str]) -> None:
    """Running a file again is how its failed turns are retried."""
    tx.run(
        """UPDATE turns SET state = 'queued', due_at = {now}, attempts = 0, fence = fence + 1
        WHERE id IN :ids AND state IN ('dead', 'dropped')""",
        ids=ids,
    )
