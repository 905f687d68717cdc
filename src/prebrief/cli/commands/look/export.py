"""`export`: print the log."""

from types import SimpleNamespace
from typing import Annotated, Any, cast

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import OnlyConversation, Tenant
from prebrief.cli.output import screen
from prebrief.cli.output.terminal import counted, emit, verbatim
from prebrief.importers.csv_export import write_csv
from prebrief.schemas.errors import InputError


def export(
    conversation: OnlyConversation = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="A table for spreadsheets, without edits, options or attachments.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, which is the default.")] = False,
    tenant: Tenant = "default",
) -> None:
    """Print all events in log order, in the form that import reads."""
    if as_csv and as_json:
        raise InputError("Give --csv or --json, but not both.")
    with opened_if_there(tenant) as client, screen.progress("Exporting", is_streaming=True) as advance:
        records = screen.counting(client.export(conversation), advance)
        if not as_csv:
            for record in records:
                emit(record)
            return
        edits = write_csv(records, cast(Any, SimpleNamespace(write=verbatim)))
    if edits:
        screen.note(f"Left out {counted(edits, 'edit')}. An export without --csv has them.")
