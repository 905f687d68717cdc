"""List, retry and drop the turns and jobs that kept failing."""

import re

from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.choose import bound_again, setup_for
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.store import conversations, dead, edits, inbox, policies, turns
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import storable
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.reports import DeadLetter, TurnState

_JOB = re.compile(r"job-([0-9]{1,18})")


def listed(services: Services, tenant: str, limit: int) -> list[DeadLetter]:
    with services.database.read() as tx:
        return dead.listed(tx, tenant, limit)


def retry(services: Services, tenant: str, letter: str) -> None:
    with services.database.write() as tx:
        if (job := _JOB.fullmatch(letter)) is None:
            _retry_turn(tx, services, *_dead_turn(tx, tenant, letter))
        elif not dead.revive_job(tx, tenant, job[1]):
            raise _not_found(letter)
    services.wake()


def drop(services: Services, tenant: str, letter: str) -> None:
    """A dropped turn's events stay in the log and the history."""
    with services.database.write() as tx:
        if (job := _JOB.fullmatch(letter)) is None:
            turn, _ = _dead_turn(tx, tenant, letter)
            turns.end(tx, turn, TurnState.DROPPED, turn.error)
        elif not dead.drop_job(tx, tenant, job[1]):
            raise _not_found(letter)


def _dead_turn(tx: Tx, tenant: str, letter: str) -> tuple[TurnRow, ConversationRow]:
    found = turns.find(tx, tenant, storable(letter))
    conversation = conversations.lock(tx, [found.conversation]).get(found.conversation) if found else None
    turn = turns.find(tx, tenant, letter) if conversation else None
    if not conversation or not turn or turn.state != TurnState.DEAD:
        raise _not_found(letter)
    return turn, conversation


def _retry_turn(tx: Tx, services: Services, turn: TurnRow, conversation: ConversationRow) -> None:
    plan = turn.plan()
    # An edit since may have taken facts back.
    users = edits.find_users(tx, turn.tenant, [user.name for user in plan.users]) if turn.mode == "live" else {}
    choice = bound_again(tx, services, plan.conversation, plan.choice) if turn.mode == "live" else plan.choice
    if conversation.log_state().owner is None:
        # It may have become a group meanwhile, and the reply will go to all of it.
        users = {name: user._replace(place=0) for name, user in users.items()}
    plan = plan.model_copy(update={"users": [users.get(user.name, user) for user in plan.users], "choice": choice})
    if turn.mode == "recorded":
        policy = setup_for(tx, services, turn.tenant, plan.choice).policy
        policies.save(tx, policy, plan.choice)
        dead.reopen_turn(tx, turn)
        turns.requeue(tx, turn.pk, 0, None, plan_under(tx, services, plan, policy))
    elif conversation.head == plan.as_of and not dead.has_later_turn(tx, turn):
        # Today's settings, since the mend is often a larger budget.
        policy, reply, model = setup_for(tx, services, turn.tenant, plan.choice)
        policies.save(tx, policy, plan.choice)
        dead.reopen_turn(tx, turn._replace(reply_mode=reply))
        changes = {"conversation": conversation.reference, "fallback": None, "max_tokens": None, "model": model}
        turns.requeue(tx, turn.pk, 0, None, plan_under(tx, services, plan.model_copy(update=changes), policy))
    else:
        turns.end(tx, turn, TurnState.RETRIED, turn.error)
        now, bound = tx.now(), choice.dump()
        inbox.add(
            tx,
            [
                inbox.Waiting(turn.conversation, seq, conversation.head, -turn.pk, 1, now, now, bound)
                for seq in plan.seqs
            ],
        )
        inbox.look_now(tx, turn.conversation)


def _not_found(letter: str) -> NotFoundError:
    return NotFoundError(f'There is no dead letter "{storable(letter)}".')
