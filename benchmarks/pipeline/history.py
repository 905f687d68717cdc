"""One context as the history grows, warm and cold, beside the peers; and what a turn costs in rows and commands."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from statistics import median
from typing import Any

import psycopg

from benchmarks.pipeline import peers
from benchmarks.pipeline.queueing import Samples
from benchmarks.pipeline.stage import Stage
from prebrief import Client
from prebrief.pipeline.adapters import tokenizer
from prebrief.pipeline.steps import ingest
from prebrief.pipeline.store.database import Database

SIZES = (1000, 10_000, 100_000)
LARGE_BUDGET = 16_000

_QUESTIONS = 40
_SLOW_QUESTIONS = 5
_WARM_UP = "Where did we leave off?"
_TURNS = 64
_TABLES = {
    "message": ("events", "segments", "user_segments", "user_log", "summaries", "edits"),
    "turn": ("turns", "contexts", "pieces"),
}


def measure(stage: Stage) -> Samples:
    samples: Samples = defaultdict(list)
    databases = {size: stage.postgres.new_database() for size in SIZES}
    clients = {size: stage.client(database, shared=False) for size, database in databases.items()}
    ways: dict[str, Callable[[str], object]] = {}
    for size, client in clients.items():
        events = list(stage.events(0, 0, stage.sized(size // 2) * 2))
        client.import_history(events)
        stage.sql(databases[size], "VACUUM ANALYZE")
        samples[f"{size} bytes a message"].append(bytes_of(stage, databases[size], "message") / len(events))
        ways[str(size)] = partial(_ask, client, events[-1]["at"] + timedelta(minutes=1))

    questions = [question.text for chat in stage.chats for question in chat.questions][::3]
    rounds = [questions[number * _QUESTIONS : (number + 1) * _QUESTIONS] for number in range(stage.rounds)]
    _beside_peers(stage, rounds, samples)
    for way in ways.values():
        way(_WARM_UP)
    for asked in rounds:
        for name, way in ways.items():
            samples[name].append(median(timed(way, text) for text in asked))
    for number in range(stage.rounds):
        asked = questions[-(number + 1) * 10 :][:10]
        samples["cold"].append(
            median(timed(ways[str(SIZES[1])], text, partial(forget, clients[SIZES[1]])) for text in asked)
        )
    for size, client in clients.items():
        client.close()
        _count_turns(stage, databases[size], size, samples)
    return samples


def _beside_peers(stage: Stage, rounds: Sequence[Sequence[str]], samples: Samples) -> None:
    """Each library stores an exchange before each question, untimed, so that none can answer from memory alone."""
    size, own, others = stage.sized(SIZES[1] // 2) * 2, stage.postgres.new_database(), stage.postgres.new_database()
    with stage.client(own, budget=LARGE_BUDGET, shared=False) as client:
        contenders = {
            "large": _ours(client),
            "LlamaIndex": peers.llama_index(others, LARGE_BUDGET),
            "LangChain": peers.langchain(others, LARGE_BUDGET, client._services.counter(client.settings.policy)),
        }
        for contender in contenders.values():
            contender.store(list(stage.events(0, 0, size)))
            contender.context_for(_WARM_UP)
        for database in (own, others):
            stage.sql(database, "VACUUM ANALYZE")
        later = {name: stage.events(0, size, 2 * _QUESTIONS * len(rounds)) for name in contenders}
        for asked in rounds:
            for name, (store, context_for) in contenders.items():
                times = []
                for text in asked[: _SLOW_QUESTIONS if name == "LangChain" else None]:
                    store(list(islice(later[name], 2)))
                    times.append(timed(context_for, text))
                samples[name].append(median(times))


def _ours(client: Client) -> peers.Contender:
    newest: dict[str, Any] = {}

    def store(events: peers.Events) -> None:
        # Unlike an import, this leaves the index and the summary to the timed call, as a live turn does.
        list(ingest.store_history(client._services, client.tenant, events))
        newest.update(events[-1])

    return peers.Contender(store, lambda text: _ask(client, newest["at"] + timedelta(minutes=1), text))


def _ask(client: Client, at: object, text: str) -> None:
    context = client.preview({"conversation": "c0", "text": text, "at": at})
    if context.degraded:
        raise RuntimeError(f"the context was degraded: {context.degraded}")


def forget(client: Client) -> None:
    """As a worker that has served other conversations, and never this one."""
    client._services.cache.clear()
    for measure_text in tokenizer._loaded.values():
        memo = measure_text.__self__
        memo._young, memo._old = {}, {}


def timed(way: Callable[[str], object], text: str, before: Callable[[], None] = lambda: None) -> float:
    before()
    began = time.perf_counter()
    way(text)
    return (time.perf_counter() - began) * 1000


def bytes_of(stage: Stage, database: str, *kinds: str) -> int:
    return sum(
        stage.sql(database, f"SELECT pg_total_relation_size('{table}')")[0][0]
        for kind in kinds
        for table in _TABLES[kind]
    )


def _note_statements(database: Database, statements: list[str]) -> None:
    """As the driver gets them, less those that only begin and end a transaction."""

    class Noting(psycopg.RawCursor):
        def execute(self, sql: str, *values: Any, **options: Any) -> Any:
            statements.extend([sql] * (sql != "COMMIT"))
            return super().execute(sql, *values, binary=True, **options)

        def executemany(self, sql: str, rows: Sequence[Any], **options: Any) -> None:
            statements.append(sql)
            self.format = psycopg.pq.Format.BINARY
            super().executemany(sql, rows, **options)

    database._cursor = Noting


def _count_turns(stage: Stage, database: str, size: int, samples: Samples) -> None:
    """Turns one at a time, which is the dearest way: a batch shares most statements and commands."""
    statements: list[str] = []
    redis, first = stage.redis.connect(), stage.sized(size // 2) * 2
    with stage.client(database) as client, stage.client(database) as worker, worker.workers(queues=["assemble"]):
        client.wait_for_context(client.send(list(stage.events(0, first, 2)))[0])
        _note_statements(worker._services.database, statements)
        commands, stored = redis.info("stats")["total_commands_processed"], bytes_of(stage, database, "turn")
        for turn in range(1, _TURNS + 1):
            client.wait_for_context(client.send(list(stage.events(0, first + 2 * turn, 2)))[0])
        samples[f"{size} statements"].append(len(statements) / _TURNS)
        samples[f"{size} commands"].append((redis.info("stats")["total_commands_processed"] - commands) / _TURNS)
    samples[f"{size} bytes a turn"].append((bytes_of(stage, database, "turn") - stored) / _TURNS)
