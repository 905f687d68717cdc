"""A Celery worker for one queue, on threads of this process."""

import logging
import threading
import time
from queue import SimpleQueue
from typing import Any

from celery import bootsteps
from celery.concurrency.base import BasePool, apply_target
from celery.worker import WorkController

from prebrief.workers.app import App
from prebrief.workers.queues import queue_name

log = logging.getLogger(__name__)


class Pool(BasePool):  # type: ignore[misc]
    """Its consumer waits for a free thread, so that a busy node leaves the next task in the queue for an idle one."""

    signal_safe = False

    def on_start(self) -> None:
        self._free = threading.Semaphore(self.limit)
        self._idle = threading.Semaphore(0)
        self._tasks: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def on_apply(self, target: Any, args: Any, kwargs: Any, **options: Any) -> None:
        self._free.acquire()
        self._tasks.put((target, args, kwargs, options.get("callback"), options.get("accept_callback")))
        if not self._idle.acquire(blocking=False):
            # Unlike an executor's threads, these let the process end while a task hangs.
            self._threads.append(threading.Thread(target=self._work, name="prebrief-task", daemon=True))
            self._threads[-1].start()
        with self._free:
            pass

    def on_stop(self) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        self.app.set_current()
        while task := self._tasks.get():
            try:
                apply_target(*task)
            except BaseException as error:
                log.error("a task ended with %s", type(error).__name__)
            self._idle.release()
            self._free.release()


class ThreadWorker:
    def __init__(self, app: App, node: str, queue: str, threads: int) -> None:
        self._app, self._name, self._queue, self._threads = app, f"{queue}@{node}", queue, threads
        self._is_stopping = False
        self._worker: Any = None
        self._thread = threading.Thread(target=self._run, name=f"prebrief-{queue}", daemon=True)

    def start(self) -> None:
        self._worker = self._new_worker()
        self._thread.start()

    def stop(self) -> None:
        """Take no more tasks. The consumer's own thread then finishes those in hand and shuts the worker down."""
        self._is_stopping = True
        self._worker.consumer.blueprint.state = bootsteps.CLOSE

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _new_worker(self) -> Any:
        return WorkController(
            self._app,
            hostname=self._name,
            queues=[queue_name(self._queue)],
            pool=Pool,
            concurrency=self._threads,
            # Celery's event loop is one to a process, and a node has several workers.
            use_eventloop=False,
            prefetch_multiplier=0,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
            ready_callback=self._on_ready,
        )

    def _on_ready(self, consumer: Any) -> None:
        if self._is_stopping:
            consumer.blueprint.state = bootsteps.CLOSE

    def _run(self) -> None:
        self._app.set_current()
        while True:
            self._worker.start()
            self._worker.stop()
            if self._is_stopping:
                return
            log.error("the Celery worker %s stopped by itself, and is started again", self._name)
            time.sleep(1)
            self._worker = self._new_worker()
