"""Turns and their leases. `due_at` is when an open turn next needs a dispatcher; every claim raises its fence."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from prebrief.pipeline.store import contexts, pieces
from prebrief.pipeline.store.database import Tx, columns, record
from prebrief.schemas.base import storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.plan import Claim, Plan, Scope
from prebrief.schemas.reports import TurnState
from prebrief.schemas.settings.general import ReplyMode


class TurnRow(NamedTuple):
    pk: int
    id: str
    tenant: str
    conversation: int
    mode: Literal["live", "recorded"]
    state: TurnState
    reply_mode: ReplyMode
    last_seq: int
    stored_plan: str
    fence: int
    is_solo: int
    attempts: int
    calls: int
    error: str | None
    due_at: float | None
    received_at: float
    claimed_at: float
    reply_seq: int | None
    usage: str | None
    timeline: str | None
    stream_id: str | None
    is_cancelled: int
    ends_at: float | None
    waiting_since: float | None
    """When it began to wait out an outage."""

    @property
    def claim(self) -> Claim:
        return Claim(self.pk, self.fence)

    def plan(self) -> Plan:
        return Plan.model_validate_json(self.stored_plan)


class Built(NamedTuple):
    pk: int
    state: TurnState
    due_in: float | None
    """None if it closes here."""
    tokens: int
    reply_seq: int | None
    timeline: str
    stats: str
    ends_in: float | None


COLUMNS = columns(TurnRow).replace("stored_plan", "plan").replace("stream_id", "entry")
ANSWERABLE = "state IN ('waiting', 'responding') AND due_at IS NOT NULL"
# The concatenation keeps the planner on the index of open turns.
_FOR_OUTSIDE = """reply_mode = 'external' AND tenant || '' = :tenant AND (state = 'waiting' OR due_at <= {now})
    AND (ends_at IS NULL OR ends_at > {now})"""


class NewTurn(NamedTuple):
    plan: Plan
    at: float
    received_at: float
    reply_mode: ReplyMode = "none"
    owner: str | None = None


def in_scope(scope: Scope) -> str:
    if scope.conversation is not None:
        return "conversation = :conversation AND mode = 'live'"
    return "owner IS NULL" if scope.owner is None else "owner = :owner"


def add(tx: Tx, turns: Sequence[NewTurn], node: str | None = None, lease: float = 0) -> list[TurnRow]:
    """With a node they are claimed at once. A recorded turn that is already there only changes hands."""
    return tx.returning(
        TurnRow,
        f"""INSERT INTO turns (id, tenant, conversation, mode, state, reply_mode, last_seq, plan, at, owner, node,
            fence, due_at, received_at, claimed_at)
        VALUES (:id, :tenant, :conversation, :mode, :state, :reply_mode, :last_seq, :plan, :at, :owner, :node, 1,
            {{now}} + :lease, :received_at, {{now}})
        ON CONFLICT (id) DO UPDATE SET owner = excluded.owner WHERE turns.due_at IS NOT NULL RETURNING {COLUMNS}""",
        [
            {
                "id": turn.plan.turn,
                "tenant": turn.plan.conversation.tenant,
                "conversation": turn.plan.conversation.pk,
                "mode": turn.plan.mode,
                "state": TurnState.GATHERING if node else TurnState.QUEUED,
                "reply_mode": turn.reply_mode,
                "last_seq": turn.plan.seqs[-1],
                "plan": turn.plan.model_dump_json(),
                "at": turn.at,
                "owner": turn.owner,
                "node": node,
                "lease": lease,
                "received_at": turn.received_at,
            }
            for turn in turns
        ],
    )


def _where(tx: Tx, condition: str, /, **parameters: object) -> list[TurnRow]:
    return tx.rows(TurnRow, f"SELECT {COLUMNS} FROM turns WHERE {condition}", **parameters)


def by_id(tx: Tx, ids: Collection[str]) -> dict[str, TurnRow]:
    return {row.id: row for row in _where(tx, "id IN :ids", ids=ids)}


def by_pk(tx: Tx, pk: int | None) -> TurnRow | None:
    return next(iter(_where(tx, "pk = :pk", pk=pk)), None) if pk else None


def find(tx: Tx, tenant: str, turn_id: str) -> TurnRow | None:
    return next(iter(_where(tx, "id = :id AND tenant = :tenant", id=turn_id, tenant=tenant)), None)


def get(tx: Tx, tenant: str, turn_id: str) -> TurnRow:
    row = find(tx, tenant, storable(turn_id))
    if row is None:
        raise NotFoundError(f'There is no turn "{storable(turn_id)}".')
    return row


def holding(tx: Tx, conversation: int, seq: int) -> TurnRow | None:
    """The newest live turn that has an event among its own."""
    rows = tx.rows(
        TurnRow,
        f"""SELECT {COLUMNS} FROM turns WHERE conversation = :conversation AND last_seq >= :seq AND mode = 'live'
        AND state != 'retried' ORDER BY last_seq, pk DESC LIMIT 100""",
        conversation=conversation,
        seq=seq,
    )
    return next((row for row in rows if seq in row.plan().seqs), None)


def last_of_loop(tx: Tx, conversation: int, asked: int, before: int) -> TurnRow | None:
    """Of the live turns that answer the message `asked`, the last that ends before a seq."""
    sql = f"""SELECT {COLUMNS} FROM turns WHERE conversation = :pk AND last_seq >= :asked AND last_seq < :before
        AND mode = 'live' AND state != 'retried' ORDER BY last_seq DESC, pk DESC LIMIT 20"""
    rows = tx.rows(TurnRow, sql, pk=conversation, asked=asked, before=before)
    return next((row for row in rows if asked in row.plan().asked), None)


def held(tx: Tx, claims: Sequence[Claim], state: TurnState) -> list[TurnRow]:
    """The turns that are still the claimant's. A worker that froze past its lease must not overwrite its successor."""
    return _still_held(_where(tx, "pk IN :pks ORDER BY pk", pks=dict(claims)), claims, state)


