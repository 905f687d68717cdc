"""`worker`, `serve` and `mcp`: the commands that run until they are stopped."""

import logging
from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated

import typer

from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import LogLevel, Tenant
from prebrief.cli.process import stop_signals, tune_for_serving
from prebrief.schemas.errors import SettingsError

log = logging.getLogger(__name__)

Port = Annotated[int, typer.Option("--port", metavar="PORT", min=0, max=65_535, help="The port to listen on.")]


def worker(
    queues: Annotated[
        list[str] | None,
        typer.Option("--queues", metavar="A,B", help="Any of assemble, providers, model, background. By default, all."),
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run a complete node, for every tenant. Any number may run.

    SIGTERM or Ctrl-C lets it finish the work in hand. A second one stops it at once; no turn is lost either way.
    """
    with stop_signals() as wait_for_signal:
        from prebrief import telemetry
        from prebrief.workers.queues import ASSEMBLE, PROVIDERS, checked

        chosen = checked([name.strip().lower() for given in queues or () for name in given.split(",")])
        settings = loaded_settings(log_level)
        telemetry.configure(settings)
        if ASSEMBLE in chosen and not settings.redis_url:
            # With no Redis, no other node could take the providers' tasks that this one sends.
            chosen = checked([*chosen, PROVIDERS])
        with opened(settings=settings) as client, client.workers(queues=chosen):
            tune_for_serving()
            fields = {
                "queues": ",".join(chosen),
                "database": str(client._services.database),
                "redis": "shared" if settings.redis_url else "embedded",
                "reply": settings.reply,
            }
            log.info("worker ready %s", " ".join(f"{k}={v}" for k, v in fields.items()), extra={"fields": fields})
            wait_for_signal()
            log.info("worker draining for at most %g s; signal again to stop at once", settings.worker.drain_seconds)
        log.info("worker stopped")


def serve(
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Any but loopback needs an API key first.")
    ] = "127.0.0.1",
    port: Port = 8000,
    log_level: LogLevel = "info",
) -> None:
    """Serve the HTTP API and the inspector. With no Redis URL, run the workers too."""
    from prebrief import api

    with opened(settings=loaded_settings(log_level)) as client:
        api.serve(client, host=host, port=port, on_ready=lambda _: tune_for_serving())


def mcp(tenant: Tenant = "default", log_level: LogLevel = "warning") -> None:
    """Run the MCP server on standard input and output."""
    if find_spec("mcp") is None:
        raise SettingsError('The MCP server needs the extra "mcp". Run: pip install "prebrief[mcp]"')
    from prebrief import mcp_server

    with opened(tenant, loaded_settings(log_level)) as client, suppress(KeyboardInterrupt):
        mcp_server.serve(client)
