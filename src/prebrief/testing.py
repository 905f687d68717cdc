"""Try one provider alone, with no settings file, workers or network."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prebrief.client import Client
from prebrief.client.arguments import policy_with
from prebrief.client.inspection import Inspection, Provided
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.loading import check
from prebrief.schemas.event import as_event
from prebrief.schemas.settings.general import Settings
from prebrief.schemas.settings.providers import Point

__all__ = ["Provided", "provide"]


def provide(
    provider: Provider,
    text: str = "Hello",
    *,
    user: str = "user",
    conversation: str = "conversation",
    tenant: str = "default",
    state: Mapping[str, Any] | None = None,
    facts: Iterable[str] = (),
    at: datetime | None = None,
    point: Point = "turn",
    budget: int | None = None,
) -> Provided:
    """What a provider gives for a message, on a real turn in a temporary database. What it raises is not caught."""
    provider.name = provider.name or type(provider).__name__.lower()
    check(provider)
    event = as_event({"conversation": conversation, "user": user, "text": text, "at": at})
    with TemporaryDirectory() as folder:
        settings = Settings(database_url=f"sqlite:///{Path(folder, 'provider.db')}", offline=True)
        with Client(settings, tenant=tenant) as client:
            if state:
                client.set_state(conversation, dict(state))
            for fact in facts:
                client.facts.add(user, fact)
            return Inspection(client).with_provider_alone(
                provider, event, policy_with(settings.policy, budget=budget), point
            )
