"""`recall`: search a conversation."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Conversation, Since, Tenant, Until
from prebrief.cli.output.screen import clock, show_rows
from prebrief.cli.output.terminal import emit, one_line


def recall(
    conversation: Conversation,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="A question, or some words.")],
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="The most messages to print.")] = 10,
    here: Annotated[bool, typer.Option("--here", help="Leave out the user's other conversations.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Search the past as a turn of this conversation would, the best match first."""
    with opened_if_there(tenant) as client:
        words = " ".join(query)
        found = client.recall(
            conversation, words, since=since, until=until, limit=limit, scope="conversation" if here else None
        )
    if as_json:
        emit(*found)
        return
    rows = [
        (
            each.seq if each.conversation == conversation else f"{each.seq} in {each.conversation}",
            f"{each.score:.2f}",
            clock(each.at),
            one_line(each.speaker or each.role, 16),
            one_line(each.text, 600),
        )
        for each in found
    ]
    show_rows((">#", ">score", "time", "from", "~text"), rows, if_none="Nothing matches.")
