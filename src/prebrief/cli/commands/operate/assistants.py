"""`assistants`: a tenant's assistants and their versions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from prebrief.cli.assistant_file import read_assistant
from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Since, Tenant, Until
from prebrief.cli.output.difference_view import show_difference
from prebrief.cli.output.screen import clock, progress, report, show_rows
from prebrief.cli.output.terminal import emit, one_line
from prebrief.schemas.assistants import AssistantVersion

assistants = typer.Typer(help="Store, list, compare and roll back a tenant's assistants.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The assistant's name.")]


@assistants.command()
def put(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON or TOML; - is standard input.")],
    share: Annotated[
        float | None, typer.Option(metavar="PART", help="Only this part of new conversations gets it: 0.1.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Store a new version, from a file with any of model, reply and policy."""
    settings = read_assistant(file, name)
    with opened(tenant) as client:
        _report_stored(client.assistants.put(name, settings, share=share), as_json)


@assistants.command("list")
def list_assistants(as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the newest version of each assistant."""
    with opened_if_there(tenant) as client:
        _show(client.assistants.list(), as_json)


@assistants.command()
def versions(name: Name, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List an assistant's versions, oldest first."""
    with opened_if_there(tenant) as client:
        _show(client.assistants.versions(name), as_json)


@assistants.command()
def compare(
    name: Name,
    before: Annotated[int, typer.Argument(metavar="BEFORE", help="A version.")],
    after: Annotated[int, typer.Argument(metavar="AFTER", help="Another.")],
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many changed turns to list.")] = 10,
    conversation: OnlyConversation = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Build the assistant's past turns under two versions, and report the difference. Calls no model."""
    with opened_if_there(tenant) as client, progress("Comparing"):
        found = client.assistants.compare(
            name, before, after, top=top, conversation=conversation, since=since, until=until
        )
    if as_json:
        emit(found)
    else:
        show_difference(found)


@assistants.command()
def rollback(
    name: Name,
    version: Annotated[
        int | None,
        typer.Argument(metavar="VERSION", help="By default, the last that all conversations had before the newest."),
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Store an earlier version again, as the newest, for every conversation."""
    with opened_if_there(tenant) as client:
        _report_stored(client.assistants.rollback(name, version), as_json)


def _report_stored(stored: AssistantVersion, as_json: bool) -> None:
    report(f"Stored version {stored.version} of {stored.name}, for {_reach(stored)}.", stored, as_json=as_json)


def _reach(version: AssistantVersion) -> str:
    return "every conversation" if version.share is None else f"{100 * version.share:g}% of new conversations"


def _show(found: Sequence[AssistantVersion], as_json: bool) -> None:
    if as_json:
        emit(*found)
        return
    rows = [
        (
            each.name,
            each.version,
            clock(each.at) if each.at else "in the settings",
            _reach(each),
            one_line(each.settings.get("policy", {}).get("persona") or "", 60),
        )
        for each in found
    ]
    headings = ("assistant", ">version", "stored", "for", "~persona")
    show_rows(headings, rows, if_none="No assistants. `prebrief assistants put` stores one.")
