"""What a server asks on behalf of all its requests at once."""

from collections.abc import Collection

from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import ANSWERABLE


def newest_turns(tx: Tx, conversations: Collection[int]) -> dict[int, object]:
    """The newest live turn of each, with its state. Only one is open at a time, so any progress shows here."""
    rows = tx.all(
        """SELECT c.pk, c.generation, t.pk AS turn, t.state FROM conversations c LEFT JOIN turns t ON t.pk = (
            SELECT pk FROM turns WHERE conversation = c.pk AND mode = 'live' ORDER BY pk DESC LIMIT 1)
        WHERE c.pk IN :pks""",
        pks=conversations,
    )
    return {row[0]: row for row in rows}


def claimable(tx: Tx, tenants: Collection[str]) -> dict[str, object]:
    """Something that changes whenever a context of the tenant's becomes free for an outside worker."""
    # The concatenation keeps the planner on the index of open turns.
    rows = tx.all(
        f"""SELECT tenant, count(*), sum(pk), sum(fence) FROM turns WHERE {ANSWERABLE} AND reply_mode = 'external'
        AND tenant || '' IN :tenants AND (state = 'waiting' OR due_at <= {{now}}) GROUP BY tenant""",
        tenants=tenants,
    )
    return {row[0]: row for row in rows}


def backlogs(tx: Tx) -> dict[str, int]:
    """How many events wait, by tenant."""
    rows = tx.all(
        """SELECT c.tenant, sum(i.events)
        FROM (SELECT conversation, count(*) AS events FROM inbox GROUP BY conversation) i
        CROSS JOIN conversations c WHERE c.pk = i.conversation GROUP BY c.tenant"""
    )
    return {tenant: int(events) for tenant, events in rows}
