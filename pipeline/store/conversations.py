"""Conversations, and the members of each."""

from collections.abc import Collection, Sequence

from prebrief.pipeline.store.database import Row, Tx, to_json
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.plan import Conversation

SILENT = 2**62
"""The `first_seq` of a member who has been written to, and has not spoken."""

COLUMNS = "pk, tenant, name, generation, head, tail, state_version, route, open_turn, held_until, ready_at, updated_at"


def reference(row: Row) -> Conversation:
    return Conversation(row.pk, row.tenant, row.name, row.generation)


def find_row(tx: Tx, tenant: str, name: str) -> Row | None:
    return tx.first(
        f"SELECT {COLUMNS} FROM conversations WHERE tenant = :tenant AND name = :name", tenant=tenant, name=name
    )


def with_speaker(tx: Tx, tenant: str, name: str, user: str) -> Row:
    """All that a preview starts from, in one round trip. The columns of what is not stored are null."""
    return tx.first(
        f"""SELECT c.*, u.pk AS user_pk, u.version AS user_version, e.value AS erasures, {{now}} AS now FROM counters e
        LEFT JOIN (SELECT {COLUMNS} FROM conversations WHERE tenant = :tenant AND name = :name) c ON 1 = 1
        LEFT JOIN users u ON u.tenant = :tenant AND u.name = :user WHERE e.name = 'erasures'""",
        tenant=tenant,
        name=name,
        user=user,
    )


def get_row(tx: Tx, tenant: str, name: str) -> Row:
    row = find_row(tx, tenant, name)
    if row is None:
        raise NotFoundError(f'There is no conversation "{name}".')
    return row


def get(tx: Tx, tenant: str, name: str) -> Conversation:
    return reference(get_row(tx, tenant, name))


def by_pk(tx: Tx, pk: int) -> Row | None:
    return tx.first(f"SELECT {COLUMNS} FROM conversations WHERE pk = :pk", pk=pk)


def pks_by_name(tx: Tx, tenant: str, names: Collection[str]) -> dict[str, int]:
    sql = "SELECT name, pk FROM conversations WHERE tenant = :tenant AND name IN :names"
    return {row.name: row.pk for row in tx.all(sql, tenant=tenant, names=names)}


def declared_groups(tx: Tx, tenant: str, pk: int | None) -> Sequence[Row]:
    one = "" if pk is None else "AND pk = :pk"
    sql = f"SELECT name, tail FROM conversations WHERE tenant = :tenant AND tail LIKE :mark {one}"
    return tx.all(sql, tenant=tenant, pk=pk, mark='%"is_declared_group":true%')


def end_hold(tx: Tx, pk: int) -> None:
    tx.run("UPDATE conversations SET held_until = NULL WHERE pk = :pk", pk=pk)


def head(tx: Tx, pk: int) -> int:
    return int(tx.value("SELECT head FROM conversations WHERE pk = :pk", pk=pk) or 0)


def lock(tx: Tx, pks: Collection[int]) -> dict[int, Row]:
    rows = tx.all(f"SELECT {COLUMNS} FROM conversations WHERE pk IN :pks ORDER BY pk {{lock}}", pks=pks)
    return {row.pk: row for row in rows}


def hold(tx: Tx, conversation: Conversation) -> bool:
    """Lock it before writing derived data. False if it was erased meanwhile, and the data must not be written."""
    row = lock(tx, [conversation.pk]).get(conversation.pk)
    return row is not None and row.generation == conversation.generation


def lock_named(tx: Tx, tenant: str, names: Collection[str], *, create: bool = True) -> dict[str, Row]:
    select = f"SELECT {COLUMNS} FROM conversations WHERE tenant = :tenant AND name IN :names ORDER BY pk {{lock}}"
    found = {row.name: row for row in tx.all(select, tenant=tenant, names=names)}
    while create and (missing := sorted(set(names) - found.keys())):
        tx.insert("conversations", [{"tenant": tenant, "name": name} for name in missing], "ON CONFLICT DO NOTHING")
        found |= {row.name: row for row in tx.all(select, tenant=tenant, names=missing)}
    return found


def advance(tx: Tx, rows: Sequence[dict[str, object]]) -> None:
    changed = ("head", "tail", "held_until", "route", "ready_at")
    if not tx.is_postgres or len(rows) < 2:
        settings = ", ".join(f"{name} = :{name}" for name in changed)
        tx.many(f"UPDATE conversations SET {settings}, updated_at = {{now}} WHERE pk = :pk", rows)
        return
    tx.run(
        f"""UPDATE conversations c SET {", ".join(f"{name} = r.{name}" for name in changed)}, updated_at = {{now}}
        FROM json_populate_recordset(CAST(NULL AS conversations), CAST(:rows AS json)) r
        WHERE c.pk = r.pk AND c.pk IN :pks""",
        rows=to_json(rows),
        pks=[row["pk"] for row in rows],
    )


def add_members(tx: Tx, rows: Sequence[dict[str, int]]) -> None:
    earlier = "SET first_seq = excluded.first_seq WHERE members.first_seq > excluded.first_seq"
    tx.insert("members", rows, f"ON CONFLICT (conversation, member) DO UPDATE {earlier}")


def page(tx: Tx, tenant: str, after: int, limit: int) -> Sequence[Row]:
    return tx.all(
        f"SELECT {COLUMNS} FROM conversations WHERE tenant = :tenant AND pk > :after ORDER BY pk LIMIT :limit",
        tenant=tenant,
        after=after,
        limit=limit,
    )


def member_names(tx: Tx, pks: Collection[int]) -> dict[int, list[str]]:
    names: dict[int, list[str]] = {pk: [] for pk in pks}
    for row in tx.all(
        """SELECT m.conversation, u.name FROM members m JOIN users u ON u.pk = m.member
        WHERE m.conversation IN :pks AND m.first_seq < :silent ORDER BY m.first_seq""",
        pks=pks,
        silent=SILENT,
    ):
        names[row.conversation].append(row.name)
    return names


def page_by_name(tx: Tx, tenant: str, after: str, limit: int) -> Sequence[Row]:
    return tx.all(
        f"SELECT {COLUMNS} FROM conversations WHERE tenant = :tenant AND name > :after ORDER BY name LIMIT :limit",
        tenant=tenant,
        after=after,
        limit=limit,
    )
