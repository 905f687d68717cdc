"""Count contexts and replies in the transactions that commit them, so that each is counted exactly once.

A count's key is `metric|label`, and a histogram's is `metric|label|bucket` or `metric|label|microseconds`. All are
integers: sums of floats could shrink by a rounding, which Prometheus would take for a restart.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence

from prebrief.pipeline.rules.explain.changes import tokens_by_section
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import metrics
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.completion import Completion, Usage
from prebrief.schemas.context import Context

BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, float("inf"))

Timeline = Mapping[str, tuple[float, float]]


def count_contexts(tx: Tx, built: Sequence[tuple[TurnRow, Context]], timeline: Timeline) -> None:
    counts: Counter[str] = Counter()
    for turn, context in built:
        counts[f"contexts|{turn.mode}"] += 1
        counts["truncated_contexts|"] += context.was_truncated
        counts["degraded_contexts|"] += bool(context.degraded)
        counts.update(f"missing_parts|{part}" for part in context.degraded)
        counts.update({f"context_tokens|{name}": tokens for name, tokens in tokens_by_section(context).items()})
        for stage, (began, ended) in timeline.items():
            _observe(counts, f"stage_seconds|{stage}", ended - began)
        if turn.mode == "live":
            _observe(counts, "stage_seconds|backlog", turn.claimed_at - turn.received_at)
            _observe(counts, "context_seconds|", timeline["join"][1] - turn.received_at)
    metrics.add(tx, counts)


def count_reply(tx: Tx, completion: Completion, seconds: float, *, is_fallback: bool) -> None:
    counts = _tokens(completion.usage)
    counts.update(["model_replies|", f"model_endings|{completion.ending or 'whole'}"])
    counts["model_fallbacks|"] += is_fallback
    counts["model_cache_hits|"] += bool(completion.usage.cache_read_tokens)
    _observe(counts, "stage_seconds|model", seconds)
    metrics.add(tx, counts)


def count_unused(tx: Tx, usage: Usage) -> None:
    """An answer that is not the reply is still paid for."""
    metrics.add(tx, _tokens(usage))


def _tokens(usage: Usage) -> Counter[str]:
    return Counter({f"model_tokens|{name.removesuffix('_tokens')}": tokens for name, tokens in usage})


def merge(services: Services) -> None:
    """Keeps a scrape's work from growing with history."""
    with services.database.read() as tx:
        if metrics.is_merged(tx):
            return
    with services.database.write() as tx:
        metrics.merge(tx)


def _observe(counts: Counter[str], series: str, seconds: float) -> None:
    # The two ends can come from different machines' clocks.
    seconds = max(0.0, seconds)
    counts[f"{series}|{BUCKETS[bisect_left(BUCKETS, seconds)]}"] += 1
    counts[f"{series}|microseconds"] += round(seconds * 1e6)
