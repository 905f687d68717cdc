"""`state`: what the application has set for a conversation."""

import json
from typing import Annotated, Any

import typer

from prebrief.cli.commands.memory.profile import show_pairs
from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson, Conversation, Tenant
from prebrief.cli.output.screen import note
from prebrief.cli.output.terminal import emit, one_line
from prebrief.schemas.errors import InputError


def state(
    conversation: Conversation,
    changes: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=TEXT", help="KEY=TEXT sets text, and KEY:=JSON a number, list or object."),
    ] = None,
    unset: Annotated[list[str] | None, typer.Option("--unset", metavar="KEY", help="Remove a key.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Show or change a conversation's state: project, goals, persona and so on."""
    wanted = dict(map(_change, changes or ())) | dict.fromkeys(unset or ())
    with opened(tenant) if wanted else opened_if_there(tenant) as client:
        found = client.set_state(conversation, wanted) if wanted else client.state(conversation)
    if as_json:
        emit(found)
    elif found:
        show_pairs({key: json.dumps(value, ensure_ascii=False) for key, value in found.items()})
    else:
        note("The state is empty.")


def _change(given: str) -> tuple[str, Any]:
    key, sign, value = given.partition("=")
    if not (sign and key.removesuffix(":").strip()):
        raise InputError(f'"{one_line(given, 60)}" needs two sides. Write it as branch=main, or as issues:=[12,15].')
    if not key.endswith(":"):
        return key.strip(), value
    try:
        parsed = json.loads(value)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        raise InputError(f"{key}= must be followed by JSON. For plain text, write {key[:-1]}=TEXT.") from None
    return key[:-1].strip(), parsed
