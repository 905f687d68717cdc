"""API keys. Revoked ones keep their rows, so that revoking the last does not open the server."""

from collections.abc import Sequence

from prebrief.pipeline.store.database import Tx
from prebrief.schemas.api_key import ApiKey

_COLUMNS = ", ".join(ApiKey.model_fields)


def _keys(tx: Tx, sql: str, /, **parameters: object) -> list[ApiKey]:
    rows = [dict(zip(ApiKey.model_fields, row, strict=True)) for row in tx.all(sql, **parameters)]
    return [ApiKey.model_validate(row | {"scopes": row["scopes"].split(",")}) for row in rows]


def add(tx: Tx, key_id: str, hashed: str, tenant: str | None, scopes: Sequence[str], name: str | None) -> ApiKey:
    sql = f"""INSERT INTO api_keys (id, hash, tenant, scopes, name, created_at)
        VALUES (:id, :hash, :tenant, :scopes, :name, {{now}}) RETURNING {_COLUMNS}"""
    return _keys(tx, sql, id=key_id, hash=hashed, tenant=tenant, scopes=",".join(scopes), name=name)[0]


def any_exist(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM api_keys LIMIT 1"))


def valid(tx: Tx, hashed: str) -> ApiKey | None:
    sql = f"SELECT {_COLUMNS} FROM api_keys WHERE hash = :hash AND revoked_at IS NULL"
    return next(iter(_keys(tx, sql, hash=hashed)), None)


def listed(tx: Tx, tenant: str | None) -> list[ApiKey]:
    """Of one tenant, or of all."""
    where = "" if tenant is None else "WHERE tenant = :tenant"
    return _keys(tx, f"SELECT {_COLUMNS} FROM api_keys {where} ORDER BY created_at", tenant=tenant)


def revoke(tx: Tx, key_id: str, hashed: str) -> ApiKey | None:
    sql = f"""UPDATE api_keys SET revoked_at = coalesce(revoked_at, {{now}}) WHERE id = :id OR hash = :hash
        RETURNING {_COLUMNS}"""
    return next(iter(_keys(tx, sql, id=key_id, hash=hashed)), None)


def revoke_all(tx: Tx, tenant: str) -> None:
    sql = "UPDATE api_keys SET revoked_at = coalesce(revoked_at, {now}), name = NULL WHERE tenant = :tenant"
    tx.run(sql, tenant=tenant)
