"""`client.assistants`: those that the tenant stores, beside those in the settings."""

from collections.abc import Sequence
from typing import Unpack

from prebrief.client.operations import Which, rows_of
from prebrief.pipeline.memory import assistants
from prebrief.pipeline.services import Services
from prebrief.schemas.assistants import AssistantVersion
from prebrief.schemas.base import Json
from prebrief.schemas.reports import Difference


class Assistants:
    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._tenant = services, tenant

    def put(self, name: str, settings: Json, *, share: float | None = None) -> AssistantVersion:
        """Store a new version. With a `share`, only that part of new conversations gets it."""
        return assistants.put(self._services, self._tenant, name, settings, share)

    def list(self) -> Sequence[AssistantVersion]:
        """The newest version of each."""
        return assistants.newest(self._services, self._tenant)

    def versions(self, name: str) -> Sequence[AssistantVersion]:
        """Oldest first."""
        return assistants.versions(self._services, self._tenant, name)

    def rollback(self, name: str, version: int | None = None) -> AssistantVersion:
        """Store an earlier version again, as the newest, for every conversation."""
        return assistants.roll_back(self._services, self._tenant, name, version)

    def compare(self, name: str, before: int, after: int, *, top: int = 10, **which: Unpack[Which]) -> Difference:
        """What the assistant's past turns would have been under each of two versions."""
        from prebrief.pipeline.admin.replay import compare_versions

        for version in (before, after):
            assistants.version_of(self._services, self._tenant, name, version)
        rows = rows_of(self._services, self._tenant, which)
        return compare_versions(self._services, self._tenant, rows, name, (before, after), top)
