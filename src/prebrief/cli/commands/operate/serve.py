"""`serve`: the HTTP API and the inspector."""

from typing import Annotated

import typer

from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import LogLevel
from prebrief.cli.process import tune_for_serving

Port = Annotated[int, typer.Option("--port", metavar="PORT", min=0, max=65_535, help="The port to listen on.")]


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
