"""`doctor`: check an installation."""

from typing import Annotated

import typer

from prebrief.cli.doctor_checks import examine
from prebrief.cli.options import AsJson
from prebrief.cli.output.screen import note, progress, show, table, text
from prebrief.cli.output.terminal import counted, emit

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "bold red"}


def doctor(
    call_model: Annotated[bool, typer.Option(help="Whether to send the model one short request.")] = True,
    as_json: AsJson = False,
) -> None:
    """Check settings, providers, database, Redis, vocabulary and model. Exits 1 if any fails."""
    with progress("Checking"):
        findings = list(examine(call_model=call_model))
    if as_json:
        emit(*(finding._asdict() for finding in findings))
    else:
        rows = ((text(each.status, _STYLES[each.status]), each.check, each.detail) for each in findings)
        show(table(("", "", "~"), rows, header=False))
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        note(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}.", "red")
        raise typer.Exit(1)
