"""`demo`: the bundled conversation, through the real queue, in a database that is thrown away."""

from typing import Annotated

import typer

from prebrief import demo as bundled
from prebrief import logs
from prebrief.cli.opening import opened, scratch_database
from prebrief.cli.options import AsJson
from prebrief.cli.output import screen
from prebrief.cli.output.demo_view import show_demo
from prebrief.cli.output.terminal import emit
from prebrief.schemas.errors import InputError


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then serve the inspector on the demo's data.")] = False,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="PORT", min=0, max=65_535, help="For --serve. By default, a free one."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """See it work on a bundled conversation. Needs no key or server, and leaves nothing behind."""
    if port is not None and not serve:
        raise InputError("--port is the inspector's. Add --serve.")
    with scratch_database() as url, opened(settings=bundled.settings(url)) as client:
        logs.configure(client.settings.log_format, "warning")
        client.set_profile(bundled.USER, name="Maya", timezone="Europe/London")
        with screen.progress("Building contexts"):
            contexts = list(client.run(bundled.events()))
        if as_json:
            emit(*contexts)
        else:
            show_demo(client, contexts, with_next_steps=not serve)
        if serve:
            from prebrief import api

            api.serve(client, host="127.0.0.1", port=port or 0, on_ready=_announce)


def _announce(address: str) -> None:
    screen.note(f"\nThe inspector is at {address}/  Ctrl-C stops it and removes the data.", "bold")
