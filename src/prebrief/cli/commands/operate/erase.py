"""`erase`: remove a user, a conversation or a message."""

import sys
from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output.screen import note, progress, report
from prebrief.cli.output.terminal import counted, one_line
from prebrief.schemas.errors import InputError


def erase(
    user: Annotated[str | None, typer.Option("--user", metavar="NAME", help="Erase this user.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", metavar="NAME", help="Erase this conversation.")
    ] = None,
    message: Annotated[
        str | None, typer.Option("--message", metavar="ID", help="Erase only this message of the conversation.")
    ] = None,
    everything: Annotated[bool, typer.Option("--everything", help="Erase the whole tenant.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Remove all that is held about a user, a conversation, one message or a tenant. It cannot be undone."""
    if (user is not None) + (conversation is not None) + everything != 1:
        raise InputError("Give either --user or --conversation, or --everything for the whole tenant.")
    target = f'user "{one_line(user)}"' if user is not None else f'conversation "{one_line(conversation)}"'
    target = "everything" if everything else target
    if message is not None:
        if conversation is None:
            raise InputError("--message needs --conversation.")
        target = f'message "{one_line(message)}" in {target}'
    if not yes and not _is_confirmed(f'Erase {target} of tenant "{one_line(tenant)}" for good?'):
        raise InputError("Nothing was erased. Erasure cannot be undone, so confirm it with --yes.")
    with opened_if_there(tenant) as client, progress("Erasing"):
        if conversation is not None and message is not None:
            erased = client.erase_message(conversation, message)
        else:
            erased = client.erase_tenant() if everything else client.erase(user=user, conversation=conversation)
    parts = f"{counted(erased.events, 'event')}, {counted(erased.edits, 'edit')}"
    report(f"Erased {parts} and {counted(erased.conversations, 'whole conversation')}.", erased, as_json=as_json)
    if not (erased.events or erased.edits or erased.conversations):
        note(f"Nothing was held about {target}. If that is a surprise, check the name and --tenant.", "yellow")


def _is_confirmed(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
