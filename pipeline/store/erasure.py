"""The deletions behind an erasure. `tables` says which rows go with what."""

from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

import orjson

from prebrief.pipeline.rules.text.labels import EXPIRED
from prebrief.pipeline.store import blobs, turns
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.events import MESSAGE_OF_E, message_of
from prebrief.pipeline.store.tables import TABLES
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import digest
from prebrief.schemas.event import Message

_PAGE = 2000
_HAS_FILES = """AND details LIKE '%"attachments"%'"""


class EventKey(NamedTuple):
    seq: int
    id: str


def tombstone(tenant: str, owner: str, item_id: str, kind: str = "event") -> str:
    return digest(kind, tenant, owner, item_id, length=32)


def add_tombstones(tx: Tx, hashes: Collection[str]) -> None:
    tx.insert("tombstones", [{"hash": one} for one in hashes], unless_there=True)


def remove_tombstone(tx: Tx, hashed: str) -> None:
    tx.run("DELETE FROM tombstones WHERE hash = :hash", hash=hashed)


def conversations_of(tx: Tx, users: Collection[int]) -> set[int]:
    """Where they are members, or have facts from."""
    sql = """SELECT conversation FROM members WHERE member IN :users
        UNION SELECT conversation FROM edits WHERE owner IN :users AND conversation IS NOT NULL"""
    return {row[0] for row in tx.all(sql, users=users)}


def first_versions(tx: Tx, conversation: int) -> dict[int, int]:
    """The users who have facts from a conversation, each with the version that the first of them made."""
    sql = "SELECT owner, min(version) FROM edits WHERE conversation = :pk AND owner IS NOT NULL GROUP BY owner"
    return {row[0]: row[1] for row in tx.all(sql, pk=conversation)}


def event_ids(tx: Tx, conversation: int, author: str | None) -> Iterator[list[EventKey]]:
    theirs = "" if author is None else "AND author = :author"
    sql = f"SELECT seq, id FROM events WHERE conversation = :pk AND seq > :after {theirs} ORDER BY seq LIMIT {_PAGE}"
    after = 0
    while rows := tx.rows(EventKey, sql, pk=conversation, author=author, after=after):
        yield rows
        after = rows[-1].seq


def answers_to(tx: Tx, conversation: int, anchors: Collection[int]) -> list[EventKey]:
    """The replies, tool calls and results that follow from these user messages."""
    sql = "SELECT seq, id FROM events WHERE conversation = :pk AND anchor IN :anchors AND role != 'user'"
    return tx.rows(EventKey, sql, pk=conversation, anchors=anchors)


def edit_tombstones(tx: Tx, tenant: str, column: Literal["owner", "conversation"], pk: int) -> list[str]:
    sql = f"""SELECT coalesce(u.name, c.name), e.id FROM edits e LEFT JOIN users u ON u.pk = e.owner
        LEFT JOIN conversations c ON c.pk = e.conversation WHERE e.{column} = :pk"""
    return [tombstone(tenant, owner, edit, "edit") for owner, edit in tx.all(sql, pk=pk)]


def delete_edits(tx: Tx, conversation: int, ids: Collection[str]) -> None:
    tx.run("DELETE FROM edits WHERE conversation = :pk AND owner IS NOT NULL AND id IN :ids", pk=conversation, ids=ids)


def _delete(tx: Tx, by: Literal["by_conversation", "by_messages", "by_user"], **parameters: Any) -> None:
    used = [] if by == "by_user" else blobs.lock_used(tx, parameters["conversation"])
    for name, table in TABLES.items():
        if condition := getattr(table, by):
            tx.run(f"DELETE FROM {name} WHERE {condition}", **parameters)
    blobs.delete_unused(tx, used)


def delete_conversation(tx: Tx, pk: int) -> None:
    members = [row[0] for row in tx.all("SELECT member FROM members WHERE conversation = :pk", pk=pk)]
    _delete(tx, "by_conversation", conversation=pk)
    # A user's name is often a phone number, so one of whom nothing else is known goes too.
    sql = """SELECT pk FROM users WHERE pk IN :members AND NOT EXISTS (SELECT 1 FROM members WHERE member = users.pk)
        AND NOT EXISTS (SELECT 1 FROM edits WHERE owner = users.pk) ORDER BY pk {lock}"""
    for (user,) in tx.all(sql, members=members):
        delete_user(tx, user)


def delete_user(tx: Tx, pk: int) -> None:
    _delete(tx, "by_user", user=pk)


def delete_events(tx: Tx, conversation: int, seqs: Collection[int], tail: str) -> None:
    _delete(tx, "by_messages", conversation=conversation, seqs=seqs)
    sql = "UPDATE conversations SET tail = :tail, generation = generation + 1 WHERE pk = :pk"
    tx.run(sql, pk=conversation, tail=tail)
    jobs = tx.all("SELECT pk, kind, payload FROM jobs WHERE conversation = :pk", pk=conversation)
    # A provider's error may quote any message.
    gone = [pk for pk, kind, payload in jobs if kind == "provider" or orjson.loads(payload).get("seq") in seqs]
    tx.run("DELETE FROM jobs WHERE pk IN :pks", pks=gone)


