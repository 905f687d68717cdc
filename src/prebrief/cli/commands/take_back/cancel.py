"""`cancel`: stop an open turn."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output.screen import report
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Accepted


def cancel(
    turn: Annotated[str | None, typer.Argument(metavar="TURN", help="A turn's id.")] = None,
    conversation: Annotated[str | None, typer.Option("--conversation", metavar="NAME", help="With --message.")] = None,
    message: Annotated[
        str | None, typer.Option("--message", metavar="ID", help="Cancel this event's turn, even before it begins.")
    ] = None,
    text: Annotated[
        str | None, typer.Option("--text", metavar="TEXT", help="What the user has seen. It stays as the reply.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Close an open turn and stop its model call. A turn that has ended stays as it is."""
    target: str | Accepted
    if turn is not None and conversation is None and message is None:
        target = turn.strip()
    elif turn is None and conversation is not None and message is not None:
        target = Accepted(conversation=conversation, id=message, status="stored")
    else:
        raise InputError("Give either a turn, or both --conversation and --message.")
    with opened_if_there(tenant) as client:
        status = client.cancel(target, text)
    outcome = "is cancelled" if status.cancelled else "had already ended, and stays as it is"
    report(f"Turn {status.turn} {outcome}.", status, as_json=as_json)
