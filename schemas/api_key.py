"""An API key, as it is listed. Its secret is shown once and never stored."""

from typing import Literal, get_args

from pydantic import Field

from prebrief.schemas.base import Model, Moment

KeyScope = Literal["ingest", "read", "admin"]

SCOPES: tuple[KeyScope, ...] = get_args(KeyScope)


class ApiKey(Model):
    id: str
    tenant: str | None = Field(description="None for an operator's key, which can act for any tenant.")
    scopes: tuple[KeyScope, ...]
    name: str | None = None
    created_at: Moment
    revoked_at: Moment | None = None
