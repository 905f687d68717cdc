"""What is asked about all tenants at once: keys, health, metrics, and whether a wait is over."""

import time
from collections import Counter

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import inbox, jobs, keys, metrics, nodes, outages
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
        self.check_schema = reader(services.check_schema)
        self.waiting_out = reader(outages.waiting)
        self.job_age = reader(jobs.oldest_seconds)

    @property
    def failure(self) -> Exception | None:
        """Why this process must stop."""
        return self._services.failure

    @property
    def silent_seconds(self) -> float:
        """Since this process's dispatcher last went round."""
        return time.monotonic() - self._services.ticked_at

    def database_faults(self) -> list[str]:
        """With a write, which a standby or a read-only database refuses."""
        with self._services.database.write() as tx:
            tx.run("UPDATE counters SET value = value WHERE name = 'erasures'")
            encoding = tx.value("SELECT current_setting('server_encoding')") if tx.is_postgres else "UTF8"
        return [f"its encoding is {encoding}, which cannot hold every language: use UTF8"] * (encoding != "UTF8")

    @property
    def has_cached(self) -> bool:
        return not self._services.cache.is_empty

    def counts(self) -> Counter[str]:
        """Under the keys that `telemetry.metrics` describes."""
        with self._services.database.read() as tx:
            totals, rows = metrics.totals(tx)
            totals.update({f"model_errors|{kind}": count for kind, count in metrics.model_errors(tx).items()})
        if rows > _MOST_TALLIES:
            merge(self._services)
        return totals

    def model_calls(self, among: int) -> list[ModelCall]:
        with self._services.database.read() as tx:
            return metrics.model_calls(tx, among)
