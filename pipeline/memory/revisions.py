"""A conversation's revisions, for what derives from its log."""

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import revisions
from prebrief.schemas.plan import Conversation
from prebrief.schemas.revision import Revised


def revisions_of(services: Services, conversation: Conversation) -> list[Revised]:
    if not conversation.revision:
        return []
    with services.database.read() as tx:
        return revisions.of(tx, conversation)
