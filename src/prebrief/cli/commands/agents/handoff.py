"""`handoff`: a conversation as a package."""

from typing import Annotated

import typer

from prebrief.cli.commands.agents.pack import print_package
from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Conversation, Tenant, tokens


def handoff(
    conversation: Conversation,
    budget: Annotated[int, typer.Option(metavar="TOKENS", parser=tokens, help="The hard limit.")] = 4000,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Make a package from which another agent can carry a conversation on."""
    with opened_if_there(tenant) as client:
        print_package(client.handoff(conversation, budget=budget), as_json)
