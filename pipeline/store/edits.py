"""Users, and the log of edits: a user's are numbered in that user's order, and state in its conversation's."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Database, Tx, to_json
from prebrief.schemas.base import Json, moment
from prebrief.schemas.fact import Edit
from prebrief.schemas.plan import UserVersion


class NewEdit(NamedTuple):
    user: str
    kind: str
    id: str
    at: float
    body: Json
    conversation: int | None = None
    """Where it was learned, so that erasing the conversation erases it."""
    derived: bool = False
    """Read from a message, and so made again by an import; `export` leaves it out."""


class EditRow(NamedTuple):
    version: int
    id: str
    kind: str
    at: float
    body: str


def find_users(tx: Tx, tenant: str, names: Collection[str], *, lock: bool = False) -> dict[str, UserVersion]:
    rows = tx.rows(
        UserVersion,
        "SELECT name, pk, version, place FROM users WHERE tenant = :tenant AND name IN :names ORDER BY pk"
        + (" {lock}" if lock else ""),
        tenant=tenant,
        names=names,
    )
    return {row.name: row for row in rows}


def ensure_users(tx: Tx, tenant: str, names: Collection[str], *, lock: bool) -> dict[str, UserVersion]:
    found = find_users(tx, tenant, names, lock=lock) if names else {}
    while missing := sorted(set(names) - found.keys()):
        tx.insert("users", [{"tenant": tenant, "name": name} for name in missing], unless_there=True)
        found |= find_users(tx, tenant, missing, lock=lock)
    return found


def append(tx: Tx, users: dict[str, UserVersion], edits: Sequence[NewEdit]) -> list[int | None]:
    """Log edits of users that the caller has locked. Returns each one's version, or None for a repeat."""
    if not edits:
        return []
    known = tx.all(
        "SELECT owner, id FROM edits WHERE owner IN :owners AND id IN :ids",
        owners={users[edit.user].pk for edit in edits},
        ids=[edit.id for edit in edits],
    )
    seen = set(known)
    rows = []
    heads: dict[int, int] = {}
    versions: list[int | None] = []
    for edit in edits:
        user = users[edit.user]
        if (user.pk, edit.id) in seen:
            versions.append(None)
            continue
        seen.add((user.pk, edit.id))
        heads[user.pk] = version = heads.get(user.pk, user.version) + 1
        versions.append(version)
        stored = {"owner": user.pk, "version": version, "body": to_json(edit.body), "derived": int(edit.derived)}
        rows.append(stored | {"conversation": edit.conversation, "id": edit.id, "kind": edit.kind, "at": edit.at})
    tx.insert("edits", rows)
    tx.update("users", [{"pk": pk, "version": version} for pk, version in heads.items()])
    return versions


def of_user(tx: Tx, user: int, after: int, upto: int) -> list[EditRow]:
    return tx.rows(
        EditRow,
        """SELECT version, id, kind, at, body FROM edits WHERE owner = :user AND version > :after
        AND version <= :upto ORDER BY version""",
        user=user,
        after=after,
        upto=upto,
    )


def learned_in(tx: Tx, conversation: int) -> list[tuple[str, EditRow]]:
    """What a conversation gave to its users, each with the user's name."""
    sql = """SELECT u.name, e.version, e.id, e.kind, e.at, e.body FROM edits e JOIN users u ON u.pk = e.owner
        WHERE e.conversation = :conversation"""
    return [(name, EditRow._make(fields)) for name, *fields in tx.all(sql, conversation=conversation)]


def state(tx: Tx, conversation: int, version: int) -> Json:
    body = version and tx.value(
        "SELECT body FROM edits WHERE conversation = :conversation AND kind = 'state' AND version = :version",
        conversation=conversation,
        version=version,
    )
    return dict(orjson.loads(body)) if body else {}


def append_state(tx: Tx, conversation: ConversationRow, edit_id: str, at: float, body: Json) -> bool:
    """Log the whole new state of a locked conversation. False for a repeat."""
    where = "conversation = :conversation AND kind = 'state' AND id = :id"
    if tx.value(f"SELECT 1 FROM edits WHERE {where}", conversation=conversation.pk, id=edit_id):
        return False
    version = tx.value(
        "UPDATE conversations SET state_version = state_version + 1 WHERE pk = :pk RETURNING state_version",
        pk=conversation.pk,
    )
    row = {"conversation": conversation.pk, "version": version, "id": edit_id, "kind": "state", "at": at}
    tx.insert("edits", [row | {"derived": 0, "body": to_json(body)}])
    return True


def export(database: Database, tenant: str, conversation: int | None, page: int = 500) -> Iterator[Json]:
    """The edits that no message gives back, oldest first; for one conversation, its own and its members'."""
    scope = """AND (e.conversation = :conversation OR e.conversation IS NULL
        AND e.owner IN (SELECT member FROM members WHERE conversation = :conversation))"""
    after = 0
    while True:
        with database.read() as tx:
            rows = tx.all(
                f"""SELECT e.pk, e.kind, e.id, e.at, e.body, u.name AS owner, c.name AS conversation FROM edits e
                LEFT JOIN users u ON u.pk = e.owner LEFT JOIN conversations c ON c.pk = e.conversation
                WHERE e.derived = 0 AND coalesce(u.tenant, c.tenant) = :tenant AND e.pk > :after
                {"" if conversation is None else scope} ORDER BY e.pk LIMIT :page""",
                tenant=tenant,
                conversation=conversation,
                after=after,
                page=page,
            )
        for _, kind, name, at, body, user, where in rows:
            edit = Edit(kind=kind, id=name, at=moment(at), user=user, conversation=where, body=orjson.loads(body))
            yield edit.model_dump(mode="json", exclude_none=True)
        if len(rows) < page:
            return
        after = rows[-1][0]
