"""Stored contexts. The request and the recorded inputs expire; the receipt and the request's hash stay."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.store import blobs
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.plan import BUILDER, Plan
from prebrief.schemas.reports import TurnState

_UNEXPIRED = "FROM turns t CROSS JOIN contexts x WHERE x.turn = t.pk AND x.request IS NOT NULL"


class ContextRow(NamedTuple):
    pk: int
    id: str
    """Both are its turn's."""
    stored_plan: str
    builder: str
    receipt: bytes
    request: bytes | None
    inputs: bytes | None
    stretches: blobs.Blobs
    """What its request was folded around."""

    def plan(self) -> Plan:
        return Plan.model_validate_json(self.stored_plan)

    def context(self) -> Context:
        request = (
            {} if self.request is None else orjson.loads(blobs.unfolded(zlib.decompress(self.request), self.stretches))
        )
        return Context.model_validate(unpack(self.receipt) | {"request": request, "expired": self.request is None})

    @property
    def is_of_this_version(self) -> bool:
        return self.builder == str(BUILDER)


class Packed(NamedTuple):
    receipt: bytes
    request: bytes
    inputs: bytes
    blobs: str | None


class Chosen(NamedTuple):
    """Which of a tenant's turns. Times are those of the turns' own clocks."""

    conversation: int | None = None
    turn: str | None = None
    since: float | None = None
    until: float | None = None


def pack(context: Context, inputs: Json, stretches: blobs.Blobs) -> Packed:
    receipt = context.model_dump_json(exclude={"request"}, exclude_none=True).encode()
    request = blobs.folded(orjson.dumps(context.request), stretches)
    receipt, request, recorded = (zlib.compress(body, 1) for body in (receipt, request, orjson.dumps(inputs)))
    return Packed(receipt, request, recorded, " ".join(stretches) or None)


def unpack(blob: bytes) -> Any:
    return orjson.loads(zlib.decompress(blob))


def save(tx: Tx, contexts: Sequence[tuple[int, Packed]]) -> None:
    """Only a turn that is built again smaller, or retried as a dead letter, replaces its context."""
    tx.many(
        """INSERT INTO contexts (turn, built_at, builder, receipt, request, inputs, blobs)
        VALUES (:turn, {now}, :builder, :receipt, :request, :inputs, :blobs)
        ON CONFLICT (turn) DO UPDATE SET built_at = excluded.built_at, builder = excluded.builder,
            receipt = excluded.receipt, request = excluded.request, inputs = excluded.inputs, blobs = excluded.blobs""",
        [packed._asdict() | {"turn": turn, "builder": str(BUILDER)} for turn, packed in contexts],
    )


def _where(tx: Tx, condition: str, /, **parameters: object) -> list[ContextRow]:
    sql = f"""SELECT t.pk, t.id, t.plan, x.builder, x.receipt, x.request, x.inputs, x.blobs
        FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {condition}"""
    rows = tx.all(sql, **parameters)
    stretches = blobs.load(tx, {hashed for row in rows for hashed in (row[-1] or "").split()})
    return [ContextRow._make((*row[:-1], stretches)) for row in rows]


def by_pk(tx: Tx, pks: Collection[int]) -> list[ContextRow]:
    return _where(tx, "t.pk IN :pks ORDER BY t.pk", pks=pks)


def by_id(tx: Tx, tenant: str, ids: Collection[str]) -> dict[str, ContextRow]:
    # The concatenation keeps the planner on the index of ids.
    rows = _where(tx, "t.id IN :ids AND t.tenant || '' = :tenant", ids=ids, tenant=tenant)
    return {row.id: row for row in rows}


def page(tx: Tx, tenant: str, chosen: Chosen, after: int, limit: int) -> list[ContextRow]:
    tests = ("t.conversation = :conversation", "t.id = :turn", "t.at >= :since", "t.at < :until")
    where = "".join(f" AND {test}" for test, value in zip(tests, chosen, strict=True) if value is not None)
    following = f"t.tenant = :tenant AND t.pk > :after {where} ORDER BY t.pk LIMIT :limit"
    return _where(tx, following, tenant=tenant, after=after, limit=limit, **chosen._asdict())


def unexpired_states(tx: Tx, pks: Collection[int]) -> dict[int, TurnState]:
    rows = tx.all(f"SELECT t.pk, t.state {_UNEXPIRED} AND t.pk IN :pks", pks=pks)
    return {pk: TurnState(state) for pk, state in rows}


def unexpired_ids(tx: Tx, ids: Collection[str]) -> set[str]:
    return {row[0] for row in tx.all(f"SELECT t.id {_UNEXPIRED} AND t.id IN :ids", ids=ids)}


def expire(tx: Tx, seconds: float, limit: int) -> int:
    return tx.run(
        """UPDATE contexts SET request = NULL, inputs = NULL WHERE turn IN (
            SELECT x.turn FROM contexts x WHERE x.request IS NOT NULL AND x.built_at < {now} - :seconds
            AND EXISTS (SELECT 1 FROM turns t WHERE t.pk = x.turn AND t.due_at IS NULL) LIMIT :limit {claim})""",
        seconds=seconds,
        limit=limit,
    )


def keep_only_receipt(tx: Tx, turn: int, receipt: Json) -> None:
    tx.run(
        "UPDATE contexts SET request = NULL, inputs = NULL, receipt = :receipt WHERE turn = :turn",
        turn=turn,
        receipt=zlib.compress(orjson.dumps(receipt), 1),
    )


def newest_id(tx: Tx, tenant: str, conversation: int | None) -> str | None:
    """The id of the last turn that has a context."""
    mine = "t.tenant = :tenant" if conversation is None else "t.conversation = :conversation"
    sql = f"SELECT t.id FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {mine} ORDER BY t.pk DESC LIMIT 1"
    found: str | None = tx.value(sql, tenant=tenant, conversation=conversation)
    return found
