"""For our own front doors: a tenant's pages, and the parts of waiting and answering that `Client` does whole."""

from collections.abc import AsyncGenerator, Sequence
from functools import partial

from prebrief.client.client import Client
from prebrief.client.waiting import awaiting
from prebrief.pipeline.queries import stored
from prebrief.pipeline.queries.listing import Listing
from prebrief.pipeline.steps import receive, respond_external
from prebrief.pipeline.steps.close import reply_id
from prebrief.schemas.caller import Delta
from prebrief.schemas.event import Accepted

__all__ = ["Internal", "reply_id"]


class Internal(Listing):
    def __init__(self, client: Client) -> None:
        super().__init__(services := client._services, tenant := client.tenant)
        self.conversation = partial(stored.conversation, services, tenant)
        self.is_history = partial(stored.is_history, services, tenant)
        self.status_of_event = partial(stored.status_of_event, services, tenant)
        self.status_of_reply = partial(stored.status_of_reply, services, tenant)
        self.claim = partial(respond_external.claim, services, tenant)
        self.check_offered = partial(respond_external.check_offered, services, tenant)
        self.extend = partial(respond_external.extend, services, tenant)
        self.acknowledge = partial(respond_external.acknowledge, services, tenant)
        self._deltas_of = client._deltas_of
        self.receive = partial(receive.store, services)
        """For the tenant that the channel's settings name."""

    def deltas(
        self, conversation: str, event: str, timeout: float, after: str | None
    ) -> AsyncGenerator[Sequence[Delta], None]:
        accepted = Accepted(conversation=conversation, id=event, status="stored")
        return awaiting(partial(self._deltas_of, accepted, timeout, after))
