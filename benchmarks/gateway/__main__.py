"""The gateway of a real `prebrief serve`: the time that it adds to a stream, and many streams at once.

It exits with 1 unless all streams were open together, and each was whole, its own, and logged once.
"""

import argparse
import asyncio
import tempfile
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy
import psutil

from benchmarks.gateway.caller import Caller
from benchmarks.gateway.model import order
from benchmarks.pipeline import report
from prebrief.pipeline.admin import keys
from tests.support.nodes import Cluster
from tests.support.servers import PostgresServer, RedisServer, eventually, free_port

EXCHANGES = 10
LONE_TOKENS, LONE_GAP = 6, 5
CROWD_TOKENS, CROWD_GAP = 50, 100


class Node(NamedTuple):
    cluster: Cluster
    processes: dict
    direct: tuple
    gateway: tuple

    def megabytes(self):
        return {name: psutil.Process(each.pid).memory_info().rss / 2**20 for name, each in self.processes.items()}


def started(cluster, model_port):
    port, key = free_port(), keys.create(cluster.client._services, "default")[1]
    cluster.spawn("-m", "benchmarks.gateway.model", str(model_port))
    processes = {"serve": cluster.spawn("-m", "prebrief", "serve", "--port", str(port))}
    if cluster.client.settings.redis_url:
        processes["worker"] = cluster.start()
    eventually(lambda: "listening" in cluster.logs() and "the model is ready" in cluster.logs())
    return Node(
        cluster, processes, (model_port, "/v1/chat/completions", ""), (port, "/openai/v1/chat/completions", key)
    )


async def one_at_a_time(node, requests):
    """Seconds, by measure and by way. The first conversation only warms the processes up."""
    samples = defaultdict(lambda: defaultdict(list))
    async with Caller(*node.direct) as direct, Caller(*node.gateway) as gateway:
        for number in range(-EXCHANGES, requests):
            if number % EXCHANGES == 0:
                history = [{"role": "system", "content": "You work in a bike shop."}]
            history.append({"role": "user", "content": order(f"lone{number}", LONE_TOKENS, LONE_GAP)})
            for way, caller in (("direct", direct), ("gateway", gateway)):
                stream = await caller.ask(f"lone{number // EXCHANGES}", history)
                if not stream.is_whole(f"lone{number}", LONE_TOKENS):
                    raise SystemExit(f"A lone stream ({way}) was not whole: {stream}")
                if number >= 0:
                    samples["To the first token"][way].append(stream.read_at[0] - stream.asked_at)
                    samples["Between tokens"][way] += [later - at for at, later in pairwise(stream.read_at)]
                    samples["A later token's way from the model"][way] += stream.delays[1:]
            history.append({"role": "assistant", "content": stream.text})
    return samples


async def all_at_once(node, count):
    """The streams by name, and each process's highest memory."""

    async def ask(name):
        async with Caller(*node.gateway) as caller:
            return await caller.ask(name, [{"role": "user", "content": order(name, CROWD_TOKENS, CROWD_GAP, count)}])

    tasks, peak = {f"crowd{n}": asyncio.create_task(ask(f"crowd{n}")) for n in range(count)}, Counter()
    while (await asyncio.wait(tasks.values(), timeout=0.1))[1]:
        peak |= Counter(node.megabytes())
    return {name: task.result() for name, task in tasks.items()}, peak


def most_open(streams):
    """A stream counts from its first token to its last, as its reader saw them."""
    changes = [(each.read_at[end], step) for each in streams if each.tokens for end, step in ((0, 1), (-1, -1))]
    return max(accumulate(step for _, step in sorted(changes)), default=0)


def percentiles(seconds):
    return numpy.percentile(seconds or [numpy.nan], [50, 99]) * 1000


def latency_rows(label, samples):
    for measure, ways in samples.items():
        direct, gateway = percentiles(ways["direct"]), percentiles(ways["gateway"])
        yield [label, measure, *(f"{p50:.1f}; {p99:.1f}" for p50, p99 in (direct, gateway, gateway - direct))]


def crowd_column(node, count):
    """The figures, and whether all was well."""
    idle = node.megabytes()
    streams, peak = asyncio.run(all_at_once(node, count))
    logged = defaultdict(list)
    for record in node.cluster.client.export():
        if "role" in record:
            logged[record["conversation"]].append(record.get("text"))
    exchanges = Counter(map(tuple, logged.values()))
    broken = [stream for name, stream in streams.items() if not stream.is_whole(name, CROWD_TOKENS)]
    for ending, times in Counter(stream.ending for stream in broken).most_common(5):
        print(f"{times} streams were not whole, and ended with: {ending}")
    counts = {
        "Open at the same moment": most_open(streams.values()),
        "Whole, and with only their own tokens": count - len(broken),
        "Logged once, as they were read": sum(
            exchanges[order(name, CROWD_TOKENS, CROWD_GAP, count), each.text] == 1 for name, each in streams.items()
        ),
    }
    spoke = [stream for stream in streams.values() if stream.tokens]
    first = percentiles([each.read_at[0] - each.asked_at for each in spoke]) / 1000
    delay = percentiles([delay for each in spoke for delay in each.delays[1:]])
    figures = {
        "To the first token, s: p50; p99": "{:.1f}; {:.1f}".format(*first),
        "A later token's way from the model, ms: p50; p99": "{:,.0f}; {:,.0f}".format(*delay),
        "Memory before, MB": ", ".join(f"`{name}` {size:.0f}" for name, size in idle.items()),
        "Highest memory, MB": ", ".join(f"`{name}` {size:.0f}" for name, size in peak.items()),
    }
    return {name: str(value) for name, value in counts.items()} | figures, set(counts.values()) == {count}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--requests", type=int, default=200, help="lone requests, each way")
    given = parser.parse_args()
    rows, columns = [], {}
    with PostgresServer(durable=True) as postgres, RedisServer() as redis:
        servers = {"database_url": postgres.new_database(), "redis_url": redis.url}
        for label, urls in (("No servers", None), ("PostgreSQL and Redis", servers)):
            with tempfile.TemporaryDirectory() as folder:
                llm = {"base_url": f"http://127.0.0.1:{(port := free_port())}/v1", "model": "stand-in"}
                with Cluster(folder, llm=llm, **urls or {"database_url": f"sqlite:///{folder}/bench.db"}) as cluster:
                    node = started(cluster, port)
                    rows += latency_rows(label, asyncio.run(one_at_a_time(node, given.requests)))
                    columns[label], is_well = crowd_column(node, given.streams)
                    if not is_well:
                        warnings = [line for line in cluster.logs().splitlines() if " INFO " not in line]
                        raise SystemExit("\n".join([*warnings[-10:], f"{label}: {columns[label]}"]))
    tables = {
        "gateway time": report.table(("With", "p50; p99, ms", "Direct", "Gateway", "Added"), rows),
        "gateway streams": report.table(
            (f"{given.streams} streams", *columns),
            [[name, *(column[name] for column in columns.values())] for name in columns[label]],
        ),
    }
    print(*tables.values(), sep="\n\n")


if __name__ == "__main__":
    main()
