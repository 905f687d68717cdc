"""Attachments, prompts and tool lists, each stored once by its hash, for as long as something uses it.

A prompt or tool list is kept as the stretch of JSON that it makes, so that stored JSON can be folded around it.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from prebrief.pipeline.store.database import Tx
from prebrief.schemas.context import Context
from prebrief.schemas.request_formats import media

Blobs = Mapping[str, bytes]

# JSON never holds this byte unescaped.
_MARK = b"\x01"
_FOR_GOOD = 0


class Use(NamedTuple):
    conversation: int
    seq: int
    hash: str


def stretch_of(value: str | Sequence[Any]) -> tuple[str, bytes]:
    """With its hash. It has no quotes or brackets, since a request puts more beside it."""
    data = orjson.dumps(value)[1:-1]
    return hashlib.sha256(data).hexdigest(), data


def options_from(hashes: Mapping[str, str], blobs: Blobs) -> dict[str, Any]:
    """The options "system" and "tools", from their stretches."""
    forms = {"system": b'"%s"', "tools": b"[%s]"}
    return {name: orjson.loads(forms[name] % blobs.get(hashed, b"")) for name, hashed in hashes.items()}


def folded(body: bytes, stretches: Blobs) -> bytes:
    for hashed, data in stretches.items():
        pieces = body.split(_MARK)
        pieces[::2] = [piece.replace(data, _MARK + hashed.encode() + _MARK) if data else piece for piece in pieces[::2]]
        body = _MARK.join(pieces)
    return body


def hashes_in(body: bytes) -> set[str]:
    return {piece.decode() for piece in body.split(_MARK)[1::2]}


def unfolded(body: bytes, blobs: Blobs) -> bytes:
    """A stretch that has been erased comes back empty."""
    pieces = body.split(_MARK)
    pieces[1::2] = [blobs.get(piece.decode(), b"") for piece in pieces[1::2]]
    return b"".join(pieces)


def add(tx: Tx, blobs: Blobs, uses: Iterable[Use]) -> None:
    if not blobs:
        return
    there = tx.all("SELECT hash FROM blobs WHERE hash IN :hashes ORDER BY hash {keep}", hashes=blobs)
    tx.many(
        "INSERT INTO blobs (hash, data) VALUES (:hash, :data) ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash",
        [{"hash": hashed, "data": blobs[hashed]} for hashed in sorted(blobs.keys() - {row[0] for row in there})],
    )
    tx.insert("blob_uses", [use._asdict() for use in sorted(uses)], unless_there=True)


def add_for_good(tx: Tx, blobs: Blobs) -> None:
    """For what is the operator's or a tenant's, and no user's."""
    if blobs:
        sql = f"SELECT hash FROM blob_uses WHERE conversation = {_FOR_GOOD} AND seq = 0 AND hash IN :hashes"
        new = blobs.keys() - {row[0] for row in tx.all(sql, hashes=blobs)}
        add(tx, {hashed: blobs[hashed] for hashed in new}, [Use(_FOR_GOOD, 0, hashed) for hashed in new])


def load(tx: Tx, hashes: Collection[str]) -> dict[str, bytes]:
    return dict(tx.all("SELECT hash, data FROM blobs WHERE hash IN :hashes", hashes=hashes)) if hashes else {}


def with_attachments(tx: Tx, context: Context, unsaved: Blobs | None = None) -> Context:
    """With the data of its attachments in its request."""
    if not (hashes := media.hashes_in(context.request)):
        return context
    request = media.with_data(context.request, {**load(tx, hashes), **(unsaved or {})})
    return context.model_copy(update={"request": request})


def lock_used(tx: Tx, conversation: int) -> list[str]:
    """Before its uses are deleted. The lock waits for whoever is adding another use."""
    used = "SELECT hash FROM blob_uses WHERE conversation = :pk"
    return [
        row[0]
        for row in tx.all(f"SELECT hash FROM blobs WHERE hash IN ({used}) ORDER BY hash {{lock}}", pk=conversation)
    ]


def delete_unused(tx: Tx, hashes: Collection[str]) -> None:
    unused = "NOT EXISTS (SELECT 1 FROM blob_uses u WHERE u.hash = blobs.hash)"
    tx.run(f"DELETE FROM blobs WHERE hash IN :hashes AND {unused}", hashes=hashes)


def give_up(tx: Tx, hashes: Collection[str]) -> None:
    """Undoes `add_for_good`."""
    tx.run(f"DELETE FROM blob_uses WHERE conversation = {_FOR_GOOD} AND hash IN :hashes", hashes=hashes)
    delete_unused(tx, hashes)
