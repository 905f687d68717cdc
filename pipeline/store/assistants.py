"""The versions of the assistants that tenants store. None is ever changed or removed."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from prebrief.pipeline.store.database import Database, Tx, to_json
from prebrief.schemas.assistants import AssistantVersion
from prebrief.schemas.base import Json, digest, moment
from prebrief.schemas.fact import Edit


class Rollout(NamedTuple):
    version: int
    share: float | None
    last_conversation: int
    """The newest when it was stored. A share is of those that came after."""


def add(tx: Tx, tenant: str, name: str, layer: Json, share: float | None, at: float) -> int:
    """Returns its version. Of two that are stored at once, each gets its own."""
    while True:
        version = tx.value(
            """INSERT INTO assistants (tenant, name, version, body, share, last_conversation, at)
            VALUES (:tenant, :name,
                (SELECT coalesce(max(version), 0) + 1 FROM assistants WHERE tenant = :tenant AND name = :name),
                :body, :share, (SELECT coalesce(max(pk), 0) FROM conversations), :at)
            ON CONFLICT DO NOTHING RETURNING version""",
            tenant=tenant,
            name=name,
            body=to_json(layer),
            share=share,
            at=at,
        )
        if version:
            return int(version)


def rollouts(tx: Tx, tenant: str, name: str) -> list[Rollout]:
    """Newest first, back to the last that was for every conversation."""
    own = "FROM assistants WHERE tenant = :tenant AND name = :name"
    sql = f"""SELECT version, share, last_conversation {own}
        AND version >= (SELECT coalesce(max(version), 0) {own} AND share IS NULL) ORDER BY version DESC"""
    return tx.rows(Rollout, sql, tenant=tenant, name=name)


def versions(tx: Tx, tenant: str, name: str | None = None, version: int | None = None) -> list[AssistantVersion]:
    """By name, and oldest first."""
    chosen = ("" if name is None else "AND name = :name") + ("" if version is None else " AND version = :version")
    sql = (
        f"SELECT name, version, body, share, at FROM assistants WHERE tenant = :tenant {chosen} ORDER BY name, version"
    )
    return [
        AssistantVersion(name=own, version=number, settings=orjson.loads(body), share=share, at=moment(at))
        for own, number, body, share, at in tx.all(sql, tenant=tenant, name=name, version=version)
    ]


def export(database: Database, tenant: str, conversation: int | None) -> Iterator[Json]:
    with database.read() as tx:
        found = versions(tx, tenant) if conversation is None else []
    for each in found:
        body = each.model_dump(mode="json", exclude={"at"}, exclude_none=True)
        edit = Edit(kind="assistant", id=digest(each.name, each.version), at=each.at or moment(0), body=body)
        yield edit.model_dump(mode="json", exclude_none=True)
