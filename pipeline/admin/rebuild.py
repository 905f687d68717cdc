"""Make what derives from the log ahead of the turn that needs it: the recall index and the summary."""

from zoneinfo import ZoneInfo

from prebrief.pipeline.memory.extract_facts import edits_from, extractor_named, notice
from prebrief.pipeline.memory.recall import index_conversation
from prebrief.pipeline.memory.summary import WRITTEN, SummaryBuilder
from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.rules.positions import as_read
from prebrief.pipeline.rules.request.window import start_position
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.plan import window_start
from prebrief.pipeline.store import conversations, edits, erasure, events, revisions
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.schemas.base import storable

_PAGE = 1000


def build_memory(services: Services, pk: int) -> None:
    policy = services.settings.policy
    counter = services.counter(policy)
    with services.database.read() as tx:
        cache, row = services.follow_erasures(tx), conversations.by_pk(tx, pk)
        if row is None:
            return
        conversation, log_state = row.reference, row.log_state()
        rooms = rooms_of(policy, counter, row.state_version > 0)
        revised = revisions.of(tx, conversation)
        position = start_position(
            rooms, as_read(revised, log_state.tokens), as_read(revised, log_state.session_position)
        )
        start, _ = window_start(tx, services, conversation, revised, position, row.head + 1)
    index_conversation(services, conversation, policy, row.head)
    if start > 1 and rooms.summary:
        SummaryBuilder(services, conversation, rooms.summary, counter, ZoneInfo(policy.timezone), cache).roll(start)


def rebuild(services: Services, tenant: str, conversation: str | None) -> int:
    count = after = 0
    while True:
        with services.database.read() as tx:
            named = [] if conversation is None else [conversations.get_row(tx, tenant, storable(conversation))]
            rows = named or conversations.page(tx, tenant, after, _PAGE)
        for row in rows:
            _rebuild(services, row)
        count += len(rows)
        if len(rows) < _PAGE:
            return count
        after = rows[-1].pk


def _rebuild(services: Services, row: ConversationRow) -> None:
    """Summaries that a model wrote, and facts already read, stay: turns cite them, and edits refer to them."""
    with services.database.write() as tx:
        conversations.lock(tx, [row.pk])
        erasure.delete_derived(tx, row.pk, keep_recipes=f"{WRITTEN}%")
    services.cache.clear()
    for first in range(1, row.head + 1, _PAGE):
        _read_again(services, row, first)
    build_memory(services, row.pk)


def _read_again(services: Services, row: ConversationRow, first: int) -> None:
    extractor = extractor_named(services.settings.extractor)
    if row.log_state().is_temporary:
        return
    with services.database.read() as tx:
        messages = [each for each in events.between(tx, row.reference, first, first + _PAGE) if each.role == "user"]
    found = [edit for each in messages for edit in edits_from(notice(extractor, each.text), row.name, row.pk, each)]
    if found:
        with services.database.write() as tx:
            if conversations.hold(tx, row.reference):
                edits.append(tx, edits.ensure_users(tx, row.tenant, {edit.user for edit in found}, lock=True), found)
