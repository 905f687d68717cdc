"""`status`, `dead`, `rebuild` and `erase`: keep an installation healthy."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Tenant
from prebrief.cli.terminal import counted, emit, one_line
from prebrief.schemas.errors import InputError

if TYPE_CHECKING:
    from prebrief.client import Client

dead = typer.Typer(help="List, retry and drop the turns and jobs that kept failing.")

Letters = Annotated[list[str] | None, typer.Argument(metavar="ID", help="As `dead list` prints them.")]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter of the tenant.")]

_EVERY_LETTER = 10**9


def status(
    every_tenant: Annotated[bool, typer.Option("--all-tenants", help="Add up all tenants.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Show the backlog, the oldest waiting event, dead letters and live workers."""
    from prebrief.pipeline.queries import stored

    with opened_if_there(tenant) as client:
        found = stored.status(client._services, None if every_tenant else client.tenant)
    if as_json:
        emit(found)
        return
    from prebrief.cli.screen import Cell, clock, note, say, show, table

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


@dead.command("list")
def list_dead(
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=_EVERY_LETTER, help="The most to print.")] = 1000,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """List the dead letters, each with its cause."""
    from prebrief.cli.screen import clock, note, say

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


def rebuild(conversation: OnlyConversation = None, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Make the recall index, summaries and built-in facts anew from the log."""
    from prebrief.cli.screen import progress, say

    with opened_if_there(tenant) as client, progress("Rebuilding"):
        count = client.rebuild(conversation)
    if as_json:
        emit({"conversations": count})
    else:
        say(f"Rebuilt {counted(count, 'conversation')}.")


def erase(
    user: Annotated[str | None, typer.Option("--user", metavar="NAME", help="Erase this user.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", metavar="NAME", help="Erase this conversation.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Remove all that is held about a user or a conversation. It cannot be undone."""
    from prebrief.cli.screen import note, progress, say

    if (user is None) == (conversation is None):
        raise InputError("Give either --user or --conversation.")
    target = f'user "{one_line(user)}"' if user is not None else f'conversation "{one_line(conversation)}"'
    if not yes and not _is_confirmed(f'Erase {target} of tenant "{one_line(tenant)}" for good?'):
        raise InputError("Nothing was erased. Erasure cannot be undone, so confirm it with --yes.")
    with opened_if_there(tenant) as client, progress("Erasing"):
        erased = client.erase(user=user, conversation=conversation)
    if as_json:
        emit(erased)
    else:
        parts = counted(erased.events, "event"), counted(erased.edits, "edit")
        say(f"Erased {', '.join(parts)} and {counted(erased.conversations, 'whole conversation')}.")
    if not (erased.events or erased.edits or erased.conversations):
        note(f"Nothing was held about {target}. If that is a surprise, check the name and --tenant.", "yellow")


def _is_confirmed(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _settle(
    client: "Client", letters: list[str] | None, every: bool, act: Callable[[str], None], done: str, as_json: bool
) -> None:
    if bool(letters) == every:
        raise InputError("Give the ids of dead letters, or --all. `prebrief dead list` prints them.")
    for letter in dict.fromkeys(letters or (each.id for each in client.dead_letters.list(limit=_EVERY_LETTER))):
        act(letter)
        if as_json:
            emit({done: letter})
        else:
            print(f"{done.capitalize()} {one_line(letter)}.")


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds else "none"
