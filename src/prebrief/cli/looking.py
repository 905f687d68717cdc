"""`conversations`, `turns`, `show` and `export`: read what is stored."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Tenant, WithRequest
from prebrief.cli.terminal import counted, emit, one_line, verbatim
from prebrief.schemas.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from prebrief.client import Client
    from prebrief.schemas.reports import TurnStatus

_PAGE = 500


def turns(conversation: OnlyConversation = None, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the stored contexts, oldest first."""
    with opened_if_there(tenant) as client:
        if as_json:
            for context in client.turns(conversation):
                emit(context)
            return
        from prebrief.cli import context_view, screen

        if not context_view.list_contexts(client.turns(conversation)):
            screen.note("No turns. `prebrief run` makes them from a file, and `prebrief worker` from live events.")


def show(
    turn: Annotated[str | None, typer.Argument(metavar="TURN", help="A turn's id. By default, the last.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", metavar="NAME", help="Show the last turn of this conversation.")
    ] = None,
    with_request: WithRequest = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Explain one turn: its budget, what was kept and cut, and why."""
    if turn is not None and conversation is not None:
        raise InputError("Give a turn or --conversation, but not both.")
    with opened_if_there(tenant) as client:
        context = client.turn(_last_turn(client, conversation) if turn is None else turn.strip())
        status = client.turn_status(context.turn)
    if as_json:
        emit(context)
        return
    from prebrief.cli import context_view

    context_view.show_context(context, with_request=with_request)
    _show_outcome(status)


def export(
    conversation: OnlyConversation = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="A table for spreadsheets, without the edits.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, which is the default.")] = False,
    tenant: Tenant = "default",
) -> None:
    """Print all events in log order, in the form that import reads."""
    from prebrief.cli import screen

    if as_csv and as_json:
        raise InputError("Give --csv or --json, but not both.")
    with opened_if_there(tenant) as client, screen.progress("Exporting", is_streaming=True) as advance:

        def records() -> Iterator[dict[str, Any]]:
            for done, record in enumerate(client.export(conversation), 1):
                yield record
                advance(done, None)

        if not as_csv:
            for record in records():
                emit(record)
            return
        from prebrief.importers.csv_export import write_csv

        edits = write_csv(records(), cast(Any, SimpleNamespace(write=verbatim)))
    if edits:
        screen.note(f"Left out {counted(edits, 'edit')} of facts, profiles or state. An export without --csv has them.")


def conversations(as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the conversations, with their users."""
    from prebrief.cli import screen

    with opened_if_there(tenant) as client:
        if as_json:
            for found in _conversations(client):
                emit(found)
            return
        rows = [
            (one_line(each["conversation"], 512), each["messages"], one_line(", ".join(each["users"])))
            for each in _conversations(client)
        ]
    if rows:
        screen.show(screen.table(("~conversation", ">messages", "~users"), rows))
    else:
        screen.note("No conversations. `prebrief import FILE` loads some.")


def _conversations(client: "Client") -> Iterator[dict[str, Any]]:
    from prebrief.pipeline.store import conversations as stored

    after = 0
    while True:
        with client._services.database.read() as tx:
            rows = stored.page(tx, client.tenant, after, _PAGE)
            users = stored.member_names(tx, [row.pk for row in rows])
        yield from ({"conversation": row.name, "messages": row.head, "users": users.get(row.pk, [])} for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].pk


def _last_turn(client: "Client", conversation: str | None) -> str:
    from prebrief.pipeline.store import newest

    pk = None if conversation is None else client._conversation(conversation).pk
    with client._services.database.read() as tx:
        found = newest.built_turn(tx, client.tenant, pk)
    if found is None:
        raise NotFoundError("There is no turn yet. `prebrief preview` shows what the next message would get.")
    return found


def _show_outcome(status: "TurnStatus") -> None:
    from prebrief.cli import screen

    if status.mode == "recorded":
        return
    screen.say()
    if status.reply:
        calls = ", ".join(f"{call['function']['name']}()" for call in status.reply.tool_calls or ())
        screen.say(f"Reply: {one_line(status.reply.text or calls, 400)}")
    elif status.state == "closed":
        screen.say("Closed with no reply.", "dim")
    else:
        screen.say(f"The turn is {status.state}. {one_line(status.error or '', 600)}".strip(), "yellow")
    if (usage := status.usage) and usage.input_tokens:
        cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
        screen.say(
            f"The model reported {usage.input_tokens:,} tokens in{cached} and {usage.output_tokens:,} out.", "dim"
        )
