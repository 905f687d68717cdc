"""A complete node: a Celery worker for each of its queues, and a dispatcher."""

import os
import socket
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from prebrief.pipeline.memory.extract_facts import extractor_named
from prebrief.pipeline.memory.recall import vectors_for
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations
from prebrief.schemas.completion import ModelError
from prebrief.schemas.event import as_event
from prebrief.schemas.plan import Scope
from prebrief.schemas.settings.general import Setup
from prebrief.workers.app import App
from prebrief.workers.dispatcher import Dispatcher
from prebrief.workers.memory_broker import broker_at
from prebrief.workers.queues import ASSEMBLE, BACKGROUND, JOB_SLOTS, MODEL, PROVIDERS, checked, spare_for
from prebrief.workers.tasks import with_tasks
from prebrief.workers.thread_worker import ThreadWorker

_EVERYTHING = Scope()
# Assembly mostly computes, so a second thread only covers the first one's waits on the database.
_ASSEMBLY_THREADS = 2
_PROVIDER_THREADS = 32


def node_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"


def warm_up(services: Services, queues: Sequence[str]) -> None:
    """Fail now on what the settings name wrongly, and load what would otherwise slow the first turn."""
    settings = services.settings
    extractor_named(settings.extractor)
    if settings.redis_url:
        services.bus.refuse_a_cluster()
    if BACKGROUND in queues and settings.channels:
        from prebrief.pipeline.adapters.channels.kinds import channels_of

        channels_of(settings)
    assistants = [settings.setup([each.layer]) for each in settings.assistants.values()]
    for policy, reply, model in (Setup(settings.policy, settings.reply), *assistants):
        providers_of(policy)
        services.counter(policy).text("Counting builds the vocabulary.")
        if ASSEMBLE in queues and policy.recall.enabled:
            vectors_for(policy.recall)
        if PROVIDERS in queues and (policy.strategy, policy.focus.decider) == ("focused", "model"):
            services.models.side.connect()
        for llm in services.models.with_fallbacks(model) if MODEL in queues and reply == "llm" else ():
            llm.connect()
    if MODEL in queues and settings.redis_url and settings.llm.model:
        # For the gateway, whose callers are told of a missing key.
        with suppress(ModelError):
            services.models.with_fallbacks(None)[0].connect()


def scope_of(services: Services, tenant: str, conversation: str | None) -> Scope:
    """Every tenant's work, or that of one conversation, which is made if need be."""
    if conversation is None:
        return _EVERYTHING
    name = as_event({"conversation": conversation, "text": ""}).conversation
    with services.database.write() as tx:
        return Scope(conversation=conversations.lock_named(tx, tenant, [name])[name].pk)


class Node:
    """One with a scope belongs to a short-lived command: its queues are its own, even where there is a Redis."""

    def __init__(self, services: Services, queues: Sequence[str] | None = None, scope: Scope = _EVERYTHING) -> None:
        self.name = node_name()
        self.queues = checked(queues)
        self._services = services
        settings, is_general = services.settings, scope == _EVERYTHING
        self._is_general = is_general
        shared, own = settings.redis_url if is_general else None, uuid.uuid4().hex
        broker = shared or f"memory://{own}"
        self._broker = None if shared else broker_at(own)
        threads = {
            ASSEMBLE: _ASSEMBLY_THREADS,
            PROVIDERS: _PROVIDER_THREADS,
            MODEL: (slots := settings.worker.model_slots) + spare_for(slots),
            BACKGROUND: JOB_SLOTS + spare_for(JOB_SLOTS),
        }
        # An app holds one choice of queues, so each worker has its own.
        self._apps = [with_tasks(App(lambda: services, broker)) for _ in range(len(self.queues) + 1)]
        self._workers = [
            ThreadWorker(app, self.name, queue, threads[queue])
            for app, queue in zip(self._apps, self.queues, strict=False)
        ]
        self._dispatcher = Dispatcher(
            self._apps[-1], self.name, self.queues, scope, is_listed=is_general, model_slots=slots
        )

    def start(self) -> Self:
        # A short-lived command needs no channel's secrets to start.
        warm_up(self._services, [queue for queue in self.queues if self._is_general or queue != BACKGROUND])
        for worker in self._workers:
            worker.start()
        self._dispatcher.start()
        return self

    def stop(self, seconds: float | None = None) -> None:
        """Finish what is in hand, for at most `seconds`. What is left goes to another node when its lease ends."""
        settings = self._services.settings
        give_up = time.monotonic() + (settings.worker.drain_seconds if seconds is None else seconds)
        self._dispatcher.drain(give_up - time.monotonic())
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.wait(max(0.3, give_up - time.monotonic()))
        for app in self._apps:
            app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
