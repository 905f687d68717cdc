"""List, retry and drop the turns and jobs that kept failing."""

import re

from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.store import conversations, dead, inbox, policies, turns
from prebrief.pipeline.store.database import Row, Tx
from prebrief.schemas.base import moment, storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.plan import Plan
from prebrief.schemas.reports import DeadLetter

_JOB = re.compile(r"job-([0-9]{1,18})")


def listed(services: Services, tenant: str, limit: int) -> list[DeadLetter]:
    with services.database.read() as tx:
        rows = dead.listed(tx, tenant, limit)
    return [
        DeadLetter(
            id=row.id,
            kind=row.kind,
            conversation=row.name,
            cause=row.error,
            attempts=max(1, row.attempts),
            at=moment(row.at),
        )
        for row in rows
    ]


def retry(services: Services, tenant: str, letter: str) -> None:
    with services.database.write() as tx:
        if (job := _JOB.fullmatch(letter)) is None:
            _retry_turn(tx, services, *_dead_turn(tx, tenant, letter))
        elif not dead.revive_job(tx, tenant, int(job[1])):
            raise _not_found(letter)
    services.wake()


def drop(services: Services, tenant: str, letter: str) -> None:
    """A dropped turn's events stay in the log and the history."""
    with services.database.write() as tx:
        if (job := _JOB.fullmatch(letter)) is None:
            turn, _ = _dead_turn(tx, tenant, letter)
            turns.end(tx, turn, "dropped", turn.error)
        elif not dead.drop_job(tx, tenant, int(job[1])):
            raise _not_found(letter)


def _dead_turn(tx: Tx, tenant: str, letter: str) -> tuple[Row, Row]:
    found = turns.find(tx, tenant, storable(letter))
    conversation = found and conversations.lock(tx, [found.conversation]).get(found.conversation)
    turn = conversation and turns.find(tx, tenant, letter)
    if not turn or turn.state != "dead":
        raise _not_found(letter)
    return turn, conversation


def _retry_turn(tx: Tx, services: Services, turn: Row, conversation: Row) -> None:
    plan = Plan.model_validate_json(turn.plan)
    if turn.mode == "recorded":
        dead.reopen_turn(tx, turn)
        turns.requeue(tx, turn.pk, 0, None, plan)
    elif conversation.head == plan.as_of and not dead.has_later_turn(tx, turn):
        # Today's policy, since the mend is often a larger budget.
        policy = services.settings.policy
        policies.save(tx, policy)
        dead.reopen_turn(tx, turn)
        turns.requeue(tx, turn.pk, 0, None, plan_under(tx, services, plan, policy))
    else:
        turns.end(tx, turn, "retried", turn.error)
        now = tx.now()
        inbox.add(
            tx, [inbox.Waiting(turn.conversation, seq, conversation.head, -turn.pk, 1, now, now) for seq in plan.seqs]
        )
        inbox.look_now(tx, turn.conversation)


def _not_found(letter: str) -> NotFoundError:
    return NotFoundError(f'There is no dead letter "{storable(letter)}".')
