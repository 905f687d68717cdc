"""`worker`: run a node."""

import logging
from typing import Annotated

import typer

from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import LogLevel
from prebrief.cli.probes import answer_probes
from prebrief.cli.process import tune_for_serving
from prebrief.signals import stop_signals

log = logging.getLogger(__name__)

_STUCK_SECONDS = 120


def worker(
    queues: Annotated[
        list[str] | None,
        typer.Option("--queues", metavar="A,B", help="Any of assemble, providers, model, background. By default, all."),
    ] = None,
    probe_port: Annotated[
        int | None, typer.Option("--probe-port", metavar="PORT", min=1, max=65_535, help="Answer health probes there.")
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run a complete node, for every tenant. Any number may run.

    SIGTERM or Ctrl-C lets it finish the work in hand. A second one stops it at once; no turn is lost either way.
    """
    with stop_signals() as wait_for_signal:
        from prebrief import telemetry
        from prebrief.client.operator import Operator
        from prebrief.workers.queues import ASSEMBLE, PROVIDERS, checked

        chosen = checked([name.strip().lower() for given in queues or () for name in given.split(",")])
        settings = loaded_settings(log_level)
        telemetry.configure(settings)
        if ASSEMBLE in chosen and not settings.redis_url:
            # With no Redis, no other node could take the providers' tasks that this one sends.
            chosen = checked([*chosen, PROVIDERS])
        with opened(settings=settings) as client, client.workers(queues=chosen):
            tune_for_serving()
            operator = Operator(client)
            if probe_port:
                answer_probes(probe_port, lambda: operator.silent_seconds < _STUCK_SECONDS)
            fields = {
                "queues": ",".join(chosen),
                "database": operator.database_name,
                "redis": "shared" if settings.redis_url else "embedded",
                "reply": settings.reply,
            }
            if settings.assistants:
                declared = settings.assistants.items()
                fields["assistants"] = ",".join(f"{name}:{own.reply or settings.reply}" for name, own in declared)
            log.info("worker ready %s", " ".join(f"{k}={v}" for k, v in fields.items()), extra={"fields": fields})
            wait_for_signal(lambda: operator.failure)
            log.info("worker draining for at most %g s; signal again to stop at once", settings.worker.drain_seconds)
        if operator.failure:
            raise operator.failure
        log.info("worker stopped")
