"""An edit near the start of a long conversation, timed until the next live context is built, and checked."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import count

from benchmarks.pipeline.history import forget
from benchmarks.pipeline.queueing import Samples
from benchmarks.pipeline.stage import Stage
from prebrief import Context

MESSAGES = 100_000
WORKERS = ("warm", "cold")

_EDITED = 10
_TEXT = "I live in {0}. Remember that the code of my gymnasium locker is {0}-7."
_QUESTION = "Where do I live, and what is the code of my gymnasium locker?"


def measure(stage: Stage) -> Samples:
    samples: Samples = defaultdict(list)
    database, towns = stage.postgres.new_database(), (f"Zarv{number}ton" for number in count())
    events = list(stage.events(0, 0, max(2 * _EDITED, stage.sized(MESSAGES // 2) * 2)))
    events[_EDITED]["text"] = _TEXT.format(town := next(towns))
    with stage.client(database) as client, stage.client(database) as worker:
        client.import_history(events)
        stage.sql(database, "VACUUM ANALYZE")

        def ask() -> Context:
            at = events[-1]["at"] + timedelta(minutes=1)
            return client.wait_for_context(client.send({"conversation": "c0", "text": _QUESTION, "at": at})[0])

        with worker.workers(queues=["assemble"]):
            _check(ask(), town)
            for kind in WORKERS * stage.rounds:
                old, town = town, next(towns)
                if kind == "cold":
                    forget(worker)
                with _timing(samples, kind):
                    client.edit("c0", events[_EDITED]["id"], _TEXT.format(town))
                    context = ask()
                _check(context, town, old)
    return samples


@contextmanager
def _timing(samples: Samples, kind: str) -> Iterator[None]:
    began, used = time.perf_counter(), time.process_time()
    yield
    samples[kind].append((time.perf_counter() - began) * 1000)
    samples[f"{kind} cpu"].append((time.process_time() - used) * 1000)


def _check(context: Context, town: str, old: str | None = None) -> None:
    request = json.dumps(context.request)
    if context.degraded:
        raise RuntimeError(f"the context was degraded: {context.degraded}")
    if _TEXT.format(town) not in request:
        raise RuntimeError(f"the request lacks the message about {town}")
    if old and old.lower() in request.lower():
        raise RuntimeError(f"the request still says {old}")
