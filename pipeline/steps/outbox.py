"""The background work that an event causes. They are committed together, so neither is lost without the other."""

from prebrief.pipeline.store import jobs
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.schemas.base import Json
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.own_tools import OWN
from prebrief.schemas.settings.general import Settings


def jobs_after(
    settings: Settings,
    conversation: ConversationRow,
    route: Json | None,
    entry: Entry,
    *,
    is_live: bool,
    searched: bool,
) -> list[jobs.NewJob]:
    """`searched` says that our worker has answered the message's searches of the past itself."""
    message, tenant, pk = entry.message, conversation.tenant, conversation.pk
    work = []
    if entry.unread:
        work.append(jobs.NewJob(tenant, pk, "extractor", {"seq": message.seq}))
    if is_live:
        work += reading_jobs(settings, conversation, message)
    if is_live and message.role == "assistant":
        payload = {"seq": message.seq, "searched": searched}
        work += [
            jobs.NewJob(tenant, pk, "deliver", payload | {"channel": name}, lane=f"deliver:{pk}:{name}")
            for name in _channels_for(settings, tenant, route, message, searched)
        ]
    return work


def reading_jobs(settings: Settings, conversation: ConversationRow, message: Message) -> list[jobs.NewJob]:
    """For a message that is new, or has new words."""
    is_read = message.role == "user" and settings.llm.extract_facts
    return [jobs.NewJob(conversation.tenant, conversation.pk, "model_facts", {"seq": message.seq})] if is_read else []


def open_calls(reply: Message, searched: bool) -> list[Json]:
    """The tool calls that are the application's to answer."""
    return [call for call in reply.tool_calls or () if not (searched and call["function"]["name"] in OWN)]


def _channels_for(settings: Settings, tenant: str, route: Json | None, reply: Message, searched: bool) -> list[str]:
    calls, has_text = open_calls(reply, searched), bool(reply.text.strip())
    is_only_searching = bool(reply.tool_calls) and not calls
    if is_only_searching or not (has_text or calls):
        return []
    webhooks = [name for name, own in settings.channels.items() if own.kind == "webhook" and own.tenant == tenant]
    # Not looked up in the settings: a process that lacks the channel must still queue the reply for one that has it.
    return [route["channel"], *webhooks] if route and "channel" in route and has_text else webhooks
