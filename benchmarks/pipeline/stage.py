"""What every measurement stands on: real servers, text that never repeats, and worker processes."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.recall.locomo import Chat
from prebrief import Client, Settings
from tests.support.servers import PostgresServer, RedisServer, eventually

BUDGET = 4000
ROOT = Path(__file__).parents[2]

_START = datetime(2020, 1, 1, tzinfo=UTC)
_SESSION_MESSAGES = 22
_LEAST_WORDS = 14


@dataclass
class Stage:
    postgres: PostgresServer
    redis: RedisServer
    folder: Path
    chats: list[Chat]
    rounds: int
    scale: float
    """Below 1, a smaller workload that only shows the benchmark running."""

    def sized(self, count: int) -> int:
        return max(2, round(count * self.scale))

    @cached_property
    def _followers(self) -> dict[str, list[str]]:
        followers = defaultdict(list)
        for message in (message for chat in self.chats for message in chat.messages):
            for word, following in pairwise(["", *message.text.split(), ""]):
                followers[word].append(following)
        return followers

    def text(self, chance: random.Random) -> str:
        """Words follow each other as often as they do in the chats, but no message is said twice."""
        words, word = [], ""
        while (word := chance.choice(self._followers[word])) or len(words) < _LEAST_WORDS:
            words += [word] * bool(word)
            if len(words) >= _LEAST_WORDS and word.endswith((".", "!", "?")) and chance.random() < 0.25:
                break
        return " ".join(words)

    def events(self, conversation: int, first: int, count: int) -> Iterator[dict[str, Any]]:
        """A stretch of an endless chat, with a session a day."""
        for number in range(first, first + count):
            days, place = divmod(number, _SESSION_MESSAGES)
            yield {
                "conversation": f"c{conversation}",
                "id": f"m{number}",
                "role": "assistant" if number % 2 else "user",
                "speaker": ("Caroline", "Melanie")[number % 2],
                "text": self.text(random.Random(conversation << 32 | number)),
                "at": _START + timedelta(days=days, seconds=30 * place),
            }

    def client(self, database: str, *, budget: int = BUDGET, shared: bool = True) -> Client:
        redis = self.redis.url if shared else None
        return Client(
            Settings.model_validate({"database_url": database, "redis_url": redis, "policy": {"budget": budget}})
        )

    def sql(self, database: str, statement: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(database, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def copy_of(self, database: str) -> Iterator[str]:
        """Every contender starts from the same histories, and an empty Redis."""
        self.sql(
            self.postgres.url(), f"CREATE DATABASE trial TEMPLATE {database.rpartition('/')[2]} STRATEGY file_copy"
        )
        self.redis.connect().flushall()
        try:
            yield self.postgres.url("trial")
        finally:
            self.sql(self.postgres.url(), "DROP DATABASE trial WITH (FORCE)")

    @contextmanager
    def running(
        self, database: str, commands: Sequence[Sequence[str]], *, settings: str = "", cores: Sequence[int] = ()
    ) -> Iterator[list[psutil.Process]]:
        """Python processes, once each has said that it is ready. `cores` pins them, one core each."""
        config = self.folder / "prebrief.toml"
        config.write_text(f"{settings}\n[policy]\nbudget = {BUDGET}\n")
        environment = os.environ | {
            "PREBRIEF_CONFIG": str(config),
            "PREBRIEF_DATABASE_URL": database,
            "PREBRIEF_REDIS_URL": self.redis.url,
            "PYTHONPATH": str(ROOT),
            "OPENBLAS_NUM_THREADS": "1",
        }
        logs = [self.folder / f"process-{number}.log" for number in range(len(commands))]
        processes = []
        try:
            for number, (command, log) in enumerate(zip(commands, logs, strict=True)):
                pin = ["taskset", "-c", str(cores[number])] if cores else []
                with log.open("w") as output:
                    arguments = [*pin, sys.executable, *command]
                    processes.append(
                        psutil.Popen(
                            arguments,
                            env=environment,
                            cwd=self.folder,
                            stdout=output,
                            stderr=subprocess.STDOUT,
                            start_new_session=True,
                        )
                    )
            eventually(lambda: all("ready" in log.read_text() for log in logs), 120, 0.1)
            yield processes
        finally:
            for process in processes:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    @contextmanager
    def servers_on(self, cores: Sequence[int]) -> Iterator[None]:
        self._pin_servers(cores)
        try:
            yield
        finally:
            self._pin_servers(sorted(os.sched_getaffinity(0)))

    def _pin_servers(self, cores: Sequence[int]) -> None:
        for server in (self.postgres, self.redis):
            for process in family(psutil.Process(server.process.pid)):
                if process.is_running():
                    process.cpu_affinity(list(cores))

    def wait_for_turns(self, database: str, count: int) -> None:
        with psycopg.connect(database, autocommit=True) as connection:
            built = "SELECT count(*) FROM turns WHERE state = 'closed'"
            while connection.execute(built).fetchall()[0][0] < count:
                if connection.execute("SELECT 1 FROM turns WHERE state = 'dead'").fetchall():
                    raise RuntimeError("a turn became a dead letter")
                time.sleep(0.25)


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(member.cpu_times()[:4]) for process in processes for member in family(process))
