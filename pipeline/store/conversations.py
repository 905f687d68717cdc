"""Conversations, and the members of each."""

import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.store.database import Tx, columns
from prebrief.schemas.base import Json
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.plan import Conversation

SILENT = 2**62
"""The `first_seq` of a member who has been written to, and has not spoken."""
_DECLARED = """(tail LIKE '%"is_declared_group"_true%' OR tail LIKE '%"is_temporary"_true%'
    OR generation > 0 AND tail NOT LIKE '%"group_from"_null%')"""


class ConversationRow(NamedTuple):
    pk: int
    tenant: str
    name: str
    generation: int
    head: int
    tail: str | None
    state_version: int
    route: str | None
    open_turn: int | None
    held_until: float | None
    ready_at: float | None
    updated_at: float
    revision: int

    @property
    def reference(self) -> Conversation:
        return Conversation(self.pk, self.tenant, self.name, self.generation, self.revision)

    def stored_route(self) -> Json | None:
        return orjson.loads(self.route) if self.route else None

    def log_state(self) -> LogState:
        return LogState.parse(self.tail)


class Member(NamedTuple):
    conversation: int
    member: int
    first_seq: int


COLUMNS = columns(ConversationRow)


def _where(tx: Tx, condition: str, /, **parameters: object) -> list[ConversationRow]:
    return tx.rows(ConversationRow, f"SELECT {COLUMNS} FROM conversations WHERE {condition}", **parameters)


def find_row(tx: Tx, tenant: str, name: str) -> ConversationRow | None:
    return next(iter(_where(tx, "tenant = :tenant AND name = :name", tenant=tenant, name=name)), None)


def get_row(tx: Tx, tenant: str, name: str) -> ConversationRow:
    row = find_row(tx, tenant, name)
    if row is None:
        raise NotFoundError(f'There is no conversation "{name}".')
    return row


def get(tx: Tx, tenant: str, name: str) -> Conversation:
    return get_row(tx, tenant, name).reference


def by_pk(tx: Tx, pk: int) -> ConversationRow | None:
    return next(iter(_where(tx, "pk = :pk", pk=pk)), None)


def pks_by_name(tx: Tx, tenant: str, names: Collection[str]) -> dict[str, int]:
    sql = "SELECT name, pk FROM conversations WHERE tenant = :tenant AND name IN :names"
    return dict(tx.all(sql, tenant=tenant, names=names))


def declared(tx: Tx, tenant: str, pk: int | None) -> Sequence[ConversationRow]:
    """Those that an event said were a group's, or temporary; and groups whose other members may have been erased."""
    return _where(tx, f"tenant = :tenant AND {_DECLARED} {'' if pk is None else 'AND pk = :pk'}", tenant=tenant, pk=pk)


def head(tx: Tx, pk: int) -> int:
    return int(tx.value("SELECT head FROM conversations WHERE pk = :pk", pk=pk) or 0)


def lock(tx: Tx, pks: Collection[int]) -> dict[int, ConversationRow]:
    return {row.pk: row for row in _where(tx, "pk IN :pks ORDER BY pk {lock}", pks=pks)}


def hold(tx: Tx, conversation: Conversation) -> bool:
    """Lock it before writing derived data. False if it was erased meanwhile, and the data must not be written."""
    row = lock(tx, [conversation.pk]).get(conversation.pk)
    return row is not None and row.generation == conversation.generation


def lock_named(tx: Tx, tenant: str, names: Collection[str], *, create: bool = True) -> dict[str, ConversationRow]:
    named = "tenant = :tenant AND name IN :names ORDER BY pk {lock}"
    found = {row.name: row for row in _where(tx, named, tenant=tenant, names=names)}
    while create and (missing := sorted(set(names) - found.keys())):
        new = [{"tenant": tenant, "name": name, "address": secrets.token_hex(8)} for name in missing]
        tx.insert("conversations", new, unless_there=True)
        found |= {row.name: row for row in _where(tx, named, tenant=tenant, names=missing)}
    return found


def save(tx: Tx, rows: Sequence[ConversationRow], *changed: str) -> None:
    """Write the named fields of locked conversations."""
    tx.update("conversations", [{name: getattr(row, name) for name in ("pk", *changed)} for row in rows])


def add_members(tx: Tx, rows: Sequence[Member]) -> None:
    tx.many(
        """INSERT INTO members (conversation, member, first_seq) VALUES (:conversation, :member, :first_seq)
        ON CONFLICT (conversation, member) DO UPDATE SET first_seq = excluded.first_seq
        WHERE members.first_seq > excluded.first_seq""",
        [row._asdict() for row in rows],
    )


def page(tx: Tx, tenant: str, after: int, limit: int) -> Sequence[ConversationRow]:
    return _where(tx, "tenant = :tenant AND pk > :after ORDER BY pk LIMIT :n", tenant=tenant, after=after, n=limit)


def member_names(tx: Tx, pks: Collection[int]) -> dict[int, list[str]]:
    names: dict[int, list[str]] = {pk: [] for pk in pks}
    for pk, name in tx.all(
        """SELECT m.conversation, u.name FROM members m JOIN users u ON u.pk = m.member
        WHERE m.conversation IN :pks AND m.first_seq < :silent ORDER BY m.first_seq""",
        pks=pks,
        silent=SILENT,
    ):
        names[pk].append(name)
    return names


def page_by_name(tx: Tx, tenant: str, after: str, limit: int) -> Sequence[ConversationRow]:
    return _where(tx, "tenant = :tenant AND name > :after ORDER BY name LIMIT :n", tenant=tenant, after=after, n=limit)
