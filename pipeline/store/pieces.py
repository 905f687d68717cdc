"""What a conversation's stored requests have in common, kept once.

A request is cut between messages, at places that only the messages beside them decide, so the next request is cut at
the same places even when its opening has moved. A piece lasts for as long as an unexpired request lists it.
"""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from prebrief.pipeline.store.database import Tx

# Inside a JSON string the quote would be escaped.
_BETWEEN = b'},{"role":'
_LARGE, _SMALL = 16_384, 512
"""Average bytes. Small pieces stand in for the newest large one until it is complete."""
_LEAST_SHARED = 16_384
_HASH_LENGTH = 24


def cut(body: bytes) -> tuple[list[bytes], bytes]:
    """Its pieces, and the rest, which has the last message."""
    if len(body) < _LEAST_SHARED:
        return [], body
    large, small, end = [0], list[int](), 0
    for message in body.split(_BETWEEN)[:-1]:
        end += (size := len(message) + len(_BETWEEN))
        if (chance := zlib.crc32(message)) % _LARGE < size:
            large.append(end)
            small = []
        elif chance % _SMALL < size:
            small.append(end)
    ends = large + small
    return [body[start:end] for start, end in pairwise(ends)], body[ends[-1] :]


def named(conversation: int, pieces: Iterable[bytes]) -> list[tuple[str, bytes]]:
    """No two conversations share a piece, so that erasing one never depends on another."""
    return [(hashlib.sha256(b"%d %s" % (conversation, piece)).hexdigest()[:_HASH_LENGTH], piece) for piece in pieces]


def add(tx: Tx, pieces: Mapping[str, tuple[int, bytes]]) -> None:
    """Each with its conversation, which must be locked."""
    if pieces:
        there = {row[0] for row in tx.all("SELECT hash FROM pieces WHERE hash IN :hashes", hashes=pieces)}
        new = [
            {"hash": hashed, "pk": pk, "data": zlib.compress(data)}
            for hashed, (pk, data) in pieces.items()
            if hashed not in there
        ]
        tx.many("INSERT INTO pieces (hash, conversation, data) VALUES (:hash, :pk, :data)", new)


def load(tx: Tx, hashes: Collection[str]) -> dict[str, bytes]:
    rows = tx.all("SELECT hash, data FROM pieces WHERE hash IN :hashes", hashes=hashes) if hashes else ()
    return {hashed: zlib.decompress(data) for hashed, data in rows}


def sweep(tx: Tx, conversations: Collection[int]) -> None:
    """Delete those that no request lists. The conversations must be locked."""
    for pk in conversations:
        if unused := {row[0] for row in tx.all("SELECT hash FROM pieces WHERE conversation = :pk", pk=pk)}:
            sql = """SELECT x.pieces FROM turns t CROSS JOIN contexts x
                WHERE t.conversation = :pk AND x.turn = t.pk AND x.request IS NOT NULL AND x.pieces IS NOT NULL"""
            for (listed,) in tx.all(sql, pk=pk):
                unused.difference_update(listed.split())
            tx.run("DELETE FROM pieces WHERE conversation = :pk AND hash IN :hashes", pk=pk, hashes=unused)