def lock_held(tx: Tx, claims: Sequence[Claim], state: TurnState) -> dict[TurnRow, int]:
    """`held`, each with the head of its conversation, which is locked first."""
    rows = tx.all(
        f"""SELECT {COLUMNS}, head FROM turns JOIN (SELECT pk AS own, head FROM conversations
            WHERE pk IN (SELECT conversation FROM turns WHERE pk IN :pks) ORDER BY pk {{lock}}) c ON own = conversation
        WHERE pk IN :pks ORDER BY pk {{lock turns}}""",
        pks=dict(claims),
    )
    heads = {record(TurnRow)(row[:-1]): row[-1] for row in rows}
    return {turn: heads[turn] for turn in _still_held(heads, claims, state)}


def _still_held(rows: Iterable[TurnRow], claims: Sequence[Claim], state: TurnState) -> list[TurnRow]:
    wanted = set(claims)
    return [row for row in rows if row.state == state and row.claim in wanted]


def fences(tx: Tx, pks: Collection[int]) -> dict[int, int]:
    return dict(tx.all("SELECT pk, fence FROM turns WHERE pk IN :pks", pks=pks))


def renew(tx: Tx, claims: Sequence[Claim], lease: float) -> None:
    """A locked turn is passed over: waiting on a node that froze with it would cost this node all its other leases."""
    tx.many(
        """UPDATE turns SET due_at = {now} + :lease WHERE pk IN (
            SELECT pk FROM turns WHERE pk = :pk AND fence = :fence AND state IN ('gathering', 'responding') {claim})""",
        [claim._asdict() | {"lease": lease} for claim in claims],
    )


def _claim(tx: Tx, changes: str, due: str, scope: Scope, /, **parameters: object) -> Sequence[TurnRow]:
    """Change up to `limit` turns that are `due`, the longest due first."""
    sql = f"""UPDATE turns SET {changes}, fence = fence + 1, due_at = {{now}} + :lease
        WHERE pk IN (SELECT pk FROM turns WHERE {due} AND due_at <= {{now}} AND {in_scope(scope)}
            ORDER BY due_at LIMIT :limit {{claim}})
        RETURNING {COLUMNS}"""
    return tx.rows(TurnRow, sql, **parameters, **scope._asdict())


def claim_queued(tx: Tx, scope: Scope, node: str, limit: int, lease: float) -> Sequence[TurnRow]:
    changes = "state = 'gathering', node = :node, attempts = attempts + is_solo, claimed_at = {now}"
    return _claim(tx, changes, "state = 'queued' AND due_at IS NOT NULL", scope, node=node, limit=limit, lease=lease)


def lock_expired(tx: Tx, scope: Scope, limit: int) -> Sequence[TurnRow]:
    return _lock_due(tx, "state = 'gathering'", scope, limit)


def lock_unanswered(tx: Tx, scope: Scope, limit: int) -> Sequence[TurnRow]:
    """External turns that are past their end, and that no worker holds."""
    return _lock_due(tx, f"{ANSWERABLE} AND reply_mode = 'external' AND ends_at <= {{now}}", scope, limit)


