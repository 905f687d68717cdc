"""The recall index: runs of indexed messages, end to end."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from prebrief.pipeline.store.database import Tx

LONGEST_MERGE = 8192
"""Messages. It bounds what one turn can have to write."""

_TABLES = {"conversations": ("segments", "conversation"), "users": ("user_segments", "owner")}


class Owner(NamedTuple):
    """Whose log is indexed."""

    table: Literal["conversations", "users"]
    pk: int
    generation: int


def after(tx: Tx, owner: Owner, indexer: str, place: int) -> list[tuple[int, bytes]]:
    """The first place and the data of each segment that reaches past `place`, in order."""
    sql = f"SELECT first_seq, data FROM {_owned(owner)} AND last_seq > :place"
    rows = tx.all(sql, pk=owner.pk, generation=owner.generation, indexer=indexer, place=place)
    return sorted((row[0], bytes(row[1])) for row in rows)


def last_place(tx: Tx, owner: Owner, indexer: str) -> int:
    sql = f"SELECT coalesce(max(last_seq), 0) FROM {_owned(owner)}"
    return int(tx.value(sql, pk=owner.pk, generation=owner.generation, indexer=indexer))


def extend(tx: Tx, owner: Owner, indexer: str, last: int, data_since: Callable[[int], bytes]) -> None:
    """Store up to place `last`, unless an erasure came first. Small segments merge as they come, so a log has few."""
    if tx.value(f"SELECT generation FROM {owner.table} WHERE pk = :pk {{lock}}", pk=owner.pk) != owner.generation:
        return
    own = {"pk": owner.pk, "generation": owner.generation, "indexer": indexer}
    stored = tx.all(f"SELECT first_seq, last_seq FROM {_owned(owner)} ORDER BY first_seq DESC", **own)
    first = end = stored[0][1] + 1 if stored else 1
    if first > last:
        return
    for start, _ in stored:
        if first - start > 2 * (last + 1 - first) or last - start >= LONGEST_MERGE:
            break
        first = start
    if first < end:
        tx.run(f"DELETE FROM {_owned(owner)} AND first_seq >= :first", **own, first=first)
    table, column = _TABLES[owner.table]
    tx.run(
        f"""INSERT INTO {table} ({column}, generation, indexer, first_seq, last_seq, data)
        VALUES (:pk, :generation, :indexer, :first, :last, :data)""",
        **own,
        first=first,
        last=last,
        data=data_since(first),
    )


def take_all(tx: Tx, user: int) -> tuple[Owner, dict[str, list[bytes]]]:
    """Remove a user's segments and begin a new generation. Returns them in order, by indexer."""
    generation = tx.value("UPDATE users SET generation = generation + 1 WHERE pk = :pk RETURNING generation", pk=user)
    taken: dict[str, list[bytes]] = {}
    rows = tx.all("DELETE FROM user_segments WHERE owner = :pk RETURNING first_seq, indexer, data", pk=user)
    for _, indexer, data in sorted(rows, key=lambda row: row[0]):
        taken.setdefault(indexer, []).append(bytes(data))
    return Owner("users", user, generation), taken


def _owned(owner: Owner) -> str:
    return "{} WHERE {} = :pk AND generation = :generation AND indexer = :indexer".format(*_TABLES[owner.table])
