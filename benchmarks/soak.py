"""A worker's memory over many events, and Redis's size afterwards: python -m benchmarks.soak [--events 50000]

Conversations come and go, as in production. The cache is small, so that it is full early and cannot hide a leak.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

import psutil

from benchmarks.chaos.traffic import user_events
from tests.support.model_server import ModelServer
from tests.support.nodes import Cluster
from tests.support.servers import PostgresServer, RedisServer, eventually

AT_ONCE = 100
EVENTS_A_CONVERSATION = 50
SAMPLES = 10
WARM_AFTER = 2
"""Samples."""
MOST_GROWTH = 0.05
MOST_BYTES_LEFT = 4096
MEGABYTE = 2**20


def waves(count):
    """One event for each of the conversations that are live, so that every event gets a turn of its own."""
    texts = (event["text"] for event in user_events(1, count, AT_ONCE))
    for wave in range(count // AT_ONCE):
        names = [f"c{seat}-{(wave + seat) // EVENTS_A_CONVERSATION}" for seat in range(AT_ONCE)]
        yield [{"conversation": name, "text": next(texts)} for name in names]


def redis_size(redis):
    keys = redis.keys()
    return len(keys), sum(redis.memory_usage(key, samples=0) or 0 for key in keys), redis.info()["used_memory"]


def soak(cluster, redis, events):
    client, worker = cluster.client, psutil.Process(cluster.start().pid)
    idle, fullest, memory = redis_size(redis), (0, 0, 0), []
    print("| Events | Worker's resident memory, MB | Threads | Open files |\n|---|---|---|---|")
    for number, wave in enumerate(waves(events), 1):
        client.send(wave)
        eventually(lambda: not (status := client.status()).backlog and not status.open_turns, 600, pause=0.1)
        if number * AT_ONCE >= events * (len(memory) + 1) / SAMPLES:
            memory.append(worker.memory_info().rss / MEGABYTE)
            fullest = max(fullest, redis_size(redis), key=lambda size: size[1])
            print(
                f"| {number * AT_ONCE:,} | {memory[-1]:.1f} | {worker.num_threads()} | {worker.num_fds()} |", flush=True
            )
    began = time.monotonic()
    with suppress(AssertionError):
        eventually(lambda: redis_size(redis)[1] <= idle[1] + MOST_BYTES_LEFT, 90, pause=1)
    after, waited = redis_size(redis), time.monotonic() - began
    print("\n| Redis | Keys | Bytes in keys | used_memory, MB |\n|---|---|---|---|")
    for name, size in (("Idle", idle), ("Fullest sample", fullest), (f"{waited:.0f} s after the last event", after)):
        print(f"| {name} | {size[0]} | {size[1]:,} | {size[2] / MEGABYTE:.2f} |")
    growth = max(memory[WARM_AFTER:]) / memory[WARM_AFTER - 1] - 1
    ((closed,),) = cluster.rows("SELECT count(*) FROM turns WHERE state = 'closed'")
    print(f"\n{closed:,} turns closed. After the first fifth, memory grew by at most {growth:.1%}.")
    return closed == events and growth <= MOST_GROWTH and after[1] <= idle[1] + MOST_BYTES_LEFT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000, help=f"a multiple of {AT_ONCE * SAMPLES}")
    parser.add_argument("--reply", choices=("none", "llm"), default="none", help="llm calls a loopback model")
    parser.add_argument("--cache-megabytes", type=int, default=8)
    options = parser.parse_args()
    if options.events <= 0 or options.events % (AT_ONCE * SAMPLES):
        parser.error(f"--events must be a multiple of {AT_ONCE * SAMPLES}")
    with ExitStack() as stack:
        redis, postgres = stack.enter_context(RedisServer()), stack.enter_context(PostgresServer())
        cluster = Cluster(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="prebrief-soak-")),
            database_url=postgres.new_database(),
            redis_url=redis.url,
            reply=options.reply,
            llm={"base_url": stack.enter_context(ModelServer(record=False)).base_url, "model": "test-model"},
            policy={"budget": 1000},
            worker={"cache_megabytes": options.cache_megabytes},
            retention={"watch_seconds": 10},
        )
        return 0 if soak(stack.enter_context(cluster), redis.connect(), options.events) else 1


if __name__ == "__main__":
    sys.exit(main())
