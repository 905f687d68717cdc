"""`run`: build contexts for recorded traffic."""

from contextlib import closing
from typing import Annotated

import typer

from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import AsJson, Budget, File, LogLevel, Tenant
from prebrief.cli.output import context_view, import_report, screen
from prebrief.cli.output.terminal import counted, emit
from prebrief.cli.read_options import with_read_options
from prebrief.importers import Reading, ReadOptions
from prebrief.schemas.errors import InputError


@with_read_options
def run(
    file: File,
    budget: Budget = None,
    inline: Annotated[bool, typer.Option("--inline", help="Build in this thread, with no queue.")] = False,
    log_level: LogLevel = "warning",
    as_json: AsJson = False,
    tenant: Tenant = "default",
    *,
    options: ReadOptions,
) -> None:
    """Build a context for each message of recorded traffic. Calls no model.

    Each context sees only what precedes it in the file. A second run prints the stored ones.
    """
    settings = loaded_settings(log_level)
    with Reading([file], options) as reading, screen.progress("Building contexts", is_streaming=True) as advance:
        check_file(reading)
        # A round of several tool results makes one turn, so the total can be a little high.
        most = reading.roles["user"] + reading.roles["tool"]
        with (
            opened(tenant, settings) as client,
            closing(screen.counting(client.run(reading, budget=budget, inline=inline), advance, most)) as contexts,
        ):
            if as_json:
                for context in contexts:
                    emit(context)
                return
            count = context_view.list_contexts(contexts)
    hint = " `prebrief show TURN` explains one." if count else " Only users' messages and tool results get one."
    screen.note(f"{counted(count, 'context')}.{hint}")


def check_file(reading: Reading) -> None:
    """Before the database is opened, so that a bad file does not even make one."""
    try:
        for _ in reading:
            pass
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. Nothing was stored.") from None
    import_report.warn(reading)
