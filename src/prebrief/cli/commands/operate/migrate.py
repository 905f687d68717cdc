"""`migrate`: bring the database to this version's schema."""

import os
from typing import Annotated

import typer

from prebrief.cli.opening import opened
from prebrief.cli.output.screen import say
from prebrief.client.operator import Operator


def migrate(
    key_env: Annotated[
        str | None,
        typer.Option("--key-env", metavar="VARIABLE", help="Also accept this variable's value as an operator's key."),
    ] = None,
) -> None:
    """Migrate now. Any other command does so too when it starts, so this is for a deployment's own step."""
    with opened() as client:
        operator = Operator(client)
        if key_env is not None:
            operator.adopt_key(os.environ.get(key_env, "").strip(), key_env)
        say(f"{operator.database_name} has this version's schema.")
