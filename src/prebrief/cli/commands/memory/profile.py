"""`profile`: a user's name and time zone."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson, Tenant, User
from prebrief.cli.output.screen import show, table, text
from prebrief.cli.output.terminal import emit, one_line


def profile(
    user: User,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="What to call them; '' clears it.")] = None,
    timezone: Annotated[
        str | None, typer.Option("--timezone", metavar="ZONE", help="Such as Europe/Lisbon; '' clears it.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Show or set a user's name and time zone."""
    is_change = name is not None or timezone is not None
    with opened(tenant) if is_change else opened_if_there(tenant) as client:
        found = client.set_profile(user, name=name, timezone=timezone) if is_change else client.profile(user)
    if as_json:
        emit(found)
    else:
        show_pairs({"name": found.name or "(not set)", "timezone": found.timezone or "(not set)"})


def show_pairs(pairs: dict[str, str]) -> None:
    show(table(("", "~"), ((text(one_line(key, 40), "dim"), value) for key, value in pairs.items()), header=False))
