"""Throughput under a backlog, latency when idle, and what a second worker adds."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median, quantiles

import psutil

from benchmarks.pipeline.stage import Stage, cpu_seconds
from tests.support.model_server import ModelServer

Samples = dict[str, list[float]]

HISTORY = 600
WORKER = ["-m", "prebrief", "worker"]
CONTENDERS = {
    "ours": [WORKER, WORKER],
    "chord": [
        ["-m", "celery", "-A", "benchmarks.pipeline.chord", "worker", "--concurrency", "2", "--loglevel", "info"],
        ["-m", "benchmarks.pipeline.chord"],
    ],
    "direct": [["-m", "benchmarks.pipeline.direct"]] * 2,
}

_TURNS_EACH = 3
_IDLE_EVENTS = 200
_MODEL_SECONDS = 2.0


def _histories(stage: Stage) -> tuple[str, Samples]:
    samples: Samples = defaultdict(list)
    database, count = stage.postgres.new_database(), stage.sized(200)
    with stage.client(database, shared=False) as client:
        events = [event for number in range(count) for event in stage.events(number, 0, HISTORY)]
        began = time.perf_counter()
        client.import_history(events)
        samples["import"].append(len(events) / (time.perf_counter() - began))
    stage.sql(database, "VACUUM ANALYZE")
    return database, samples


def measure(stage: Stage) -> Samples:
    database, samples = _histories(stage)
    for _ in range(stage.rounds):
        for name, commands in CONTENDERS.items():
            _trial(stage, database, name, commands, samples, idle=True)
    return samples


def scaling(stage: Stage) -> Samples:
    database, samples = _histories(stage)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    for _ in range(stage.rounds):
        _trial(stage, database, "two pinned", [WORKER] * 2, samples, cores=[first, second])
        _trial(stage, database, "one pinned", [WORKER], samples, cores=[first])
        with stage.servers_on([first]):
            _trial(stage, database, "one core", [WORKER], samples, cores=[first])
    _slow_model(stage, database, samples)
    return samples


def _trial(
    stage: Stage,
    template: str,
    name: str,
    commands: Sequence[Sequence[str]],
    samples: Samples,
    *,
    cores: Sequence[int] = (),
    idle: bool = False,
) -> None:
    count = stage.sized(200)
    with (
        stage.copy_of(template) as database,
        stage.running(database, commands, cores=cores) as workers,
        stage.client(database) as client,
    ):
        # One turn each, untimed, so that no contender is measured while it loads its code.
        client.send([event for number in range(count) for event in stage.events(number, HISTORY, 2)])
        stage.wait_for_turns(database, count)
        client.send([event for number in range(count) for event in stage.events(number, HISTORY + 2, 2 * _TURNS_EACH)])
        parts = {"workers": workers} | {
            part: [psutil.Process(server.process.pid)]
            for part, server in (("Redis", stage.redis), ("PostgreSQL", stage.postgres))
        }
        spent = {part: cpu_seconds(processes) for part, processes in parts.items()}
        turns = count * _TURNS_EACH
        stage.wait_for_turns(database, count + turns)
        for part, processes in parts.items():
            samples[f"{name} cpu {part}"].append((cpu_seconds(processes) - spent[part]) * 1000 / turns)
        timed = f"SELECT * FROM turns ORDER BY pk OFFSET {count}"
        ((seconds, degraded),) = stage.sql(
            database,
            f"""SELECT max(built_at) - min(claimed_at),
            count(*) FILTER (WHERE stats NOT LIKE '%"degraded":[]%') FROM ({timed}) t""",
        )
        if degraded:
            raise RuntimeError(f"{degraded} contexts of {name} were degraded, so less work was done")
        samples[name].append(turns / seconds)
        if idle:
            waits = [
                _commit_to_publish(stage, client, number % count, number // count)
                for number in range(stage.sized(_IDLE_EVENTS))
            ]
            samples[f"{name} p50"].append(median(waits))
            samples[f"{name} p99"].append(quantiles(waits, n=100, method="inclusive")[98])
    print(f"{name}: {samples[name][-1]:.0f} contexts a second", flush=True)


def _commit_to_publish(stage: Stage, client, conversation: int, turn: int) -> float:
    """In milliseconds, from `send` returning to a blocked reader having the entry."""
    redis, stream = client._services.bus.redis, "prebrief:contexts:default"
    last = redis.xrevrange(stream, count=1)[0][0]
    events = list(stage.events(conversation, HISTORY + 2 * (1 + _TURNS_EACH + turn), 2))
    time.sleep(0.02)
    client.send(events)
    began = time.perf_counter()
    while not redis.xread({stream: last}, block=2000):
        pass
    return (time.perf_counter() - began) * 1000


def _slow_model(stage: Stage, template: str, samples: Samples) -> None:
    count = stage.sized(200)
    with ModelServer(delay=_MODEL_SECONDS, record=False) as model, stage.copy_of(template) as database:
        settings = f'reply = "llm"\n[llm]\nbase_url = "{model.base_url}"\nmodel = "slow"\n'
        with stage.running(database, [WORKER] * 2, settings=settings), stage.client(database) as client:
            sent = 0
            for turn in range(4):
                client.send([next(stage.events(number, HISTORY + 2 * turn, 1)) for number in range(count)])
                sent += count
                stage.wait_for_turns(database, sent)
        samples["in flight"].append(model.most_in_flight)
