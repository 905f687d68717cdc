"""Status, dead letters, replay, rebuilding and erasure."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import Field

from prebrief.api.routes.taking_back import OneMessage
from prebrief.api.routing import Tenant, keyed_router, needs
from prebrief.client import Client
from prebrief.client.arguments import policy_with
from prebrief.schemas.base import Model, Moment, Name, StorableJson, Text
from prebrief.schemas.errors import InputError
from prebrief.schemas.policy import Policy, Shares, Strategy
from prebrief.schemas.reports import DeadLetter, Difference, Erased, Status, Verified

router = keyed_router("operations")


class DeadLetters(Model):
    items: list[DeadLetter]


class Which(Model):
    """Which turns to replay; by default, all."""

    conversation: Name | None = None
    turn: Name | None = None
    since: Moment | None = None
    until: Moment | None = None

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(include=set(Which.model_fields))


class PolicyChanges(Model):
    """Changes to the server's policy. Settings that name code, files or URLs are not for callers to change."""

    window: int | None = None
    budget: int | None = None
    shares: Shares | None = None
    layout: Literal["cached", "classic"] | None = None
    format: Literal["openai", "anthropic"] | None = None
    strategy: Strategy | None = None
    oversize: Literal["shorten", "fail"] | None = None
    persona: Text | None = None
    rules: list[Text] | None = None
    tools: list[StorableJson] | None = None
    max_facts: int | None = Field(None, le=100_000)

    def applied(self, client: Client) -> Policy:
        return policy_with(client.settings.policy, **dict(self))


class Comparing(Which):
    policy: PolicyChanges | None = Field(PolicyChanges(), description="With null, each turn keeps its own.")
    top: int = Field(10, ge=0, le=1000, description="How many of the most changed turns to list.")


class Publishing(Which):
    policy: PolicyChanges | None = Field(None, description="By default, the contexts go out as stored.")


class Published(Model):
    published: int


class Rebuilding(Model):
    conversation: Name | None = None


class Rebuilt(Model):
    conversations: int


class Erasing(Model):
    """One of the two."""

    user: Name | None = None
    conversation: Name | None = None


class WholeTenant(Model):
    tenant: Name = Field(description="The name of the key's tenant, to show that it is meant.")


@router.get("/status", openapi_extra=needs("read"))
def get_status(client: Tenant) -> Status:
    """The tenant's backlog and dead letters, and the workers that are alive."""
    return client.status()


@router.get("/dead-letters", openapi_extra=needs("read"))
def list_dead_letters(client: Tenant, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000) -> DeadLetters:
    """Oldest first."""
    return DeadLetters(items=client.dead_letters.list(limit=limit))


@router.post("/dead-letters/{letter}/retry", status_code=204, openapi_extra=needs("admin"))
def retry_dead_letter(client: Tenant, letter: Name) -> None:
    """A turn whose conversation has moved on becomes a new turn."""
    client.dead_letters.retry(letter)


@router.delete("/dead-letters/{letter}", status_code=204, openapi_extra=needs("admin"))
def drop_dead_letter(client: Tenant, letter: Name) -> None:
    """A dropped turn's events stay in the log."""
    client.dead_letters.drop(letter)


@router.post("/replay/verify", openapi_extra=needs("admin"))
def verify(client: Tenant, which: Which | None = None) -> Verified:
    """Build each context again from the log and its recorded inputs, and compare the bytes."""
    return client.replay.verify(**(which or Which()).chosen())


@router.post("/replay/diff", openapi_extra=needs("admin"))
def diff(client: Tenant, asked: Comparing) -> Difference:
    """What past traffic would have been under another policy."""
    return client.replay.diff(asked.policy.applied(client) if asked.policy else None, top=asked.top, **asked.chosen())


@router.post("/replay/publish", openapi_extra=needs("admin"))
def publish(client: Tenant, asked: Publishing) -> Published:
    """Put contexts on the replay stream."""
    policy = asked.policy.applied(client) if asked.policy else None
    return Published(published=client.replay.publish(policy, **asked.chosen()))


@router.post("/rebuild", openapi_extra=needs("admin"))
def rebuild(client: Tenant, asked: Rebuilding | None = None) -> Rebuilt:
    """Make the index and summaries anew from the log, and read it for facts."""
    return Rebuilt(conversations=client.rebuild(asked.conversation if asked else None))


@router.post("/erase", openapi_extra=needs("admin"))
def erase(client: Tenant, asked: Erasing) -> Erased:
    """Remove all that is held about a user, or a conversation. It cannot be undone."""
    return client.erase(user=asked.user, conversation=asked.conversation)


# Not a field of /erase, where an id that came as null would erase the whole conversation.
@router.post("/erase-message", openapi_extra=needs("admin"))
def erase_message(client: Tenant, asked: OneMessage) -> Erased:
    """Remove one message, with its edits, its attachments and the facts that it gave. It cannot be undone."""
    return client.erase_message(asked.conversation, asked.id)


@router.post("/erase-tenant", openapi_extra=needs("admin"))
def erase_tenant(client: Tenant, asked: WholeTenant) -> Erased:
    """Remove all that is held for the tenant, and revoke its keys. It cannot be undone."""
    if asked.tenant != client.tenant:
        raise InputError('Field "tenant" must name the tenant that the request acts for. Nothing was erased.')
    return client.erase_tenant()
