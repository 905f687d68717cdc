"""Make what derives from the log ahead of the turn that needs it: the recall index and the summary."""

from itertools import chain
from zoneinfo import ZoneInfo

from prebrief.pipeline.memory.extract_facts import extractor_named, notice
from prebrief.pipeline.memory.learn import Learner
from prebrief.pipeline.memory.recall import index_log
from prebrief.pipeline.memory.recall_index import owner_of
from prebrief.pipeline.memory.summary import WRITTEN, SummaryBuilder
from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.rules.positions import as_read
from prebrief.pipeline.rules.request.window import start_position
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.plan import window_start
from prebrief.pipeline.store import conversations, edits, erasure, events, revisions, user_log
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.segments import Owner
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
        owner, upto = owner_of(conversation), row.head
        if policy.recall.scope != "conversation" and log_state.owner:
            user = edits.find_users(tx, row.tenant, [log_state.owner])[log_state.owner]
            generation, upto, _ = user_log.extent(tx, user, 0, 0) or (0, 0, 0)
            owner = Owner("users", user.pk, generation)
    index_log(services, owner, policy, upto)
    if start > 1 and rooms.summary:
        SummaryBuilder(services, conversation, rooms.summary, counter, ZoneInfo(policy.timezone), cache).roll(start)


def rebuild(services: Services, tenant: str, conversation: str | None) -> int:
    count = after = 0
    with services.database.write() as tx:
        erasure.delete_user_indexes(tx, tenant, conversation and storable(conversation))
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
    noticed, state = [notice(extractor, each.text) for each in messages], row.log_state()
    with services.database.write() as tx:
        if conversations.hold(tx, row.reference):
            users = edits.ensure_users(tx, row.tenant, {each.user for each in messages}, lock=True)
            learner = Learner(tx, services, tx.now())
            found = [
                learner.read(row, users[each.user], each, own, is_group=state.is_group_at(each.seq))
                for each, own in zip(messages, noticed, strict=True)
            ]
            edits.append(tx, users, list(chain(*found)))