def _lock_due(tx: Tx, condition: str, scope: Scope, limit: int) -> Sequence[TurnRow]:
    """With their conversations. It waits for no lock, since the holder may be the node that froze."""
    return tx.rows(
        TurnRow,
        f"""SELECT {COLUMNS} FROM turns JOIN (SELECT pk AS own FROM conversations) c ON c.own = conversation
        WHERE {condition} AND due_at IS NOT NULL AND due_at <= {{now}} AND {in_scope(scope)}
        ORDER BY due_at LIMIT :limit {{claim}}""",
        limit=limit,
        **scope._asdict(),
    )


def _claim_answerable(tx: Tx, where: str, /, most_each: int = 2**31, **parameters: object) -> Sequence[TurnRow]:
    """Lease built turns to whoever will answer them. The tenant with the fewest being answered goes first."""
    ready = f"{ANSWERABLE} AND {where}"
    return tx.rows(
        TurnRow,
        f"""UPDATE turns SET state = 'responding', node = :node, fence = fence + 1, calls = calls + 1,
            due_at = {{now}} + :lease
        WHERE pk IN (SELECT t.pk FROM turns t JOIN (
                SELECT pk AS ranked, row_number() OVER (PARTITION BY tenant ORDER BY (state = 'waiting'), pk) AS place
                FROM turns WHERE {ready} OR (state = 'responding' AND due_at > {{now}} AND node = :node)) r
            ON r.ranked = t.pk WHERE {ready} AND r.place <= :most_each ORDER BY r.place, t.pk LIMIT :limit {{claim t}})
        RETURNING {COLUMNS}""",
        most_each=most_each,
        **parameters,
    )


def claim_for_model(tx: Tx, scope: Scope, node: str, limit: int, lease: float, most_each: int) -> list[Claim]:
    where = f"reply_mode = 'llm' AND due_at <= {{now}} AND {in_scope(scope)}"
    rows = _claim_answerable(tx, where, most_each, node=node, limit=limit, lease=lease, **scope._asdict())
    return [row.claim for row in sorted(rows)]


def claim_for_outside(tx: Tx, tenant: str, limit: int, lease: float) -> Sequence[TurnRow]:
    return _claim_answerable(tx, _FOR_OUTSIDE, node="outside", limit=limit, lease=lease, tenant=tenant)


def any_for_outside(tx: Tx, tenant: str) -> bool:
    return bool(tx.value(f"SELECT 1 FROM turns WHERE {ANSWERABLE} AND {_FOR_OUTSIDE} LIMIT 1", tenant=tenant))


def claim_for_publishing(tx: Tx, scope: Scope, limit: int, again_in: float, ends_in: float) -> Sequence[TurnRow]:
    """A turn that an earlier release built gets its end here."""
    due = f"{ANSWERABLE} AND reply_mode = 'external' AND (ends_at IS NULL OR ends_at > {{now}})"
    changes = "state = 'waiting', ends_at = coalesce(ends_at, {now} + :ends_in)"
    return _claim(tx, changes, due, scope, limit=limit, lease=again_in, ends_in=ends_in)


def note_published(tx: Tx, entries: Sequence[tuple[Claim, str]], again_in: float) -> None:
    tx.many(
        """UPDATE turns SET entry = :entry,
            due_at = CASE WHEN ends_at < {now} + :again_in THEN ends_at ELSE {now} + :again_in END
        WHERE pk = :pk AND fence = :fence AND state = 'waiting'""",
        [claim._asdict() | {"entry": entry, "again_in": again_in} for claim, entry in sorted(entries)],
    )


def extend(tx: Tx, tenant: str, turn_id: str, seconds: float) -> bool:
    return bool(
        tx.run(
            f"""UPDATE turns SET state = 'responding', due_at = {{now}} + :seconds
            WHERE id = :id AND tenant = :tenant AND reply_mode = 'external' AND {ANSWERABLE}""",
            id=turn_id,
            tenant=tenant,
            seconds=seconds,
        )
    )


def mark_built(tx: Tx, rows: Sequence[Built]) -> None:
    tx.many(
        """UPDATE turns SET state = :state, built_at = {now}, tokens = :tokens, timeline = :timeline, stats = :stats,
            reply_seq = :reply_seq, error = NULL, due_at = {now} + CAST(:due_in AS double precision),
            ends_at = {now} + CAST(:ends_in AS double precision),
            closed_at = CASE WHEN :state = 'closed' THEN {now} END WHERE pk = :pk""",
        [row._asdict() for row in rows],
    )


def requeue(tx: Tx, pk: int, delay: float, error: str | None, plan: Plan | None = None) -> None:
    """Build it again, alone. A new plan starts its count of attempts afresh."""
    tx.run(
        """UPDATE turns SET state = 'queued', is_solo = 1, fence = fence + 1, due_at = {now} + :delay, closed_at = NULL,
            error = :error, plan = coalesce(:plan, plan), attempts = attempts * :kept WHERE pk = :pk""",
        kept=int(plan is None),
        pk=pk,
        delay=delay,
        error=error,
        plan=plan and plan.model_dump_json(),
    )


