"""Whose conversations a dispatcher claims next, so that one tenant's flood delays only that tenant."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

_QUIET_SECONDS = 5.0


class Ask(NamedTuple):
    tenants: list[str] | None
    limit: int


class Shares:
    """A flood gets large batches while nobody else needs the node, and small ones, one at a time, while anyone does."""

    def __init__(self, batch: int) -> None:
        self._batch, self.flood = batch, max(2, batch // 4)
        self.is_crowded = False
        """The last claim found a backlog, so the next must look at whose it is."""
        self._quiet_at = -_QUIET_SECONDS
        self._served: dict[str, float] = {}

    def asks(self, ready: Mapping[str, int], computing: Counter[str], waiting: Counter[str]) -> list[Ask]:
        """By tenant: conversations that are ready, turns being worked on, and turns that only wait for providers."""
        now, held = time.monotonic(), computing + waiting
        self._served = {tenant: at for tenant, at in self._served.items() if at > now - _QUIET_SECONDS}
        floods = [tenant for tenant in ready if ready[tenant] >= self.flood and held[tenant] < 4 * self._batch]
        quiet = [tenant for tenant in ready if ready[tenant] < self.flood and held[tenant] < 4 * self._batch]
        self.is_crowded = len(quiet) < len(ready) or bool(self._served)
        if any(tenant not in self._served for tenant in quiet) and self.is_crowded:
            self._quiet_at = now
        asks = [Ask(quiet, self._batch)] if quiet and computing.total() < 3 * self._batch else []
        is_shared = now < self._quiet_at + _QUIET_SECONDS
        in_flight = sum(computing[tenant] for tenant in self._served)
        if floods and in_flight <= (0 if is_shared else self._batch):
            self._served[tenant := min(floods, key=lambda each: self._served.get(each, 0))] = now
            asks.append(Ask([tenant], max(1, self._batch // 16) if is_shared else self._batch))
        return asks
