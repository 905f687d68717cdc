"""The tasks. Each only decodes ids and calls a step; none retries, since an expired lease brings its work back."""

import logging
from typing import Any

from celery import Task

from prebrief.pipeline.admin.expire import expire
from prebrief.pipeline.providers.registry import CORE_BRANCHES
from prebrief.pipeline.steps import focus, gather, join, respond, run_job
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Batch, Claim
from prebrief.workers import enqueue
from prebrief.workers.app import App

log = logging.getLogger(__name__)


class StepTask(Task):  # type: ignore[misc]
    app: App

    def __call__(self, *arguments: Any) -> None:
        try:
            self.run(*arguments)
        except UnavailableError as error:
            log.warning("%s will be tried again when its lease ends: %s", self.name, error)


def _decide(task: StepTask, encoded: list[Any]) -> None:
    batch = _batch(encoded)
    focus.decide(task.app.services, batch)
    enqueue.fan_out(task.app, batch)


def _branch(task: StepTask, encoded: list[Any], branch: str) -> None:
    batch = _batch(encoded)
    if gather.gather(task.app.services, batch, branch):
        enqueue.send_join(task.app, batch)


def _join(task: StepTask, encoded: list[Any]) -> None:
    join.join(task.app.services, _batch(encoded))


def _respond(task: StepTask, claims: list[list[int]]) -> None:
    for claim in claims:
        respond.respond(task.app.services, Claim(*claim))


def _job(task: StepTask, claims: list[list[int]]) -> None:
    for claim in claims:
        run_job.run_job(task.app.services, Claim(*claim), {"expire": expire})


def _batch(encoded: list[Any]) -> Batch:
    return Batch(encoded[0], [Claim(*claim) for claim in encoded[1]], encoded[2])


def with_tasks(app: App) -> App:
    """The names are fixed, so that moving a module strands no queued work."""
    bodies = dict.fromkeys((*CORE_BRANCHES, "provider"), _branch) | {"join": _join, "respond": _respond, "job": _job}
    bodies["decide"] = _decide
    for name, body in bodies.items():
        app.task(body, name=f"prebrief.{name}", base=StepTask, bind=True, shared=False, typing=False)
    return app