def replan(tx: Tx, plans: Sequence[tuple[Claim, Plan]]) -> None:
    tx.many(
        "UPDATE turns SET plan = :plan WHERE pk = :pk AND fence = :fence AND state = 'gathering'",
        [claim._asdict() | {"plan": plan.model_dump_json()} for claim, plan in sorted(plans, key=lambda pair: pair[0])],
    )


def postpone(tx: Tx, claim: Claim, delay: float, error: str | None, plan: Plan) -> None:
    tx.run(
        """UPDATE turns SET state = 'waiting', due_at = {now} + :delay, error = :error, plan = :plan
        WHERE pk = :pk AND fence = :fence AND state = 'responding'""",
        plan=plan.model_dump_json(),
        delay=delay,
        error=error,
        **claim._asdict(),
    )


def note_call(tx: Tx, pk: int, usage: str, timeline: str) -> None:
    tx.update("turns", [{"pk": pk, "usage": usage, "timeline": timeline}])


def count_model_error(tx: Tx, kind: str) -> None:
    tx.run(
        """INSERT INTO counters (name, value) VALUES (:name, 1)
        ON CONFLICT (name) DO UPDATE SET value = counters.value + 1""",
        name=f"model_errors:{kind}",
    )


def end(tx: Tx, turn: TurnRow, state: TurnState, error: str | None = None) -> None:
    """Close a turn, or make it a dead letter. Its conversation must be locked."""
    if turn.state in (TurnState.QUEUED, TurnState.GATHERING) and turn.timeline:
        # Its request is of a plan which has been replaced.
        tx.run(f"UPDATE contexts SET {contexts.EMPTIED} WHERE turn = :pk", pk=turn.pk)
        pieces.sweep(tx, [turn.conversation])
    tx.run(
        """UPDATE turns SET state = :state, error = :error, due_at = NULL, closed_at = {now}, fence = fence + 1
        WHERE pk = :pk""",
        pk=turn.pk,
        state=state,
        error=error,
    )
    release(tx, [turn])


def cancel(tx: Tx, turn: TurnRow, reply_seq: int | None) -> None:
    end(tx, turn, TurnState.CLOSED)
    tx.update("turns", [{"pk": turn.pk, "is_cancelled": 1, "reply_seq": reply_seq}])


def release(tx: Tx, turns: Sequence[TurnRow]) -> None:
    """Let the conversations of these turns go on to their next."""
    if live := [turn for turn in turns if turn.mode == "live"]:
        tx.many(
            "UPDATE conversations SET open_turn = NULL WHERE pk IN :conversations AND open_turn IN :turns",
            [{"conversations": [turn.conversation for turn in live], "turns": [turn.pk for turn in live]}],
        )


def answer(tx: Tx, conversation: int, last_seq: int, reply_seq: int) -> Sequence[TurnRow]:
    """Close the turn that a reply answers. One that is still being built finds its reply at the join."""
    rows = tx.rows(
        TurnRow,
        f"""UPDATE turns SET state = 'closed', reply_seq = :reply_seq, due_at = NULL, fence = fence + 1, error = NULL,
            closed_at = coalesce(closed_at, {{now}})
        WHERE conversation = :conversation AND last_seq = :last_seq AND mode = 'live'
            AND state IN ('waiting', 'responding', 'closed', 'dead')
        RETURNING {COLUMNS}""",
        conversation=conversation,
        last_seq=last_seq,
        reply_seq=reply_seq,
    )
    release(tx, rows)
    return rows


def take_over(tx: Tx, ids: Collection[str], owner: str) -> None:
    tx.run("UPDATE turns SET owner = :owner WHERE id IN :ids AND due_at IS NOT NULL", ids=ids, owner=owner)


def adopt(tx: Tx, turns: Sequence[NewTurn]) -> None:
    """A run that was stopped may have left turns for the same events, under other settings. Nobody else builds them."""
    tx.many(
        """UPDATE turns SET owner = :owner WHERE conversation = :pk AND last_seq = :seq AND mode = 'recorded'
        AND due_at IS NOT NULL AND owner IS NOT NULL""",
        [{"owner": turn.owner, "pk": turn.plan.conversation.pk, "seq": turn.plan.seqs[-1]} for turn in turns],
    )


def hand_to_model(tx: Tx, pks: Collection[int]) -> None:
    sql = "UPDATE turns SET reply_mode = 'llm', due_at = {now}, ends_at = NULL, calls = 0 WHERE pk IN :pks"
    tx.run(sql, pks=pks)
