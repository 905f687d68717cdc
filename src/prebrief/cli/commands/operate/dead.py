"""`dead`: the turns and jobs that kept failing."""

from collections.abc import Callable
from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output.screen import clock, note, report, say
from prebrief.cli.output.terminal import counted, emit, one_line
from prebrief.client import Client
from prebrief.schemas.errors import InputError

dead = typer.Typer(help="List, retry and drop the turns and jobs that kept failing.")
Letters = Annotated[list[str] | None, typer.Argument(metavar="ID", help="As `dead list` prints them.")]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter of the tenant.")]
_EVERY_LETTER = 10**9


@dead.command("list")
def list_dead(
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=_EVERY_LETTER, help="The most to print.")] = 1000,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """List the dead letters, each with its cause."""
    with opened_if_there(tenant) as client:
        letters = client.dead_letters.list(limit=limit + 1)
    for letter in letters[:limit]:
        if as_json:
            emit(letter)
        else:
            place = f" in {one_line(letter.conversation, 60)}" if letter.conversation else ""
            say(f"{letter.id}  {letter.kind}{place}, {counted(letter.attempts, 'attempt')}, {clock(letter.at)}", "bold")
            say(f"  {one_line(letter.cause, 1000)}")
    if len(letters) > limit:
        note("There are more. Raise --limit.")
    elif not letters and not as_json:
        note("No dead letters.")


@dead.command()
def retry(letters: Letters = None, every: Every = False, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Queue dead letters again. A turn whose conversation has moved on becomes a new turn."""
    with opened_if_there(tenant) as client:
        _settle(client, letters, every, client.dead_letters.retry, "retried", as_json)


@dead.command()
def drop(letters: Letters = None, every: Every = False, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Give up on dead letters. Their events stay in the history."""
    with opened_if_there(tenant) as client:
        _settle(client, letters, every, client.dead_letters.drop, "dropped", as_json)


def _settle(
    client: Client, letters: list[str] | None, every: bool, act: Callable[[str], None], done: str, as_json: bool
) -> None:
    if bool(letters) == every:
        raise InputError("Give the ids of dead letters, or --all. `prebrief dead list` prints them.")
    for letter in dict.fromkeys(letters or (each.id for each in client.dead_letters.list(limit=_EVERY_LETTER))):
        act(letter)
        report(f"{done.capitalize()} {one_line(letter)}.", {done: letter}, as_json=as_json)
