"""The newest turns, for commands that look at what has just happened."""

from typing import NamedTuple

from prebrief.pipeline.store.database import Tx


class ModelCall(NamedTuple):
    id: str
    tokens: int
    usage: str


def built_turn(tx: Tx, tenant: str, conversation: int | None) -> str | None:
    """The id of the last turn that has a context."""
    mine = "t.tenant = :tenant" if conversation is None else "t.conversation = :conversation"
    sql = f"SELECT t.id FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {mine} ORDER BY t.pk DESC LIMIT 1"
    found: str | None = tx.value(sql, tenant=tenant, conversation=conversation)
    return found


def model_calls(tx: Tx, among: int) -> list[ModelCall]:
    """Our count and the reported usage of those among the last turns, of any tenant, that a model answered."""
    return tx.rows(
        ModelCall,
        """SELECT id, tokens, usage FROM (SELECT id, tokens, usage FROM turns ORDER BY pk DESC LIMIT :among) t
        WHERE usage IS NOT NULL AND tokens IS NOT NULL""",
        among=among,
    )
