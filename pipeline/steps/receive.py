"""Store what a channel has read."""

from prebrief.pipeline.adapters.channels.base import Chat, Incoming
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import ingest
from prebrief.pipeline.store import conversations
from prebrief.schemas.base import MAX_NAME_LENGTH
from prebrief.schemas.errors import ConflictError
from prebrief.schemas.event import Event, as_event


def store(services: Services, channel: Chat, incoming: Incoming) -> str:
    """Returns what became of the message, once that is committed."""
    own = channel.own
    if incoming.is_group and own.groups == "off":
        return "skipped: groups are off"
    event = as_event(
        {
            "conversation": f"{channel.name}:{incoming.chat}",
            "user": f"{channel.name}:{incoming.sender}",
            "speaker": (incoming.speaker or "")[:MAX_NAME_LENGTH],
            "id": incoming.id,
            "text": incoming.text,
            "at": incoming.at,
        }
    )
    is_for_us = incoming.is_addressed or not incoming.is_group or own.groups == "all"
    route = {"channel": channel.name, "kind": own.kind, "is_group": incoming.is_group} | incoming.address
    try:
        if not (is_for_us and incoming.wants_reply):
            return _keep_as_history(services, own.tenant, event)
        sent = ingest.send(services, own.tenant, [event], quiet=own.quiet_seconds, route=route)
    except ConflictError:
        # A vendor never gives two messages one id. This is one message told twice, and an error would bring it again.
        return "repeat"
    return sent[0].status


def _keep_as_history(services: Services, tenant: str, event: Event) -> str:
    """Nothing is kept from a chat in which nobody has spoken to the assistant."""
    with services.database.read() as tx:
        if conversations.find_row(tx, tenant, event.conversation) is None:
            return "skipped: it needs no reply, and has no conversation"
    list(ingest.store_history(services, tenant, [event]))
    return "kept as history"
