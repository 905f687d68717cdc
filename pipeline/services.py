"""Everything that a step needs from outside, wired in one place for workers, clients and tests alike."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.cache import Cache
from prebrief.pipeline.leases import LeaseKeeper
from prebrief.pipeline.outages import Outages
from prebrief.pipeline.rules.text.erasable_cache import forget_all
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.store import erasure, policies
from prebrief.pipeline.store.database import Database, Tx
from prebrief.pipeline.store.migrations.migrate import is_current, migrate
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.plan import Posted
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import Settings

if TYPE_CHECKING:
    from prebrief.pipeline.adapters.bus import Bus
    from prebrief.pipeline.adapters.feeds import Feeds
    from prebrief.pipeline.adapters.llm.models import Models

log = logging.getLogger(__name__)

_POLICIES_KEPT = 256
_BATCHES_KEPT = 4


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url, on_lost=self.forget)
        self.cache = Cache(settings.worker.cache_megabytes * 2**20)
        self.batches = Cache(_BATCHES_KEPT)
        """The turns of the newest batches, so that branches on one node read them once."""
        self.reading_batch = threading.Lock()
        self.leases = LeaseKeeper(self.database, settings.worker.lease_seconds)
        self.outages = Outages(settings.worker.outage_hours * 3600)
        self.failure: SettingsError | None = None
        """Why this process must stop."""
        self.ticked_at = time.monotonic()
        """When its dispatcher last went round."""
        self._policies = {settings.policy.id: settings.policy}
        self._erasures, self.incarnation = 0, ""
        self._bus: Bus | None = None
        self._feeds: Feeds | None = None
        self._lock = threading.RLock()
        try:
            migrate(self.database)
        except BaseException:
            self.database.close()
            raise

    @property
    def bus(self) -> "Bus":
        with self._lock:
            if self._bus is None:
                from prebrief.pipeline.adapters.bus import Bus

                self._bus = Bus(self.settings.redis_url)
            return self._bus

    @property
    def feeds(self) -> "Feeds":
        with self._lock:
            if self._feeds is None:
                from prebrief.pipeline.adapters.feeds import Feeds

                self._feeds = Feeds(self.bus)
            return self._feeds

    @cached_property
    def models(self) -> "Models":
        from prebrief.pipeline.adapters.llm.models import Models

        return Models(self.settings)

    @property
    def has_bus(self) -> bool:
        """False where using it would only start an in-process Redis that nobody listens to."""
        return self._bus is not None or bool(self.settings.redis_url)

    def wake(self) -> None:
        """Tell dispatchers that there is work."""
        if self.has_bus:
            self.bus.wake()

    def withdraw(self, posted: Sequence[Posted]) -> None:
        """Take the contexts of turns that no longer await an answer off their streams."""
        if posted and self.has_bus:
            self.bus.withdraw(posted)

    def counter(self, policy: Policy, name: str | None = None) -> TokenCounter:
        settings = self.settings
        return counter_for(policy, offline=settings.offline, vocabulary_dir=settings.vocabulary_dir, name=name)

    def policy(self, tx: Tx, policy_id: str) -> Policy:
        policy = self._policies.get(policy_id)
        if policy is None:
            policy = policies.load(tx, policy_id)
            self.remember(policy)
        return policy

    def remember(self, policy: Policy) -> None:
        """For a policy that is only tried, and so is not stored."""
        if len(self._policies) > _POLICIES_KEPT:
            self._policies.clear()
        self._policies[policy.id] = policy

    def follow_erasures(self, tx: Tx) -> Cache:
        """Catch up with other processes' erasures. Returns the cache for what is read from here on."""
        self.note_erasures(*erasure.count(tx))
        return self.cache

    def note_erasures(self, erasures: int, incarnation: str | None = None) -> None:
        """A database that was restored or replaced hands out the same row numbers again, for other rows."""
        with self._lock:
            is_another = bool(self.incarnation) and incarnation not in (None, self.incarnation)
            if erasures > self._erasures or is_another:
                self.forget()
                self._erasures = erasures
            self.incarnation = incarnation or self.incarnation

    def check_schema(self, tx: Tx) -> None:
        """A newer prebrief may have migrated the database since this one started."""
        try:
            is_current(tx)
        except SettingsError as error:
            if self.failure is None:
                log.critical("this process takes no more work: %s", error)
            self.failure = error

    def forget(self) -> None:
        """Every cache of stored text is emptied here. After a failover, even the count of erasures may have fallen."""
        with self._lock:
            self.cache.close()
            self.batches.close()
            forget_all()
            self._policies = {self.settings.policy.id: self.settings.policy}
            self.cache, self.batches = Cache(self.settings.worker.cache_megabytes * 2**20), Cache(_BATCHES_KEPT)
            self._erasures = 0

    def close(self) -> None:
        if "models" in self.__dict__:
            self.models.close()
        self.leases.close()
        if self._feeds is not None:
            self._feeds.close()
        if self._bus is not None:
            self._bus.close()
        self.database.close()
