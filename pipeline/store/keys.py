"""API keys. Revoked ones keep their rows, so that revoking the last does not open the server."""

from collections.abc import Sequence

from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.api_key import ApiKey
from prebrief.schemas.base import moment

_COLUMNS = "id, tenant, scopes, name, created_at, revoked_at"


def _key(row: Row) -> ApiKey:
    return ApiKey(
        id=row.id,
        tenant=row.tenant,
        scopes=row.scopes.split(","),
        name=row.name,
        created_at=moment(row.created_at),
        revoked_at=row.revoked_at and moment(row.revoked_at),
    )


def add(tx: Tx, key_id: str, hashed: str, tenant: str | None, scopes: Sequence[str], name: str | None) -> ApiKey:
    row = tx.first(
        f"""INSERT INTO api_keys (id, hash, tenant, scopes, name, created_at)
        VALUES (:id, :hash, :tenant, :scopes, :name, {{now}}) RETURNING {_COLUMNS}""",
        id=key_id,
        hash=hashed,
        tenant=tenant,
        scopes=",".join(scopes),
        name=name,
    )
    return _key(row)


def any_exist(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM api_keys LIMIT 1"))


def valid(tx: Tx, hashed: str) -> ApiKey | None:
    row = tx.first(f"SELECT {_COLUMNS} FROM api_keys WHERE hash = :hash AND revoked_at IS NULL", hash=hashed)
    return row and _key(row)


def listed(tx: Tx, tenant: str | None) -> list[ApiKey]:
    """Of one tenant, or of all."""
    where = "" if tenant is None else "WHERE tenant = :tenant"
    return [_key(row) for row in tx.all(f"SELECT {_COLUMNS} FROM api_keys {where} ORDER BY created_at", tenant=tenant)]


def revoke(tx: Tx, key_id: str, hashed: str) -> ApiKey | None:
    row = tx.first(
        f"""UPDATE api_keys SET revoked_at = coalesce(revoked_at, {{now}}) WHERE id = :id OR hash = :hash
        RETURNING {_COLUMNS}""",
        id=key_id,
        hash=hashed,
    )
    return row and _key(row)
