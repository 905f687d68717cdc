"""The background work that a new event causes. It is committed with the event, so neither is lost without the other."""

from prebrief.pipeline.store.database import Row
from prebrief.pipeline.store.jobs import NewJob
from prebrief.schemas.base import Json
from prebrief.schemas.event import Entry
from prebrief.schemas.settings import Settings


def jobs_after(
    settings: Settings, conversation: Row, route: Json | None, entry: Entry, *, is_live: bool
) -> list[NewJob]:
    message = entry.message
    work = []
    if entry.unread:
        work.append(NewJob(conversation.tenant, conversation.pk, "extractor", {"seq": message.seq}))
    if is_live and message.role == "user" and settings.llm.extract_facts:
        work.append(NewJob(conversation.tenant, conversation.pk, "model_facts", {"seq": message.seq}))
    return work
