"""The usual way: a stock Celery chord for each event, running the same steps on Celery's default settings."""

import os
import uuid
from functools import cache
from typing import Any

from celery import Celery, chord, signals

from prebrief import load_settings
from prebrief.cli.process import tune_for_serving, tune_for_starting
from prebrief.pipeline.providers.registry import CORE_BRANCHES
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import claim, gather, join
from prebrief.pipeline.store import nodes
from prebrief.schemas.part import as_lists, from_lists
from prebrief.schemas.plan import Batch, Claim, Scope
from prebrief.workers.node import warm_up

_IN_FLIGHT = 32

app = Celery("chord", broker=os.environ.get("PREBRIEF_REDIS_URL"), backend=os.environ.get("PREBRIEF_REDIS_URL"))


@cache
def services() -> Services:
    return Services(load_settings())


@signals.worker_init.connect
def load_before_the_fork(**_: Any) -> None:
    before = Services(load_settings())
    warm_up(before, ["assemble"])
    before.close()
    # The interpreter is tuned as in our workers, so that only the way of queueing differs.
    tune_for_starting()
    tune_for_serving()


@app.task(name="branch")
def branch(name: str, batch: str, claimed: list[int]) -> list[Any]:
    began, ended, parts = gather.collect(gather.held_turns(services(), Batch(batch, [Claim(*claimed)], [])), name)
    return [began, ended, {turn: list(map(as_lists, own)) for turn, own in parts.items()}]


@app.task(name="join")
def finish(results: list[list[Any]], batch: str, claimed: list[int]) -> None:
    gathered = {
        name: gather.Gathered(began, ended, {turn: list(map(from_lists, own)) for turn, own in parts.items()})
        for name, (began, ended, parts) in zip(CORE_BRANCHES, results, strict=True)
    }
    join.finish(services(), Batch(batch, [Claim(*claimed)], list(CORE_BRANCHES)), gathered, results[0][1])


def dispatch() -> None:
    tune_for_starting()
    tune_for_serving()
    print("ready", flush=True)
    while True:
        with services().database.read() as tx:
            room = _IN_FLIGHT - len(nodes.due_work(tx, Scope(), "chord").gathered_here())
        for claimed in claim.claim_live(services(), Scope(), "chord", room) if room > 0 else ():
            for each in claimed.claims:
                batch = uuid.uuid4().hex
                chord(branch.s(name, batch, each) for name in CORE_BRANCHES)(finish.s(batch, each))
        services().bus.wait(0.5)


if __name__ == "__main__":
    dispatch()
