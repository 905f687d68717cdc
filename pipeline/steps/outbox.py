"""The background work that a new event causes. It is committed with the event, so neither is lost without the other."""

from prebrief.pipeline.store.database import Row
from prebrief.pipeline.store.jobs import NewJob
from prebrief.schemas.base import Json
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.recall_tool import RECALL
from prebrief.schemas.settings import Settings


def jobs_after(
    settings: Settings, conversation: Row, route: Json | None, entry: Entry, *, is_live: bool
) -> list[NewJob]:
    message, tenant, pk = entry.message, conversation.tenant, conversation.pk
    work = []
    if entry.unread:
        work.append(NewJob(tenant, pk, "extractor", {"seq": message.seq}))
    if is_live and message.role == "user" and settings.llm.extract_facts:
        work.append(NewJob(tenant, pk, "model_facts", {"seq": message.seq}))
    if is_live and message.role == "assistant":
        work += [
            NewJob(tenant, pk, "deliver", {"seq": message.seq, "channel": name}, lane=f"deliver:{pk}:{name}")
            for name in _channels_for(settings, tenant, route, message)
        ]
    return work


def open_calls(settings: Settings, reply: Message) -> list[Json]:
    """The tool calls that are the application's to answer. Our worker answers searches of the past itself."""
    calls = reply.tool_calls or []
    return [call for call in calls if not (settings.policy.recall_rounds and call["function"]["name"] == RECALL)]


def _channels_for(settings: Settings, tenant: str, route: Json | None, reply: Message) -> list[str]:
    calls, has_text = open_calls(settings, reply), bool(reply.text.strip())
    is_only_searching = bool(reply.tool_calls) and not calls
    if is_only_searching or not (has_text or calls):
        return []
    webhooks = [name for name, own in settings.channels.items() if own.kind == "webhook" and own.tenant == tenant]
    # Not looked up in the settings: a process that lacks the channel must still queue the reply for one that has it.
    return [route["channel"], *webhooks] if route and "channel" in route and has_text else webhooks
