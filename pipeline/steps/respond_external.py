"""Hand contexts to the user's own worker, which answers or acknowledges them."""

from contextlib import AbstractContextManager

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import contexts, conversations, turns
from prebrief.schemas.context import Context
from prebrief.schemas.errors import ConflictError
from prebrief.schemas.plan import Claim, Posted
from prebrief.schemas.reports import UNBUILT, TurnState


def claim(services: Services, tenant: str, limit: int, seconds: float) -> list[tuple[Claim, Context]]:
    """Nobody else gets these contexts for `seconds`."""
    with services.database.read() as tx:
        if not turns.any_for_outside(tx, tenant):
            return []
    with services.database.write() as tx:
        rows = {row.pk: row for row in turns.claim_for_outside(tx, tenant, limit, seconds)}
        stored = contexts.by_pk(tx, rows)
    _withdraw(services, [Posted(tenant, row.stream_id) for row in rows.values() if row.stream_id])
    return [(rows[row.pk].claim, row.context()) for row in stored]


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
    _withdraw(services, [Posted(tenant, turn.stream_id)] if turn.stream_id else [])
    services.wake()


def _withdraw(services: Services, posted: list[Posted]) -> None:
    if posted and services.has_bus:
        services.bus.withdraw(posted)
