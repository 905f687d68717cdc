"""`result`: read part of a tool result by its handle."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import Conversation, Tenant
from prebrief.cli.output.terminal import verbatim

Line = Annotated[int | None, typer.Option(metavar="N", min=1, help="A line's number, from 1.")]


def result(
    conversation: Conversation,
    handle: Annotated[str, typer.Argument(help="As it stands where a request shortened or folded the result.")],
    search: Annotated[str | None, typer.Option(metavar="WORDS", help="Only the lines that hold these.")] = None,
    start: Line = None,
    end: Line = None,
    tenant: Tenant = "default",
) -> None:
    """Print part of a tool's full result, as the model would read it back."""
    with opened_if_there(tenant) as client:
        verbatim(client.read_result(conversation, handle, search=search, start=start, end=end) + "\n")
