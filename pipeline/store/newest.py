"""The newest turns, for commands that look at what has just happened."""

from typing import NamedTuple

import orjson

from prebrief.pipeline.store.database import Tx


class ModelCall(NamedTuple):
    turn: str
    counted: int
    reported: int


def built_turn(tx: Tx, tenant: str, conversation: int | None) -> str | None:
    """The id of the last turn that has a context."""
    mine = "t.tenant = :tenant" if conversation is None else "t.conversation = :conversation"
    sql = f"SELECT t.id FROM turns t JOIN contexts x ON x.turn = t.pk WHERE {mine} ORDER BY t.pk DESC LIMIT 1"
    found: str | None = tx.value(sql, tenant=tenant, conversation=conversation)
    return found


def model_calls(tx: Tx, among: int) -> list[ModelCall]:
    """Our count and the reported usage of those among the last turns, of any tenant, that a model answered."""
    rows = tx.all(
        """SELECT id, tokens, usage FROM (SELECT id, tokens, usage FROM turns ORDER BY pk DESC LIMIT :among) t
        WHERE usage IS NOT NULL AND tokens IS NOT NULL""",
        among=among,
    )
    calls = (ModelCall(turn, tokens, orjson.loads(usage).get("input_tokens", 0)) for turn, tokens, usage in rows)
    return [call for call in calls if call.reported]
