"""The cluster's counters, as rows of increments that add up to the totals.

A transaction adds a row of its own, so none waits for another. The rows name no tenant or turn, so erasure and expiry
take nothing from the totals.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.store.database import Tx, to_json

_MERGED_AT_ONCE = 50_000


class ModelCall(NamedTuple):
    turn: str
    counted: int
    reported: int


def add(tx: Tx, counts: Mapping[str, int]) -> None:
    if counts:
        tx.many("INSERT INTO tallies (body) VALUES (:body)", [{"body": to_json(dict(counts))}])


def totals(tx: Tx) -> tuple[Counter[str], int]:
    """With the number of rows that they took. One statement sees a merge whole or not at all."""
    rows = tx.all("SELECT body FROM tallies")
    return _summed(rows), len(rows)


def is_merged(tx: Tx) -> bool:
    return len(tx.all("SELECT pk FROM tallies LIMIT 2")) < 2


def merge(tx: Tx) -> None:
    rows = tx.all(
        "DELETE FROM tallies WHERE pk IN (SELECT pk FROM tallies LIMIT :most {claim}) RETURNING body",
        most=_MERGED_AT_ONCE,
    )
    add(tx, _summed(rows))


def model_errors(tx: Tx) -> dict[str, int]:
    rows = tx.all("SELECT name, value FROM counters WHERE name LIKE 'model_errors:%'")
    return {name.partition(":")[2]: value for name, value in rows}


def model_calls(tx: Tx, among: int) -> list[ModelCall]:
    """Our count and the reported usage of those among the last turns, of any tenant, that a model answered."""
    rows = tx.all(
        """SELECT id, tokens, usage FROM (SELECT id, tokens, usage FROM turns ORDER BY pk DESC LIMIT :among) t
        WHERE usage IS NOT NULL AND tokens IS NOT NULL""",
        among=among,
    )
    calls = (ModelCall(turn, tokens, orjson.loads(usage).get("input_tokens", 0)) for turn, tokens, usage in rows)
    return [call for call in calls if call.reported]


def _summed(rows: Sequence[tuple[str, ...]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for (body,) in rows:
        total.update(orjson.loads(body))
    return total
