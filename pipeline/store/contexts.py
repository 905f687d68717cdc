"""Stored contexts. The request and the recorded inputs expire; the receipt and the request's hash stay."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.plan import BUILDER

_SELECT = """SELECT t.pk, t.id, t.mode, t.state, t.error, t.plan, x.builder, x.receipt, x.request, x.inputs
    FROM turns t {join} contexts x ON x.turn = t.pk"""
_BUILT, _ANY = _SELECT.format(join="JOIN"), _SELECT.format(join="LEFT JOIN")
_UNEXPIRED = "FROM turns t CROSS JOIN contexts x WHERE x.turn = t.pk AND x.request IS NOT NULL"
# The first release stored a hash of its code in place of a number.
_VERSIONS = {"fbdc2e375504677b": "1"}


class Packed(NamedTuple):
    receipt: bytes
    request: bytes
    inputs: bytes


class Chosen(NamedTuple):
    """Which of a tenant's turns. Times are those of the turns' own clocks."""

    conversation: int | None = None
    turn: str | None = None
    since: float | None = None
    until: float | None = None


def pack(context: Context, inputs: Json) -> Packed:
    receipt = context.model_dump_json(exclude={"request"}, exclude_none=True).encode()
    return Packed(*(zlib.compress(body, 1) for body in (receipt, orjson.dumps(context.request), orjson.dumps(inputs))))


def unpack(blob: bytes) -> Any:
    return orjson.loads(zlib.decompress(blob))


def context_in(row: Row) -> Context:
    request = {} if row.request is None else unpack(row.request)
    return Context.model_validate(unpack(row.receipt) | {"request": request, "expired": row.request is None})


def request_bytes(row: Row) -> bytes:
    return zlib.decompress(row.request)


def is_of_this_version(row: Row) -> bool:
    return _VERSIONS.get(row.builder, row.builder) == str(BUILDER)


def save(tx: Tx, contexts: Sequence[tuple[int, Packed]]) -> None:
    """Only a turn that is built again smaller, or retried as a dead letter, replaces its context."""
    tx.many(
        """INSERT INTO contexts (turn, built_at, builder, receipt, request, inputs)
        VALUES (:turn, {now}, :builder, :receipt, :request, :inputs)
        ON CONFLICT (turn) DO UPDATE SET built_at = excluded.built_at, builder = excluded.builder,
            receipt = excluded.receipt, request = excluded.request, inputs = excluded.inputs""",
        [packed._asdict() | {"turn": turn, "builder": str(BUILDER)} for turn, packed in contexts],
    )


def by_pk(tx: Tx, pks: Collection[int]) -> Sequence[Row]:
    return tx.all(f"{_BUILT} WHERE t.pk IN :pks ORDER BY t.pk", pks=pks)


def by_id(tx: Tx, tenant: str, ids: Collection[str]) -> dict[str, Row]:
    """A turn that is not built yet has no receipt."""
    # The concatenation keeps the planner on the index of ids.
    rows = tx.all(f"{_ANY} WHERE t.id IN :ids AND t.tenant || '' = :tenant", ids=ids, tenant=tenant)
    return {row.id: row for row in rows}


def page(tx: Tx, tenant: str, chosen: Chosen, after: int, limit: int) -> Sequence[Row]:
    tests = ("t.conversation = :conversation", "t.id = :turn", "t.at >= :since", "t.at < :until")
    where = "".join(f" AND {test}" for test, value in zip(tests, chosen, strict=True) if value is not None)
    return tx.all(
        f"{_BUILT} WHERE t.tenant = :tenant AND t.pk > :after {where} ORDER BY t.pk LIMIT :limit",
        tenant=tenant,
        after=after,
        limit=limit,
        **chosen._asdict(),
    )


def unexpired_states(tx: Tx, pks: Collection[int]) -> dict[int, str]:
    return {row.pk: row.state for row in tx.all(f"SELECT t.pk, t.state {_UNEXPIRED} AND t.pk IN :pks", pks=pks)}


def unexpired_ids(tx: Tx, ids: Collection[str]) -> set[str]:
    return {row.id for row in tx.all(f"SELECT t.id {_UNEXPIRED} AND t.id IN :ids", ids=ids)}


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
