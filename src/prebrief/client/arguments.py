"""Check and convert what callers pass to the client."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from prebrief.config import load_settings
from prebrief.pipeline.steps.ingest import Record
from prebrief.schemas.base import MAX_TENANT_LENGTH, Json, explain
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import Settings


def settings_from(given: Settings | Json | str | Path | None) -> Settings:
    if isinstance(given, Settings):
        return given
    return load_settings(**given) if isinstance(given, dict) else load_settings(None if given is None else Path(given))


def tenant_name(name: str) -> str:
    if not 0 < len(name) <= MAX_TENANT_LENGTH or not name.isprintable():
        raise InputError(f"A tenant's name has 1 to {MAX_TENANT_LENGTH} printable characters.")
    return name


def policy_with(policy: Policy, **changes: object) -> Policy:
    try:
        return policy.changed(**changes)
    except ValidationError as error:
        raise InputError(explain(error, "argument")) from None


def listed(events: Event | Json | Iterable[Record]) -> Iterable[Record]:
    if isinstance(events, str | bytes):
        raise InputError('An event is an Event or a dict, such as {"conversation": "c1", "text": "Hello"}.')
    return [events] if isinstance(events, Event | dict) else events


def repeatable(events: Iterable[Record]) -> Iterable[Record]:
    """They are read twice: once to check them all, and once to store them."""
    return list(events) if isinstance(events, Iterator) else listed(events)
