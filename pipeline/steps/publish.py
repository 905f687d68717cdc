"""Put contexts on their streams. One that awaits an answer is put there again until SQL shows its turn closed."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import close
from prebrief.pipeline.steps.choose import setup_for
from prebrief.pipeline.store import blobs, contexts, turns
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.context import Context
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.plan import Claim, Posted, Scope
from prebrief.schemas.reports import TurnState
from prebrief.schemas.request_formats import media

log = logging.getLogger(__name__)

_AT_ONCE = 64
_RETRY_SECONDS = 2.0


class Outgoing(NamedTuple):
    claim: Claim
    context: Context
    awaits_answer: bool


def publish(services: Services, outgoing: Sequence[Outgoing]) -> bool:
    """False if Redis is away."""
    if not outgoing or not services.has_bus:
        return True
    try:
        entries = services.bus.publish([(_as_published(services, each), each.awaits_answer) for each in outgoing])
    except UnavailableError as error:
        log.warning("contexts are stored, and were not published: %s", error)
        return False
    published = list(zip(outgoing, entries, strict=True))
    if awaited := [(each.claim, entry) for each, entry in published if each.awaits_answer]:
        with services.database.write() as tx:
            turns.note_published(tx, awaited, services.settings.worker.redeliver_seconds)
    with services.database.read() as tx:
        # An erasure or a quick reply may have looked for these entries before they were there.
        states = contexts.unexpired_states(tx, [each.claim.pk for each in outgoing])
    services.bus.withdraw(
        [
            Posted(each.context.tenant, entry, each.context.mode)
            for each, entry in published
            if each.claim.pk not in states or (each.awaits_answer and states[each.claim.pk] != TurnState.WAITING)
        ]
    )
    return True


def _as_published(services: Services, outgoing: Outgoing) -> Context:
    """Only a context that is to be answered carries its attachments' data, and it leaves the stream with its reply."""
    if not outgoing.awaits_answer or not media.hashes_in(outgoing.context.request):
        return outgoing.context
    with services.database.read() as tx:
        return blobs.with_attachments(tx, outgoing.context)


def publish_again(services: Services, scope: Scope) -> None:
    with services.database.write() as tx:
        ends_in = services.settings.worker.answer_seconds
        rows = {row.pk: row for row in turns.claim_for_publishing(tx, scope, _AT_ONCE, _RETRY_SECONDS, ends_in)}
        for_model = [pk for pk, row in rows.items() if _is_now_for_the_model(tx, services, row)]
        turns.hand_to_model(tx, for_model)
        stored = contexts.by_pk(tx, rows.keys() - for_model)
    services.withdraw(close.posted(rows.values()))
    outgoing = [Outgoing(rows[row.pk].claim, row.context(), True) for row in stored]
    publish(services, outgoing)


def _is_now_for_the_model(tx: Tx, services: Services, turn: turns.TurnRow) -> bool:
    """`reply` may have changed while the turn was open, and then no outside worker is left to answer it."""
    try:
        # As for a turn that is retried, what this process was given in code outranks what the sender was.
        choice, is_given = turn.plan().choice, "reply" in services.settings.senders_layer
        choice = choice.model_copy(update={"sender": None}) if is_given else choice
        return setup_for(tx, services, turn.tenant, choice, is_sender=is_given).reply == "llm"
    except (SettingsError, ValueError):
        return False
