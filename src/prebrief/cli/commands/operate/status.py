"""`status`: the backlog and the live workers."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output.screen import Cell, clock, note, say, show, table
from prebrief.cli.output.terminal import emit
from prebrief.client.operator import Operator


def status(
    every_tenant: Annotated[bool, typer.Option("--all-tenants", help="Add up all tenants.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Show the backlog, the oldest waiting event, dead letters and live workers."""
    with opened_if_there(tenant) as client:
        found = Operator(client).status() if every_tenant else client.status()
    if as_json:
        emit(found)
        return
    rows: list[tuple[Cell, Cell]] = [
        ("Events waiting", found.backlog),
        ("Turns open", found.open_turns),
        ("Oldest wait", _duration(found.oldest_waiting_seconds)),
        ("Background jobs", found.jobs),
        ("Dead letters", found.dead_letters),
        ("Live workers", len(found.workers)),
    ]
    show(table(("", ">"), rows, header=False))
    if found.workers:
        say()
        workers = ((each.id, ", ".join(each.queues), clock(each.started_at)) for each in found.workers)
        show(table(("~worker", "~queues", "started"), workers))
    elif found.backlog or found.jobs:
        note("Work is waiting, and no worker is running. Start `prebrief worker`.", "yellow")
    if found.dead_letters:
        note("`prebrief dead list` gives the dead letters' causes.", "yellow")


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds else "none"
