"""What is asked about all tenants at once: keys, health, metrics, and whether a wait is over."""

from collections import Counter

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import inbox, keys, metrics, nodes
from prebrief.pipeline.store.metrics import ModelCall as ModelCall
from prebrief.pipeline.telemetry.metrics import merge

_MOST_TALLIES = 1000


class Cluster:
    def __init__(self, services: Services) -> None:
        self._services, reader = services, services.database.reader
        self.database_name = str(services.database)
        self.keys = reader(keys.listed)
        self.has_keys = reader(keys.any_exist)
        self.valid_key = reader(keys.valid)
        self.backlogs = reader(inbox.backlogs)
        self.newest_turns = reader(nodes.newest_turns)
        self.claimable = reader(nodes.claimable)
        self.follow_erasures = reader(services.follow_erasures)

    @property
    def has_cached(self) -> bool:
        return bool(self._services.cache.size)

    def counts(self) -> Counter[str]:
        """Under the keys that `telemetry.metrics` describes."""
        with self._services.database.read() as tx:
            totals, rows = metrics.totals(tx)
            totals.update({f"model_errors|{kind}": count for kind, count in metrics.model_errors(tx).items()})
        if rows > _MOST_TALLIES:
            merge(self._services)
        return totals

    def model_calls(self, among: int) -> list[ModelCall]:
        """In a writing transaction, so that `doctor` finds a database that takes none."""
        with self._services.database.write() as tx:
            return metrics.model_calls(tx, among)
