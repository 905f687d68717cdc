"""Send work to the queues."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from kombu.exceptions import BatchPublishError, OperationalError
from redis import RedisError

from prebrief.pipeline.providers.registry import CORE_BRANCHES
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Batch, Claim
from prebrief.schemas.policy import Policy
from prebrief.workers import memory_broker
from prebrief.workers.app import App
from prebrief.workers.queues import ASSEMBLE, PROVIDERS, queue_name


def begin(app: App, policy: Policy, batch: Batch) -> None:
    """The focused strategy decides first. A model's decision waits on I/O, so it keeps off the assembly queue."""
    if policy.strategy != "focused":
        fan_out(app, batch)
        return
    with _producer(app) as producer:
        _send(app, producer, "decide", PROVIDERS if policy.focus.decider == "model" else ASSEMBLE, batch)


def fan_out(app: App, batch: Batch) -> None:
    """A group of parallel tasks, with no chord: the last branch to report sends the join."""
    app.services.bus.open_batch(batch.id, [claim.pk for claim in batch.claims])
    # Those that wait on I/O go first, so that their waiting overlaps the others' work.
    with _producer(app) as producer, producer.batch():
        for branch in sorted(batch.branches, key=lambda branch: branch in CORE_BRANCHES):
            task, queue = (branch, ASSEMBLE) if branch in CORE_BRANCHES else ("provider", PROVIDERS)
            _send(app, producer, task, queue, batch, branch)


def send_join(app: App, batch: Batch) -> None:
    with _producer(app) as producer:
        _send(app, producer, "join", ASSEMBLE, batch)


def send_each(app: App, task: str, queue: str, claims: Sequence[Claim]) -> None:
    """For work that waits on the network, where one slow call must not hold up another."""
    with _producer(app) as producer, producer.batch():
        for claim in claims:
            _send(app, producer, task, queue, [claim])


def batches_in_queue(app: App) -> set[str]:
    """Those with a task that waits for a thread of assembly. The dispatchers' cap keeps this queue short."""
    with _producer(app) as producer:
        channel, queue = producer.channel, queue_name(ASSEMBLE)
        if isinstance(channel, memory_broker.Channel):
            messages = channel.waiting(queue)
        else:
            with channel.conn_or_acquire() as redis:
                messages = [orjson.loads(message) for message in redis.lrange(queue, 0, -1)]
    return {message["headers"].get("group") for message in messages}


@contextmanager
def _producer(app: App) -> Iterator[Any]:
    try:
        with app.producer_or_acquire() as producer:
            yield producer
    except (BatchPublishError, OperationalError, RedisError, OSError) as error:
        raise UnavailableError(f"Redis did not take a task: {error}") from error


def _send(app: App, producer: Any, task: str, queue: str, *arguments: object) -> None:
    group = arguments[0].id if isinstance(arguments[0], Batch) else None
    options = {"queue": queue_name(queue), "group_id": group, "ignore_result": True, "argsrepr": "(ids)"}
    app.send_task(f"prebrief.{task}", arguments, producer=producer, **options)
