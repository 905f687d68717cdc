"""The items of a handoff package: where a conversation stands, and what its next owner must know."""

from zoneinfo import ZoneInfo

from prebrief.pipeline.rules.packages.handoff_items import items_of
from prebrief.pipeline.rules.packages.handoff_notes import Notes
from prebrief.pipeline.rules.tokens.margins import Margin, margin_for
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, edits, events
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.package import PackItem
from prebrief.schemas.plan import Conversation
from prebrief.schemas.policy import Policy

_PAGE = 200


def handoff_items(services: Services, conversation: Conversation, policy: Policy) -> list[PackItem]:
    """Sized for a package of `policy.limit` tokens. A user's facts stay out, since they may come from elsewhere."""
    with services.database.read() as tx:
        row = conversations.by_pk(tx, conversation.pk)
        if row is None:
            raise NotFoundError(f'There is no conversation "{conversation.name}".')
        state = edits.state(tx, conversation.pk, row.state_version)
    notes, first = Notes(), 1
    while True:
        with services.database.read() as tx:
            page = events.between(tx, row.reference, first, row.head + 1, _PAGE)
        if not page:
            break
        notes.read(page)
        first = page[-1].seq + 1
    room = Margin(margin_for(policy.model, policy.margin_factor).factor).taken_from(policy.limit, has_tools=False)
    return items_of(notes, state, room, services.counter(policy), ZoneInfo(policy.timezone))
