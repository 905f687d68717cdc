"""Make, find and revoke API keys."""

import hashlib
import secrets
import time
from collections.abc import Collection
from typing import NamedTuple

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import keys
from prebrief.schemas.api_key import SCOPES, ApiKey
from prebrief.schemas.base import MAX_NAME_LENGTH, storable
from prebrief.schemas.errors import InputError, NotFoundError

_LEAST_CHARACTERS = 32
TRUSTED_SECONDS = 0.25
"""How long a server trusts what it read. A change that takes access away waits this out before it returns."""


class NewKey(NamedTuple):
    key: ApiKey
    secret: str


def hashed(secret: str) -> str:
    """A secret has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()


def create(
    services: Services, tenant: str | None, scopes: Collection[str] = ("ingest", "read"), name: str | None = None
) -> NewKey:
    """With no tenant, it is an operator's."""
    if not scopes or not set(scopes) <= set(SCOPES):
        raise InputError("A key needs one or more of the scopes ingest, read and admin, and there are no others.")
    if name is not None and not (name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"A key's name has at most {MAX_NAME_LENGTH} printable characters.")
    key_id = secrets.token_hex(6)
    secret = f"pb_{key_id}_{secrets.token_hex(24)}"
    with services.database.write() as tx:
        is_first = not keys.any_exist(tx)
        key = keys.add(tx, key_id, hashed(secret), tenant, [scope for scope in SCOPES if scope in scopes], name)
    if is_first:
        time.sleep(TRUSTED_SECONDS)
    return NewKey(key, secret)


def adopt(services: Services, secret: str, variable: str) -> None:
    """An operator's key that a deployment made itself. One that was revoked stays so."""
    if len(secret) < _LEAST_CHARACTERS or not (secret.isascii() and secret.isprintable()) or " " in secret:
        raise InputError(
            f"{variable} must hold {_LEAST_CHARACTERS} or more random characters. Try: openssl rand -hex 24"
        )
    with services.database.write() as tx:
        if (key_id := hashed(hashed(secret))[:12]) not in {key.id for key in keys.listed(tx, None)}:
            keys.add(tx, key_id, hashed(secret), None, SCOPES, variable)


def revoke(services: Services, id_or_secret: str) -> ApiKey:
    with services.database.write() as tx:
        key = keys.revoke(tx, storable(id_or_secret), hashed(id_or_secret))
    if key is None:
        raise NotFoundError("There is no such key. `prebrief keys list` shows their ids.")
    time.sleep(TRUSTED_SECONDS)
    return key
