"""`profile`, `state` and `recall`: the rest of what a context can draw on."""

import json
from typing import Annotated, Any

import typer

from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson, Conversation, Since, Tenant, Until, User
from prebrief.cli.terminal import emit, one_line
from prebrief.schemas.errors import InputError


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
        _show_pairs({"name": found.name or "(not set)", "timezone": found.timezone or "(not set)"})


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
        _show_pairs({key: json.dumps(value, ensure_ascii=False) for key, value in found.items()})
    else:
        from prebrief.cli.screen import note

        note("The state is empty.")


def recall(
    conversation: Conversation,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="A question, or some words.")],
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="The most messages to print.")] = 10,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Search a conversation as a turn would, the best match first."""
    with opened_if_there(tenant) as client:
        found = client.recall(conversation, " ".join(query), since=since, until=until, limit=limit)
    if as_json:
        for each in found:
            emit(each)
        return
    from prebrief.cli.screen import clock, note, show, table

    rows = [
        (
            each.seq,
            f"{each.score:.2f}",
            clock(each.at),
            one_line(each.speaker or each.role, 16),
            one_line(each.text, 600),
        )
        for each in found
    ]
    if rows:
        show(table((">#", ">score", "time", "from", "~text"), rows))
    else:
        note("Nothing matches.")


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


def _show_pairs(pairs: dict[str, str]) -> None:
    from prebrief.cli.screen import show, table, text

    show(table(("", "~"), ((text(one_line(key, 40), "dim"), value) for key, value in pairs.items()), header=False))
