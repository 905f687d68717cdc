"""Hand contexts to the user's own worker, which answers or acknowledges them."""

from contextlib import AbstractContextManager

from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import close
from prebrief.pipeline.store import assistants, blobs, contexts, conversations, turns
from prebrief.schemas.context import Context
from prebrief.schemas.errors import ConflictError, SettingsError
from prebrief.schemas.plan import Claim, Scope
from prebrief.schemas.reports import UNBUILT, TurnState


def check_offered(services: Services, tenant: str) -> None:
    """Waiting would never end if nothing here is answered from outside."""
    settings = services.settings
    if "external" not in (settings.reply, *(each.reply for each in settings.assistants.values())):
        with services.database.read() as tx:
            stored = (each.settings.get("reply") for each in assistants.versions(tx, tenant))
            if "external" not in stored and not turns.any_for_outside(tx, tenant):
                raise SettingsError('Contexts wait for your worker only with reply = "external".')


def claim(services: Services, tenant: str, limit: int, seconds: float) -> list[tuple[Claim, Context]]:
    """Nobody else gets these contexts for `seconds`."""
    with services.database.read() as tx:
        if not turns.any_for_outside(tx, tenant):
            return []
    with services.database.write() as tx:
        rows = {row.pk: row for row in turns.claim_for_outside(tx, tenant, limit, seconds)}
        claimed = [(rows[row.pk].claim, blobs.with_attachments(tx, row.context())) for row in contexts.by_pk(tx, rows)]
    services.withdraw(close.posted(rows.values()))
    return claimed


def holding(services: Services, claim: Claim) -> AbstractContextManager[None]:
    """Renews the claim for as long as the block lasts."""
    return services.leases.keeping(turns.renew, [claim])


def extend(services: Services, tenant: str, turn_id: str, seconds: float) -> bool:
    """Keep a turn from being delivered again for `seconds`. False if it no longer awaits an answer."""
    with services.database.write() as tx:
        turns.get(tx, tenant, turn_id)
        return turns.extend(tx, tenant, turn_id, seconds)


def acknowledge(services: Services, tenant: str, turn_id: str) -> None:
    """Close a turn with no reply. Doing so twice, or after its reply, changes nothing."""
    with services.database.write() as tx:
        conversations.lock(tx, [turns.get(tx, tenant, turn_id).conversation])
        turn = turns.get(tx, tenant, turn_id)
        if turn.state in UNBUILT:
            raise ConflictError(f'Turn "{turn_id}" has no context yet, so it cannot be acknowledged.')
        if turn.state in (TurnState.WAITING, TurnState.RESPONDING):
            turns.end(tx, turn, TurnState.CLOSED)
    services.withdraw(close.posted([turn]))
    services.wake()


def end_unanswered(services: Services, scope: Scope) -> None:
    """Each becomes a dead letter, and its conversation goes on. A reply that still comes is logged."""
    cause = "No worker answered it in time. Reply or acknowledge, or raise answer_seconds in [worker]."
    with services.database.write() as tx:
        for turn in (overdue := turns.lock_unanswered(tx, scope, 500)):
            turns.end(tx, turn, TurnState.DEAD, cause)
    services.withdraw(close.posted(overdue))