def users_of(tx: Tx, tenant: str) -> list[int]:
    return [row[0] for row in tx.all("SELECT pk FROM users WHERE tenant = :tenant ORDER BY pk {lock}", tenant=tenant)]


def delete_tenants_own(tx: Tx, tenant: str) -> None:
    for table in ("assistants", "jobs"):
        tx.run(f"DELETE FROM {table} WHERE tenant = :tenant", tenant=tenant)


def tenants(tx: Tx) -> list[str]:
    return [row[0] for row in tx.all("SELECT DISTINCT tenant FROM conversations")]


def conversations_with(tx: Tx, tenant: str, moment: float, *, with_attachments: bool) -> list[str]:
    """Those that have a message from before the moment."""
    own = f"SELECT 1 FROM events WHERE conversation = c.pk AND at < :moment {_HAS_FILES * with_attachments}"
    sql = f"SELECT name FROM conversations c WHERE tenant = :tenant AND EXISTS ({own})"
    return [row[0] for row in tx.all(sql, tenant=tenant, moment=moment)]


def messages_before(
    tx: Tx, conversation: int, moment: float, *, with_attachments: bool = False
) -> tuple[list[Message], bool]:
    """Also whether the conversation has any later one."""
    own = "FROM events e WHERE conversation = :pk"
    sql = f"SELECT {MESSAGE_OF_E} {own} AND at < :moment {_HAS_FILES * with_attachments} ORDER BY seq"
    found = list(map(message_of, tx.all(sql, pk=conversation, moment=moment)))
    has_later = tx.value(f"SELECT 1 {own} AND at >= :moment LIMIT 1", pk=conversation, moment=moment)
    return [each for each in found if each.attachments or not with_attachments], bool(has_later)


def delete_attachments(tx: Tx, conversation: int, texts: Collection[tuple[Message, str]]) -> None:
    """Each message gets its new text, and a count that cannot be too low."""
    used, own = blobs.lock_used(tx, conversation), "conversation = :pk AND seq = :seq"
    for message, text in texts:
        place = {"pk": conversation, "seq": message.seq}
        details = orjson.loads(tx.value(f"SELECT details FROM events WHERE {own}", **place))
        hashes = [each.get("hash", "") for each in details.pop("attachments")]
        sql = f"UPDATE events SET text = :text, details = :details, tokens = tokens + :more WHERE {own}"
        tx.run(sql, text=text, details=to_json(details) if details else None, more=len(EXPIRED) * len(hashes), **place)
        tx.run(f"DELETE FROM blob_uses WHERE {own} AND hash IN :hashes", hashes=hashes, **place)
    blobs.delete_unused(tx, used)


def delete_derived(tx: Tx, conversation: int, keep_recipes: str) -> None:
    """`keep_recipes` is a LIKE pattern for summaries that the log cannot give back."""
    tx.run("DELETE FROM segments WHERE conversation = :pk", pk=conversation)
    tx.run(
        "DELETE FROM summaries WHERE conversation = :pk AND recipe NOT LIKE :keep", pk=conversation, keep=keep_recipes
    )


def delete_user_indexes(tx: Tx, tenant: str, conversation: str | None) -> None:
    """Of all of a tenant's users, or of one conversation's."""
    owners = "SELECT pk FROM users WHERE tenant = :tenant"
    if conversation is not None:
        owners = """SELECT member FROM members
            WHERE conversation = (SELECT pk FROM conversations WHERE tenant = :tenant AND name = :name)"""
    tx.run(f"DELETE FROM user_segments WHERE owner IN ({owners})", tenant=tenant, name=conversation)


def turns_of(tx: Tx, conversation: int) -> Iterator[TurnRow]:
    sql = f"SELECT {turns.COLUMNS} FROM turns WHERE conversation = :pk AND pk > :after ORDER BY pk LIMIT {_PAGE}"
    after = 0
    while rows := tx.rows(TurnRow, sql, pk=conversation, after=after):
        yield from rows
        after = rows[-1].pk


def delete_turn(tx: Tx, pk: int) -> None:
    tx.run("DELETE FROM turns WHERE pk = :pk", pk=pk)


def rewrite_plan(tx: Tx, pk: int, plan: str) -> None:
    """An error can hold a model server's own words, which may quote the request."""
    error = "CASE WHEN state = 'dead' THEN 'an erasure removed its cause' END"
    tx.run(f"UPDATE turns SET plan = :plan, error = {error} WHERE pk = :pk", pk=pk, plan=plan)


def count(tx: Tx) -> tuple[int, str]:
    ((erasures, incarnation),) = tx.all(f"SELECT {count_and_incarnation(tx)}")
    return erasures, incarnation


def count_and_incarnation(tx: Tx) -> str:
    """Two columns by which a process knows to empty its caches.

    The first rises with every erasure. The second changes with a restart, a failover or a restore, all of which a
    pooler can hide.
    """
    since = "CAST(date_part('epoch', pg_postmaster_start_time()) AS text)"
    incarnation = f"{since} || ' ' || pg_relation_filepath('counters')" if tx.is_postgres else "'file'"
    return f"(SELECT value FROM counters WHERE name = 'erasures'), (SELECT {incarnation})"


def count_one(tx: Tx) -> int:
    return int(tx.value("UPDATE counters SET value = value + 1 WHERE name = 'erasures' RETURNING value"))
