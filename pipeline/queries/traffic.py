"""A tenant's turns over a period, in even slices of the turns' own clocks."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import orjson

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.rules.explain.request import repeated_share
from prebrief.pipeline.store import contexts, inspection
from prebrief.pipeline.store.database import Tx

SAMPLE = 100
"""Times and tokens come from this many of a slice's newest turns."""
MOST_COUNTED = 50_000

_BYTES_A_SHARE, _MOST_COMPARED = 300, 300
_GOLDEN = 0.6180339887


class Spread(NamedTuple):
    median: float
    high: float
    """The 95th percentile."""


class Slice(NamedTuple):
    since: float
    turns: int
    waited: Spread | None
    built: Spread | None
    tokens: Spread | None
    reuse: float | None
    compared: float
    """How many turns that stands for."""


class Traffic(NamedTuple):
    slices: list[Slice]
    is_reuse_reported: bool
    """By the model's server. If not, it is the opening that turns share with the turn before."""
    built: Spread | None
    tokens: Spread | None

    @property
    def turns(self) -> int:
        return sum(each.turns for each in self.slices)

    @property
    def is_capped(self) -> bool:
        return any(each.turns >= MOST_COUNTED for each in self.slices)

    @property
    def is_sampled(self) -> bool:
        return any(each.turns > SAMPLE for each in self.slices)

    @property
    def reuse(self) -> float | None:
        known = [(each.reuse, each.compared) for each in self.slices if each.reuse is not None]
        return sum(share * turns for share, turns in known) / sum(turns for _, turns in known) if known else None


def traffic(tx: Tx, cache: Cache, tenant: str, since: float, step: float, count: int) -> Traffic:
    starts = [since + number * step for number in range(count)]
    samples = [inspection.turns_between(tx, tenant, start, start + step, SAMPLE) for start in starts]
    is_reported = any(row.usage for rows in samples for row in rows)
    slices = []
    built: list[tuple[float, float]] = []
    tokens: list[tuple[float, float]] = []
    for start, rows in zip(starts, samples, strict=True):
        turns = len(rows)
        if turns == SAMPLE:
            turns = inspection.count_between(tx, tenant, start, start + step, MOST_COUNTED)
        done, weight = [row for row in rows if row.built_at is not None], turns / max(1, len(rows))
        waits = [(max(0.0, row.claimed_at - row.received_at), weight) for row in done]
        times = [(max(0.0, (row.built_at or 0.0) - row.claimed_at), weight) for row in done]
        sizes = [(row.tokens, weight) for row in done]
        most = max(3, _MOST_COMPARED * len(rows) // max(1, sum(map(len, samples))))
        reuse, known = (_reported_reuse(done), 1.0) if is_reported else _repeated_openings(tx, cache, done, most)
        slices.append(Slice(start, turns, _spread(waits), _spread(times), _spread(sizes), reuse, turns * known))
        built += times
        tokens += sizes
    return Traffic(slices, is_reported, _spread(built), _spread(tokens))


def _spread(weighted: Sequence[tuple[float, float]]) -> Spread | None:
    """A sampled turn stands for as many as its weight."""
    ordered, total = sorted(weighted), sum(weight for _, weight in weighted)

    def reaching(share: float) -> float:
        left = float(ceil(total * share - 1e-9))
        return next((value for value, weight in ordered if (left := left - weight) <= 1e-6), ordered[-1][0])

    return Spread(reaching(0.5), reaching(0.95)) if ordered else None


def _reported_reuse(rows: Sequence[inspection.TimedTurn]) -> float | None:
    usages = [orjson.loads(row.usage) for row in rows if row.usage]
    sent = sum(usage["input_tokens"] for usage in usages)
    return min(1.0, sum(usage["cache_read_tokens"] for usage in usages) / sent) if sent else None


def _repeated_openings(
    tx: Tx, cache: Cache, rows: Sequence[inspection.TimedTurn], most: int
) -> tuple[float | None, float]:
    """The mean of what the turns' own pages show, and the share of the turns that have one before them."""
    # Spaced by an irrational step, since every second or third turn may be alike.
    chosen = rows if len(rows) <= most else [rows[int(n * _GOLDEN % 1 * len(rows))] for n in range(most)]
    shares = [share for turn in chosen if (share := _repeated_opening(tx, cache, turn)) >= 0]
    return (sum(shares) / len(shares), len(shares) / len(chosen)) if shares else (None, 0)


def _repeated_opening(tx: Tx, cache: Cache, turn: inspection.TimedTurn) -> float:
    """Below 0 if there is nothing to compare it with."""
    key = ("repeated opening", turn.pk, turn.built_at)
    if (share := cache.get(key)) is None:
        earlier = inspection.last_built(tx, turn.conversation, turn.pk)
        stored = contexts.by_pk(tx, [earlier.pk, turn.pk]) if earlier else []
        pair = [row.context().request for row in stored if row.request]
        cache.put(key, share := repeated_share(*pair) if len(pair) == 2 else -1.0, _BYTES_A_SHARE)
    return float(share)
