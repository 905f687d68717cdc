"""Facts, profiles, state, recall and packages."""

from typing import Annotated, Literal, Self

from fastapi import Body
from pydantic import Field, model_validator

import prebrief
from prebrief.api.routing import Conversation, Tenant, User, keyed_router, needs
from prebrief.schemas.base import Json, Model, Moment, Name, StorableJson, Text
from prebrief.schemas.fact import Fact, Profile
from prebrief.schemas.package import Package, PackItem
from prebrief.schemas.recalled import Recalled

router = keyed_router("memory")

_MOST_ITEMS = 10_000


class Facts(Model):
    items: list[Fact]


class NewFact(Model):
    text: Text
    importance: float = Field(0.7, ge=0, le=1)
    category: Name | None = None
    key: Name | None = Field(None, description="Of a user's facts with one key, the latest is current.")
    pinned: bool = False
    shared: bool = Field(False, description="May enter the context of any group that the user is in.")
    at: Moment | None = None


class FactChanges(Model):
    text: Text | None = Field(None, description="Supersedes the fact with a new one, which has a new id.")
    pinned: bool | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.text is None and self.pinned is None:
            raise ValueError('it needs "text" or "pinned"')
        return self


class ProfileChanges(Model):
    """A field that is left out stays as it is. Null or the empty string clears it."""

    name: Text | None = None
    timezone: Text | None = None


class Search(Model):
    conversation: Name
    query: Text = Field(max_length=100_000)
    since: Moment | None = None
    until: Moment | None = None
    limit: int = 10
    scope: Literal["user", "conversation"] | None = None


class Found(Model):
    items: list[Recalled]


class Reading(Model):
    conversation: Name
    handle: Name
    search: Text | None = None
    start: int | None = None
    end: int | None = None
    budget: int | None = None


class Read(Model):
    text: str


class Packing(Model):
    items: list[PackItem] = Field(max_length=_MOST_ITEMS)
    purpose: Name
    budget: int | None = Field(None, description="Or `window`, less `system`, `reply` and `tools`.")
    window: int | None = None
    system: int = 0
    reply: int = 0
    tools: int = 0
    stage: Name | None = None
    summarise: bool = Field(True, description="Let the server's model, if it has one, summarise what does not fit.")


class Handoff(Model):
    conversation: Name
    budget: int = 4000


@router.get("/facts", openapi_extra=needs("read"))
def list_facts(client: Tenant, user: User, history: bool = False) -> Facts:
    """The current facts, oldest first; with `history`, the superseded ones too."""
    return Facts(items=client.facts.list(user, history=history))


@router.post("/facts", status_code=201, openapi_extra=needs("ingest"))
def add_fact(client: Tenant, user: User, fact: NewFact) -> Fact:
    return client.facts.add(user, **dict(fact))


@router.patch("/facts/{fact:path}", openapi_extra=needs("ingest", "read"))
def change_fact(client: Tenant, user: User, fact: Name, changes: FactChanges) -> Fact:
    """Correct a fact, pin it, or both."""
    if changes.text is not None:
        corrected = client.facts.correct(user, fact, changes.text)
        if changes.pinned in (None, corrected.pinned):
            return corrected
        fact = corrected.id
    return client.facts.pin(user, fact, pinned=bool(changes.pinned))


@router.delete("/facts/{fact:path}", status_code=204, openapi_extra=needs("ingest"))
def forget_fact(client: Tenant, user: User, fact: Name) -> None:
    """No later context has the fact. The message that it came from stays until it is erased."""
    client.facts.forget(user, fact)


@router.get("/profile", openapi_extra=needs("read"))
def get_profile(client: Tenant, user: User) -> Profile:
    return client.profile(user)


@router.patch("/profile", openapi_extra=needs("ingest", "read"))
def change_profile(client: Tenant, user: User, changes: ProfileChanges) -> Profile:
    given = changes.model_dump(exclude_unset=True)
    return client.set_profile(user, **{name: value or "" for name, value in given.items()})


@router.get("/state", openapi_extra=needs("read"))
def get_state(client: Tenant, conversation: Conversation) -> Json:
    return client.state(conversation)


@router.patch("/state", openapi_extra=needs("ingest", "read"))
def change_state(client: Tenant, conversation: Conversation, changes: Annotated[StorableJson, Body()]) -> Json:
    """Merge keys into the conversation's state. A key whose value is null is removed."""
    return client.set_state(conversation, changes)


@router.post("/recall", openapi_extra=needs("read"))
def recall(client: Tenant, search: Search) -> Found:
    """The messages that best match a query, the best first. A POST, so that the query is in no proxy's log."""
    return Found(items=client.recall(**dict(search)))


@router.post("/results", openapi_extra=needs("read"))
def read_result(client: Tenant, reading: Reading) -> Read:
    """Part of a tool result that a request shortened or folded: a range of its lines, or those that match."""
    return Read(text=client.read_result(**dict(reading)))


@router.post("/packages", openapi_extra=needs("read"))
def pack(client: Tenant, packing: Packing) -> Package:
    """A context package for an agent, within a budget."""
    return prebrief.pack(**dict(packing), settings=client.settings)


@router.post("/handoff", openapi_extra=needs("read"))
def handoff(client: Tenant, asked: Handoff) -> Package:
    """A package from which another agent can carry a conversation on."""
    return client.handoff(asked.conversation, budget=asked.budget)
