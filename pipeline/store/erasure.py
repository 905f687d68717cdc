"""The deletions behind an erasure. Rows that refer to a conversation or a turn go with it."""

from collections.abc import Collection, Iterator, Sequence

from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.base import digest

_PAGE = 2000


def tombstone(tenant: str, owner: str, item_id: str, kind: str = "event") -> str:
    return digest(kind, tenant, owner, item_id, length=32)


def add_tombstones(tx: Tx, hashes: Collection[str]) -> None:
    tx.insert("tombstones", [{"hash": one} for one in hashes], "ON CONFLICT DO NOTHING")


def conversations_of(tx: Tx, users: Collection[int]) -> set[int]:
    """Where they are members, or have facts from."""
    sql = """SELECT conversation FROM members WHERE member IN :users
        UNION SELECT conversation FROM edits WHERE owner IN :users AND conversation IS NOT NULL"""
    return {row[0] for row in tx.all(sql, users=users)}


def first_versions(tx: Tx, conversation: int) -> dict[int, int]:
    """The users who have facts from a conversation, each with the version that the first of them made."""
    sql = "SELECT owner, min(version) FROM edits WHERE conversation = :pk AND owner IS NOT NULL GROUP BY owner"
    return {row[0]: row[1] for row in tx.all(sql, pk=conversation)}


def event_ids(tx: Tx, conversation: int, author: str | None) -> Iterator[Sequence[Row]]:
    after = 0
    while rows := tx.all(
        f"""SELECT seq, id FROM events WHERE conversation = :conversation AND seq > :after
        {"" if author is None else "AND author = :author"} ORDER BY seq LIMIT :page""",
        conversation=conversation,
        author=author,
        after=after,
        page=_PAGE,
    ):
        yield rows
        after = rows[-1].seq


def answers_to(tx: Tx, conversation: int, anchors: Collection[int]) -> Sequence[Row]:
    """The replies, tool calls and results that follow from these user messages."""
    sql = "SELECT seq, id FROM events WHERE conversation = :pk AND anchor IN :anchors AND role != 'user'"
    return tx.all(sql, pk=conversation, anchors=anchors)


def delete_edits(tx: Tx, column: str, pk: int) -> Sequence[Row]:
    """By `owner` or by `conversation`. Returns each one's id, and the name of the user or conversation it is of."""
    rows = tx.all(
        f"""SELECT e.id, coalesce(u.name, c.name) AS name FROM edits e LEFT JOIN users u ON u.pk = e.owner
        LEFT JOIN conversations c ON c.pk = e.conversation WHERE e.{column} = :pk""",
        pk=pk,
    )
    tx.run(f"DELETE FROM edits WHERE {column} = :pk", pk=pk)
    return rows


def delete_conversation(tx: Tx, pk: int) -> None:
    members = [row[0] for row in tx.all("SELECT member FROM members WHERE conversation = :pk", pk=pk)]
    tx.run("DELETE FROM conversations WHERE pk = :pk", pk=pk)
    # A user's name is often a phone number, so one of whom nothing else is known goes too.
    tx.run(
        """DELETE FROM users WHERE pk IN :members AND NOT EXISTS (SELECT 1 FROM members WHERE member = users.pk)
        AND NOT EXISTS (SELECT 1 FROM edits WHERE owner = users.pk)""",
        members=members,
    )


def delete_user(tx: Tx, pk: int) -> None:
    tx.run("DELETE FROM members WHERE member = :pk", pk=pk)
    tx.run("DELETE FROM users WHERE pk = :pk", pk=pk)


def delete_events(tx: Tx, conversation: int, seqs: Collection[int], tail: str) -> None:
    for table in ("events", "inbox"):
        tx.run(f"DELETE FROM {table} WHERE conversation = :pk AND seq IN :seqs", pk=conversation, seqs=seqs)
    tx.run("UPDATE conversations SET tail = :tail WHERE pk = :pk", pk=conversation, tail=tail)
    tx.run("UPDATE conversations SET generation = generation + 1 WHERE pk = :pk", pk=conversation)
    delete_derived(tx, conversation)


def delete_derived(tx: Tx, conversation: int, *, keep_recipes: str = "") -> None:
    """`keep_recipes` is a LIKE pattern for summaries that the log cannot give back."""
    tx.run("DELETE FROM segments WHERE conversation = :pk", pk=conversation)
    tx.run(
        "DELETE FROM summaries WHERE conversation = :pk AND recipe NOT LIKE :keep", pk=conversation, keep=keep_recipes
    )


def turns_of(tx: Tx, conversation: int) -> Iterator[Row]:
    after = 0
    while rows := tx.all(
        """SELECT t.pk, t.id, t.conversation, t.mode, t.state, t.plan, t.due_at, t.received_at, x.receipt
        FROM turns t LEFT JOIN contexts x ON x.turn = t.pk
        WHERE t.conversation = :conversation AND t.pk > :after ORDER BY t.pk LIMIT 200""",
        conversation=conversation,
        after=after,
    ):
        yield from rows
        after = rows[-1].pk


def turn_keys(tx: Tx, conversation: int) -> Sequence[Row]:
    return tx.all("SELECT pk, id FROM turns WHERE conversation = :conversation", conversation=conversation)


def delete_turn(tx: Tx, pk: int) -> None:
    tx.run("DELETE FROM turns WHERE pk = :pk", pk=pk)


def rewrite_plan(tx: Tx, pk: int, plan: str) -> None:
    """An error can hold a model server's own words, which may quote the request."""
    error = "CASE WHEN state = 'dead' THEN 'an erasure removed its cause' END"
    tx.run(f"UPDATE turns SET plan = :plan, error = {error} WHERE pk = :pk", pk=pk, plan=plan)


def jobs_of(tx: Tx, conversation: int) -> Sequence[Row]:
    return tx.all("SELECT pk, kind, payload FROM jobs WHERE conversation = :conversation", conversation=conversation)


def delete_jobs(tx: Tx, pks: Collection[int]) -> None:
    tx.run("DELETE FROM jobs WHERE pk IN :pks", pks=pks)


def count_one(tx: Tx) -> int:
    return int(tx.value("UPDATE counters SET value = value + 1 WHERE name = 'erasures' RETURNING value"))
