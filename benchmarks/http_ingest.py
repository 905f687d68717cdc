"""Single posts to `prebrief serve` on PostgreSQL with fsync on, beside an empty route; then a kill -9 under load.

    python -m benchmarks.http_ingest [--seconds 20] [--rate 300]

At a fixed rate, a request's time counts from when it was due, so a stalled server cannot hide by slowing the sender.
The sender, the server, PostgreSQL and Redis share the machine.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from prebrief.pipeline.admin import keys
from tests.support.nodes import Cluster
from tests.support.servers import PostgresServer, RedisServer, eventually, free_port

CONVERSATIONS = 1000
CONNECTIONS = 32
TEXTS = (
    "Hi, is my bike ready yet? The order number is {}.",
    "Thanks. I live in Porto, so could you ship it rather than have me collect it? Ticket {}.",
    "The rear brake still rubs on every turn of the wheel, most of all downhill, as it did on ride {} last week.",
)
LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


@dataclass
class Load:
    port: int
    key: str
    is_empty: bool = False
    times: list = field(default_factory=list)
    accepted: set = field(default_factory=set)
    failures: int = 0
    idle: list = field(default_factory=list)
    numbers = itertools.count()
    chance = random.Random(1)

    def request(self):
        head = f"HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.key}\r\n"
        if self.is_empty:
            return None, f"GET /healthz {head}\r\n".encode()
        number = next(self.numbers)
        event = {"conversation": f"c{self.chance.randrange(CONVERSATIONS)}", "id": f"e{number}"}
        body = json.dumps(event | {"text": self.chance.choice(TEXTS).format(number)})
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        return event["id"], f"POST /v1/events {head}\r\n{body}".encode()

    async def ask(self, due):
        """A bare client, since httpx would take more CPU than the server does."""
        event_id, request = self.request()
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        if head[9:12] == b"202":
            self.accepted.add(event_id)
        await reader.readexactly(int(LENGTH.search(head)[1]))
        self.times.append(time.perf_counter() - due)
        self.failures += head[9:12] != (b"200" if self.is_empty else b"202")
        self.idle.append((reader, writer))

    async def at_rate(self, rate, seconds):
        due, asked = time.perf_counter(), []
        for _ in range(round(rate * seconds)):
            due += self.chance.expovariate(rate)
            await asyncio.sleep(due - time.perf_counter())
            asked.append(asyncio.create_task(self.ask(min(due, time.perf_counter()))))
        await asyncio.gather(*asked)
        self.hang_up()

    async def flat_out(self, seconds):
        async def one_connection():
            while time.perf_counter() < end:
                await self.ask(time.perf_counter())

        end = time.perf_counter() + seconds
        await asyncio.gather(*(one_connection() for _ in range(CONNECTIONS)))
        self.hang_up()

    async def until_killed(self, server, seconds):
        async def one_connection():
            with suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    await self.ask(time.perf_counter())

        asyncio.get_running_loop().call_later(seconds, server.kill)
        await asyncio.gather(*(one_connection() for _ in range(CONNECTIONS)))

    def hang_up(self):
        while self.idle:
            self.idle.pop()[1].close()


def measure(label, load, sending, server):
    process = psutil.Process(server.pid)
    began, used = time.perf_counter(), sum(process.cpu_times()[:2])
    asyncio.run(sending)
    took, used = time.perf_counter() - began, sum(process.cpu_times()[:2]) - used
    times = sorted(load.times)
    p50, p99 = (1000 * times[int(share * (len(times) - 1))] for share in (0.5, 0.99))
    figures = f"{len(times) / took:,.0f} | {p50:.1f} | {p99:.1f} | {1000 * used / len(times):.2f} | {load.failures}"
    print(f"| {label} | {figures} |", flush=True)


def run(cluster, rate, seconds):
    port, key = free_port(), keys.create(cluster.client._services, "default")[1]
    server = cluster.spawn("-m", "prebrief", "serve", "--port", str(port))
    eventually(lambda: server.poll() is not None or "listening" in cluster.logs())
    assert server.poll() is None, cluster.logs()
    loads = []

    def load(is_empty=False):
        loads.append(Load(port, key, is_empty))
        return loads[-1]

    print(f"{os.cpu_count()} cores, {seconds:g} s a row, {CONVERSATIONS:,} conversations.\n")
    print("| Load | Requests a second | p50 ms | p99 ms | Server CPU ms a request | Failed |")
    print("|---|---|---|---|---|---|")
    # The worker's row comes first, while there is no backlog for it to catch up on.
    worker = cluster.start("-m", "prebrief", "worker", "--log-level", "warning")
    asyncio.run(load().at_rate(50, 2))
    measure(f"Posts, {rate} a second, beside a worker", each := load(), each.at_rate(rate, seconds), server)
    cluster.kill(worker)
    for label, is_empty in (("Empty route", True), ("Posts", False)):
        measure(f"{label}, {rate} a second", each := load(is_empty), each.at_rate(rate, seconds), server)
        measure(f"{label}, {CONNECTIONS} connections flat out", each := load(is_empty), each.flat_out(seconds), server)

    asyncio.run(load().until_killed(server, min(seconds, 3)))
    accepted = set().union(*(each.accepted for each in loads))
    lost = accepted - {row.id for row in cluster.rows("SELECT id FROM events")}
    print(
        f"\nAfter a kill -9 under load, {len(lost)} of the {len(accepted):,} events that got a 202 are not in the log."
    )
    return bool(lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rate", type=int, default=300)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, PostgresServer(durable=True) as postgres, RedisServer() as redis:
        urls = {"database_url": postgres.new_database(), "redis_url": redis.url}
        with Cluster(folder, **urls, server={"max_backlog": 10**7, "requests_per_second": 10**6}) as cluster:
            raise SystemExit(run(cluster, given.rate, given.seconds))


if __name__ == "__main__":
    main()
