"""The cluster's metrics in Prometheus's text format. All come from SQL, so every server reports the same."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from prebrief.client.operator import BUCKETS, Operator
from prebrief.schemas.completion import Ending, FailureKind
from prebrief.schemas.reports import Status
from prebrief.workers.queues import QUEUES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Kind(NamedTuple):
    help: str
    label: str | None = None
    always: tuple[str, ...] = ("",)
    """Values of the label that are reported from the start, since `increase` misses a series' first count."""


_COUNTERS = {
    "contexts": _Kind("Contexts built.", "mode", ("live", "recorded")),
    "context_tokens": _Kind("Tokens in the contexts built.", "section", ()),
    "truncated_contexts": _Kind("Contexts whose recent history does not hold every earlier message in full."),
    "degraded_contexts": _Kind("Contexts built without one or more of their parts."),
    "missing_parts": _Kind("Parts that failed or missed the deadline.", "part", ()),
    "model_replies": _Kind("Replies recorded from the model."),
    "model_endings": _Kind("Those replies, by how they ended.", "ending", ("whole", *get_args(Ending))),
    "model_fallbacks": _Kind("Those that a fallback gave."),
    "model_cache_hits": _Kind("Those whose call read from the model's prompt cache."),
    "model_tokens": _Kind(
        "Tokens of the calls for replies, as reported. The input includes the cache's reads and writes.",
        "kind",
        ("input", "output", "cache_read", "cache_write"),
    ),
    "model_errors": _Kind("Failed calls for a reply.", "kind", get_args(FailureKind)),
}
_HISTOGRAMS = {
    "stage_seconds": _Kind("Time that a turn spent in a stage.", "stage", ()),
    "context_seconds": _Kind("Time from a live event's commit to its context."),
}


class Metrics(Collector):
    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def collect(self) -> Iterator[Metric]:
        yield from _gauges(self._operator.status())
        age = self._operator.job_age()
        yield GaugeMetricFamily("prebrief_job_age_seconds", "Age of the oldest background work not yet done.", age)
        waiting = GaugeMetricFamily(
            "prebrief_outage_seconds", "How long work has waited for a service that is down.", labels=["service"]
        )
        for service, _, seconds in self._operator.waiting_out():
            waiting.add_metric([service], seconds)
        yield waiting
        totals = self._operator.counts()
        yield from (_counter(name, kind, _under(name, totals)) for name, kind in _COUNTERS.items())
        yield from (_histogram(name, kind, _under(name, totals)) for name, kind in _HISTOGRAMS.items())


def _gauges(status: Status) -> Iterator[Metric]:
    for name, text, value in (
        ("backlog_events", "Events that wait for a turn.", status.backlog),
        (
            "backlog_age_seconds",
            "Age of the oldest live event whose turn is not closed.",
            status.oldest_waiting_seconds,
        ),
        ("open_turns", "Turns being built, or awaiting an answer.", status.open_turns),
        ("pending_jobs", "Deliveries and other background work not yet done.", status.jobs),
        ("dead_letters", "Turns and jobs that kept failing, and were not retried or dropped.", status.dead_letters),
    ):
        yield GaugeMetricFamily(f"prebrief_{name}", text, value)
    workers = GaugeMetricFamily("prebrief_workers", "Nodes that are alive and serve a queue.", labels=["queue"])
    for queue in QUEUES:
        workers.add_metric([queue], sum(queue in worker.queues for worker in status.workers))
    yield workers


def _under(name: str, totals: Mapping[str, int]) -> Counter[str]:
    return Counter({key.partition("|")[2]: count for key, count in totals.items() if key.startswith(f"{name}|")})


def _counter(name: str, kind: _Kind, counts: Counter[str]) -> Metric:
    family = CounterMetricFamily(f"prebrief_{name}", kind.help, labels=[kind.label] if kind.label else [])
    for value in sorted({*kind.always, *counts}):
        family.add_metric([value] if kind.label else [], counts[value])
    return family


def _histogram(name: str, kind: _Kind, counts: Counter[str]) -> Metric:
    family = HistogramMetricFamily(f"prebrief_{name}", kind.help, labels=[kind.label] if kind.label else [])
    for value in sorted({*kind.always, *(key.rpartition("|")[0] for key in counts)}):
        running = accumulate(counts[f"{value}|{bound}"] for bound in BUCKETS)
        buckets = [(str(bound).replace("inf", "+Inf"), count) for bound, count in zip(BUCKETS, running, strict=True)]
        family.add_metric([value] if kind.label else [], buckets, counts[f"{value}|microseconds"] / 1e6)
    return family
