"""The backlog: live events that wait for a turn, and the conversations that are ready for one."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebrief.pipeline.store import conversations
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx, columns
from prebrief.pipeline.store.erasure import count_and_incarnation
from prebrief.schemas.plan import Scope

READY = "c.ready_at IS NOT NULL AND c.open_turn IS NULL"


class Waiting(NamedTuple):
    conversation: int
    seq: int
    anchor: int
    burst: int
    """Events with one number may make one turn."""
    is_retry: int
    received_at: float
    quiet_until: float
    choice: str | None = None
    tokens: int | None = None
    """Its event's."""


class Read(NamedTuple):
    """With what else a claim needs once it has its locks."""

    waiting: dict[int, list[Waiting]]
    now: float = 0
    erasures: int = 0
    incarnation: str | None = None


def add(tx: Tx, rows: Sequence[Waiting]) -> None:
    tx.insert("inbox", [dict(zip(Waiting._fields[:-1], row, strict=False)) for row in rows], unless_there=True)


def look_now(tx: Tx, conversation: int) -> None:
    tx.run("UPDATE conversations SET ready_at = {now} WHERE pk = :pk", pk=conversation)


def in_scope(scope: Scope) -> str:
    return "1 = 0" if scope.owner else "1 = 1" if scope.conversation is None else "c.pk = :conversation"


def lock_ready(
    tx: Tx, scope: Scope, limit: int, tenants: Collection[str] | None = None, pk: int | None = None
) -> list[ConversationRow]:
    """Those that have waited longest."""
    only = "" if tenants is None else "AND tenant = :tenant" if len(tenants) == 1 else "AND tenant IN :tenants"
    return tx.rows(
        ConversationRow,
        f"""SELECT {conversations.COLUMNS} FROM conversations c WHERE {READY} AND c.ready_at <= {{now}}
        AND {in_scope(scope)} {only} {"AND c.pk = :pk" * bool(pk)} ORDER BY c.ready_at LIMIT :limit {{claim}}""",
        conversation=scope.conversation,
        limit=limit,
        tenant=next(iter(tenants or ()), None),
        tenants=tenants,
        pk=pk,
    )


def ready_by_tenant(tx: Tx, most: int) -> dict[str, int]:
    """How many conversations of each are ready, up to `most`. It hops along the index, whatever the backlog."""
    following = "SELECT min(tenant) FROM conversations WHERE ready_at IS NOT NULL"
    rows = tx.all(
        f"""WITH RECURSIVE t(name) AS ({following} UNION ALL
            SELECT ({following} AND tenant > t.name) FROM t WHERE t.name IS NOT NULL)
        SELECT t.name, (SELECT count(*) FROM (SELECT 1 FROM conversations c WHERE c.tenant = t.name AND {READY}
            AND c.ready_at <= {{now}} ORDER BY c.ready_at LIMIT :most) r) FROM t WHERE t.name IS NOT NULL""",
        most=most,
    )
    return {tenant: count for tenant, count in rows if count}


def first_of(tx: Tx, pks: Collection[int], most: int) -> Read:
    """The first events that wait in each conversation, in reading order."""
    waiting: dict[int, list[Waiting]] = {pk: [] for pk in pks}
    tokens = "(SELECT tokens FROM events e WHERE e.conversation = w.conversation AND e.seq = w.seq)"
    rows = tx.all(
        f"""SELECT {columns(Waiting).replace("tokens", tokens)}, {{now}}, {count_and_incarnation(tx)} FROM (
            SELECT *, row_number() OVER (PARTITION BY conversation ORDER BY anchor, is_retry, seq) AS place
            FROM inbox WHERE conversation IN :pks) w WHERE place <= :most ORDER BY conversation, place""",
        pks=pks,
        most=most,
    )
    for row in rows:
        waiting[row[0]].append(Waiting(*row[:-3]))
    return Read(waiting, *(rows[0][-3:] if rows else ()))


def stop_looking(tx: Tx, conversation: int) -> None:
    tx.run("UPDATE conversations SET ready_at = NULL WHERE pk = :pk", pk=conversation)


def remove(tx: Tx, rows: Sequence[Waiting]) -> None:
    tx.many(
        "DELETE FROM inbox WHERE conversation = :conversation AND seq = :seq",
        [{"conversation": row.conversation, "seq": row.seq} for row in rows],
    )


def forget(tx: Tx, conversation: int, seqs: Collection[int]) -> None:
    tx.run("DELETE FROM inbox WHERE conversation = :pk AND seq IN :seqs", pk=conversation, seqs=seqs)


def holds(tx: Tx, conversation: int, seq: int) -> bool:
    query = "SELECT seq FROM inbox WHERE conversation = :conversation AND seq = :seq"
    return bool(tx.all(query, conversation=conversation, seq=seq))


def backlogs(tx: Tx) -> dict[str, int]:
    """How many events wait, by tenant."""
    rows = tx.all(
        """SELECT c.tenant, sum(i.events)
        FROM (SELECT conversation, count(*) AS events FROM inbox GROUP BY conversation) i
        CROSS JOIN conversations c WHERE c.pk = i.conversation GROUP BY c.tenant"""
    )
    return {tenant: int(events) for tenant, events in rows}
