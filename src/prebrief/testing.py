"""Try one provider alone, with no settings file, workers or network."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from prebrief.client import Client
from prebrief.client.arguments import policy_with
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.loading import check
from prebrief.pipeline.providers.registry import Bound
from prebrief.pipeline.providers.run import part_of
from prebrief.pipeline.steps.build import context_from
from prebrief.pipeline.steps.preview import next_turn
from prebrief.schemas.context import Context
from prebrief.schemas.event import as_event
from prebrief.schemas.settings.general import Settings
from prebrief.schemas.settings.providers import Point, ProviderSettings

__all__ = ["Provided", "provide"]


class Provided(NamedTuple):
    text: str
    """Its items, one after another. Empty if it was not included, or had nothing to say."""
    context: Context
    """The request and receipt that the message would get if this were the only provider."""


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
            turn = next_turn(client._services, tenant, event, policy_with(settings.policy, budget=budget), point)
            is_included = point in provider.points and provider.include(turn)
            bound = Bound(provider.name, provider, ProviderSettings(), is_recorded=True)
            parts = [part] if (part := part_of(bound, provider.build(turn) if is_included else None)) else []
            return Provided("\n".join(piece.text for each in parts for piece in each.pieces), context_from(turn, parts))
