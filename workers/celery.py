"""For plain Celery: `celery -A prebrief.workers.celery worker`. Each such worker runs a dispatcher too."""

import sys
from typing import Any

from celery import signals

from prebrief.config import load_settings
from prebrief.pipeline.services import Services
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.plan import Scope
from prebrief.workers.app import App
from prebrief.workers.dispatcher import Dispatcher
from prebrief.workers.node import node_name, warm_up
from prebrief.workers.queues import QUEUES, queue_name
from prebrief.workers.tasks import with_tasks

_settings = load_settings()
if _settings.redis_url is None:
    raise SettingsError("Plain Celery needs a broker. Set PREBRIEF_REDIS_URL, or run `prebrief worker`.")

app = with_tasks(App(lambda: Services(_settings), _settings.redis_url))
_dispatchers: list[Dispatcher] = []


def _queues() -> list[str]:
    return [queue for queue in QUEUES if queue_name(queue) in app.amqp.queues.consume_from]


def _warm_up(sender: Any, **_: Any) -> None:
    """Before the fork, so that the pool's processes share what is loaded. They open their own connections."""
    if sender.app is not app:
        # Celery would only log any other exception, and this worker would then claim turns that it cannot build.
        sys.exit("prebrief cannot be included in another Celery app. Run `celery -A prebrief.workers.celery worker`.")
    services = Services(_settings)
    warm_up(services, _queues())
    services.close()


def _start_dispatcher(sender: Any, **_: Any) -> None:
    slots = min(
        _settings.worker.model_slots, max(1, sender.controller.concurrency - (len(_queues()) > 1)) * 8 // 9 or 1
    )
    _dispatchers.append(Dispatcher(app, node_name(), _queues(), Scope(), is_listed=True, model_slots=slots))
    _dispatchers[-1].start()


def _stop_dispatcher(**_: Any) -> None:
    while _dispatchers:
        _dispatchers.pop().drain(0)


signals.worker_init.connect(_warm_up)
signals.worker_ready.connect(_start_dispatcher)
signals.worker_shutting_down.connect(_stop_dispatcher)
