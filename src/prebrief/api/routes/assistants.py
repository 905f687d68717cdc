"""A tenant's assistants and their versions."""

from typing import Annotated

from fastapi import Body, Query
from pydantic import Field

from prebrief.api.routes.operations import Which
from prebrief.api.routing import Tenant, keyed_router, needs
from prebrief.schemas.assistants import AssistantVersion
from prebrief.schemas.base import Model, Name, StorableJson
from prebrief.schemas.reports import Difference

router = keyed_router("assistants")


class Versions(Model):
    items: list[AssistantVersion]


class ComparingVersions(Which):
    before: int
    after: int
    top: int = Field(10, ge=0, le=1000, description="How many of the most changed turns to list.")


class RollingBack(Model):
    version: int | None = Field(None, description="By default, the last that all conversations had before the newest.")


@router.get("/assistants", openapi_extra=needs("read"))
def list_assistants(client: Tenant) -> Versions:
    """The newest version of each."""
    return Versions(items=list(client.assistants.list()))


@router.put("/assistants/{name}", status_code=201, openapi_extra=needs("admin"))
def put_assistant(
    client: Tenant,
    name: Name,
    settings: Annotated[StorableJson, Body(description="Any of model, reply and policy.")],
    share: Annotated[float | None, Query(gt=0, le=1, description="Only this part of new conversations.")] = None,
) -> AssistantVersion:
    """Store a new version. It applies from each conversation's next turn."""
    return client.assistants.put(name, settings, share=share)


@router.get("/assistants/{name}/versions", openapi_extra=needs("read"))
def list_versions(client: Tenant, name: Name) -> Versions:
    """Oldest first."""
    return Versions(items=list(client.assistants.versions(name)))


@router.post("/assistants/{name}/compare", openapi_extra=needs("admin"))
def compare_versions(client: Tenant, name: Name, asked: ComparingVersions) -> Difference:
    """What the assistant's past turns would have been under each of two versions."""
    return client.assistants.compare(name, asked.before, asked.after, top=asked.top, **asked.chosen())


@router.post("/assistants/{name}/rollback", status_code=201, openapi_extra=needs("admin"))
def roll_back(client: Tenant, name: Name, asked: RollingBack | None = None) -> AssistantVersion:
    """Store an earlier version again, as the newest, for every conversation."""
    return client.assistants.rollback(name, asked.version if asked else None)
