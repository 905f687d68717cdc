"""The Celery app, with its queues and the settings that make it safe on a Redis that can die."""

import os
import threading
from collections.abc import Callable
from typing import Any

from celery import Celery

from prebrief.pipeline.services import Services
from prebrief.workers.queues import QUEUES, queue_name

_REDIS_OPTIONS = {
    # With it, a 5.7 worker exits if Redis dies under an unacknowledged message. Leases redeliver in its place.
    "ack_emulation": False,
    "priority_steps": [0],
    "max_retries": 1,
    "interval_start": 0,
}


class App(Celery):  # type: ignore[misc]
    """`services` is made in the process that first asks, since connections must not cross a fork."""

    def __init__(self, services: Callable[[], Services], broker: str) -> None:
        super().__init__("prebrief", set_as_current=False, fixups=[])
        self._make_services = services
        self._services_by_process: dict[int, Services] = {}
        self._making = threading.Lock()
        self.conf.update(
            task_default_queue=queue_name(QUEUES[0]),
            task_queues={queue_name(name): {} for name in QUEUES},
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_pool_limit=32,
            worker_consumer="prebrief.workers.consumer:Consumer",
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_disable_rate_limits=True,
            worker_hijack_root_logger=False,
            worker_prefetch_multiplier=1,
            **_broker(broker),
        )

    @property
    def services(self) -> Services:
        with self._making:
            if os.getpid() not in self._services_by_process:
                self._services_by_process[os.getpid()] = self._make_services()
            return self._services_by_process[os.getpid()]


def _broker(url: str) -> dict[str, Any]:
    if url.startswith("memory://"):
        own: dict[str, Any] = {"broker_transport": "prebrief.workers.memory_broker:Transport"}
        url = url.removeprefix("memory://")
    else:
        own = {"broker_transport": "prebrief.workers.redis_broker:Transport"}
        own["broker_transport_options"], url = _REDIS_OPTIONS | {"url": url}, "redis"
    # The last two outrank CELERY_BROKER_URL, which may be set for another application.
    return own | {"broker_url": url, "broker_read_url": url, "broker_write_url": url}
