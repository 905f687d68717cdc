"""Stored contexts. The request and the recorded inputs expire; the receipt and the request's hash stay."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.store import blobs, conversations, pieces
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.plan import BUILDER, Plan
from prebrief.schemas.reports import TurnState

EMPTIED = "request = NULL, inputs = NULL, pieces = NULL"
_UNEXPIRED = "FROM turns t CROSS JOIN contexts x WHERE x.turn = t.pk AND x.request IS NOT NULL"
_REMEMBERED = 32_768
"""The rest of a request is compressed as if it followed this much of its pieces."""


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
    opening: Sequence[bytes] = ()
    """The pieces that come before `request`."""

    def plan(self) -> Plan:
        return Plan.model_validate_json(self.stored_plan)

    def context(self) -> Context:
        request = {}
        if self.request is not None:
            opening = b"".join(self.opening)
            rest = zlib.decompressobj(zdict=opening[-_REMEMBERED:]).decompress(self.request)
            request = orjson.loads(blobs.unfolded(opening + rest, self.stretches))
        return Context.model_validate(unpack(self.receipt) | {"request": request, "expired": self.request is None})

    @property
    def is_of_this_version(self) -> bool:
        return self.builder == str(BUILDER)


class Packed(NamedTuple):
    receipt: bytes
    request: bytes
    inputs: bytes
    blobs: str | None
    conversation: int
    opening: list[tuple[str, bytes]]


class Chosen(NamedTuple):
    """Which of a tenant's turns. Times are those of the turns' own clocks."""

    conversation: int | None = None
    turn: str | None = None
    since: float | None = None
    until: float | None = None


def pack(context: Context, conversation: int, inputs: Json, stretches: blobs.Blobs) -> Packed:
    receipt = zlib.compress(context.model_dump_json(exclude={"request"}, exclude_none=True).encode())
    body = blobs.folded(orjson.dumps(context.request), stretches)
    opening, rest = pieces.cut(body)
    packer = zlib.compressobj(zdict=body[: len(body) - len(rest)][-_REMEMBERED:])
    request, recorded = packer.compress(rest) + packer.flush(), zlib.compress(orjson.dumps(inputs), 1)
    named = pieces.named(conversation, opening)
    return Packed(receipt, request, recorded, " ".join(stretches) or None, conversation, named)


def unpack(blob: bytes) -> Any:
    return orjson.loads(zlib.decompress(blob))


def save(tx: Tx, contexts: Sequence[tuple[int, Packed]]) -> None:
    """Only a turn that is built again smaller, or retried as a dead letter, replaces its context."""
    pieces.add(tx, {hashed: (each.conversation, data) for _, each in contexts for hashed, data in each.opening})
    tx.many(
        """INSERT INTO contexts (turn, built_at, builder, receipt, request, inputs, blobs, pieces)
        VALUES (:turn, {now}, :builder, :receipt, :request, :inputs, :blobs, :pieces)
        ON CONFLICT (turn) DO UPDATE SET built_at = excluded.built_at, builder = excluded.builder,
            receipt = excluded.receipt, request = excluded.request, inputs = excluded.inputs, blobs = excluded.blobs,
            pieces = excluded.pieces""",
        [
            each._asdict()
            | {"turn": turn, "builder": str(BUILDER), "pieces": " ".join(name for name, _ in each.opening) or None}
            for turn, each in contexts
        ],
    )


def _where(tx: Tx, condition: str, /, **parameters: object) -> list[ContextRow]:
    sql = f"""SELECT t.pk, t.id, t.plan, x.builder, x.receipt, x.request, x.inputs, x.blobs, x.pieces
        FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {condition}"""
    rows = [(ContextRow._make(row), row[-2], (row[-1] or "").split()) for row in tx.all(sql, **parameters)]
    stretches = blobs.load(tx, {hashed for _, listed, _ in rows for hashed in (listed or "").split()})
    shared = pieces.load(tx, {hashed for _, _, listed in rows for hashed in listed})
    return [
        row._replace(stretches=stretches, opening=[shared[hashed] for hashed in listed])
        if all(hashed in shared for hashed in listed)
        # It was erased, or expired, between the two reads.
        else row._replace(stretches={}, opening=(), request=None, inputs=None)
        for row, _, listed in rows
    ]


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
    found = tx.all(
        """SELECT x.turn, (SELECT conversation FROM turns WHERE pk = x.turn) FROM contexts x
        WHERE x.request IS NOT NULL AND x.built_at < {now} - :seconds
        AND EXISTS (SELECT 1 FROM turns t WHERE t.pk = x.turn AND t.due_at IS NULL) LIMIT :limit""",
        seconds=seconds,
        limit=limit,
    )
    if found:
        locked = conversations.lock(tx, {conversation for _, conversation in found})
        # A dead letter may have been retried before its conversation was locked.
        closed = "SELECT pk FROM turns WHERE pk IN :turns AND due_at IS NULL"
        tx.run(f"UPDATE contexts SET {EMPTIED} WHERE turn IN ({closed})", turns=[turn for turn, _ in found])
        pieces.sweep(tx, locked)
    return len(found)


def keep_only_receipt(tx: Tx, turn: int, receipt: Json) -> None:
    tx.run(
        f"UPDATE contexts SET {EMPTIED}, receipt = :receipt WHERE turn = :turn",
        turn=turn,
        receipt=zlib.compress(orjson.dumps(receipt), 1),
    )


def newest_id(tx: Tx, tenant: str, conversation: int | None) -> str | None:
    """The id of the last turn that has a context."""
    mine = "t.tenant = :tenant" if conversation is None else "t.conversation = :conversation"
    sql = f"SELECT t.id FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {mine} ORDER BY t.pk DESC LIMIT 1"
    found: str | None = tx.value(sql, tenant=tenant, conversation=conversation)
    return found
