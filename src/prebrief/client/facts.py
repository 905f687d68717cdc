"""`client.facts`: what is known about each user."""

from datetime import datetime

from prebrief.pipeline.memory import edits
from prebrief.pipeline.services import Services
from prebrief.schemas.fact import Fact


class Facts:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._tenant = services, tenant

    def add(
        self,
        user: str,
        text: str,
        *,
        importance: float = 0.7,
        category: str | None = None,
        key: str | None = None,
        pinned: bool = False,
        shared: bool = False,
        at: datetime | None = None,
    ) -> Fact:
        """Of a user's facts with one `key`, the one with the latest time is current. Groups see only `shared` ones."""
        fields = {"importance": importance, "category": category, "key": key, "pinned": pinned, "shared": shared}
        return edits.add_fact(self._services, self._tenant, user, text, valid_from=at, **fields)

    def list(self, user: str, *, history: bool = False) -> list[Fact]:
        """The current facts, oldest first; with `history`, the superseded ones too."""
        user_memory = edits.user_memory(self._services, self._tenant, user)
        return user_memory.history() if history else [*user_memory.current]

    def pin(self, user: str, fact: str, *, pinned: bool = True) -> Fact:
        """A pinned fact is in every context."""
        return edits.pin_fact(self._services, self._tenant, user, fact, pinned)

    def correct(self, user: str, fact: str, text: str) -> Fact:
        """Supersede a fact with new words. The old one stays as history."""
        return edits.correct_fact(self._services, self._tenant, user, fact, text)

    def forget(self, user: str, fact: str) -> None:
        """No later context has the fact. The message that it came from stays until it is erased."""
        edits.forget_fact(self._services, self._tenant, user, fact)
