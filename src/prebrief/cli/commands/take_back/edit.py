"""`edit`: change a message's text."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Conversation, MessageId, Tenant
from prebrief.cli.output.screen import report
from prebrief.cli.output.terminal import one_line


def edit(
    conversation: Conversation,
    message: MessageId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The new text.")],
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Change the text that later turns read of a message. What followed it stays."""
    with opened_if_there(tenant) as client:
        client.edit(conversation, message, text)
    report(f"Edited {one_line(message)}.", {"edited": message}, as_json=as_json)
