"""For our own front doors: what concerns all tenants."""

from functools import partial

from prebrief.client.client import Client
from prebrief.pipeline.admin import keys
from prebrief.pipeline.admin.keys import TRUSTED_SECONDS, hashed
from prebrief.pipeline.queries import stored
from prebrief.pipeline.queries.cluster import Cluster, ModelCall
from prebrief.pipeline.steps.append import prepare
from prebrief.pipeline.telemetry.metrics import BUCKETS
from prebrief.schemas.event import Event

__all__ = ["BUCKETS", "TRUSTED_SECONDS", "ModelCall", "Operator", "hashed"]


class Operator(Cluster):
    def __init__(self, client: Client) -> None:
        super().__init__(services := client._services)
        self.create_key = partial(keys.create, services)
        self.adopt_key = partial(keys.adopt, services)
        self.revoke_key = partial(keys.revoke, services)
        self.status = partial(stored.status, services, None)

    def warm_up(self) -> None:
        """Load the vocabulary and the extractor, which would otherwise slow the first post, or fail it."""
        if self._services.settings.redis_url:
            self._services.bus.refuse_a_cluster()
        prepare(self._services, Event(conversation="warm-up", text="Hello."))
