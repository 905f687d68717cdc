"""`show`: explain one turn."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant, WithRequest
from prebrief.cli.output import context_view, screen
from prebrief.cli.output.terminal import emit, one_line
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.reports import TurnState, TurnStatus

_ENDINGS = {None: "", "cut_off": ", cut off", "refused": ", a refusal"}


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
    from prebrief.client.internal import Internal

    if turn is not None and conversation is not None:
        raise InputError("Give a turn or --conversation, but not both.")
    with opened_if_there(tenant) as client:
        if turn is None and (turn := Internal(client).last_turn(conversation)) is None:
            raise NotFoundError("There is no turn yet. `prebrief preview` shows what the next message would get.")
        context = Internal(client).context(turn.strip())
        status = client.turn_status(context.turn)
    if as_json:
        emit(context)
        return
    context_view.show_context(context, with_request=with_request)
    _show_outcome(status)


def _show_outcome(status: TurnStatus) -> None:
    if status.mode == "recorded":
        return
    screen.say()
    if status.state == TurnState.RETRIED and not status.error:
        screen.say("Regenerated: a later turn took its place.", "yellow")
    elif status.cancelled:
        screen.say("Cancelled.", "yellow")
    if status.reply:
        calls = ", ".join(f"{call['function']['name']}()" for call in status.reply.tool_calls or ())
        screen.say(f"Reply{_ENDINGS[status.reply.ending]}: {one_line(status.reply.text or calls, 400)}")
    elif status.state == TurnState.CLOSED:
        screen.say("Closed with no reply.", "dim")
    elif status.error or status.state != TurnState.RETRIED:
        screen.say(f"The turn is {status.state}. {one_line(status.error or '', 600)}".strip(), "yellow")
    if (usage := status.usage) and usage.input_tokens:
        cached = f"{usage.cache_read_tokens:,} read from its cache, {usage.cache_write_tokens:,} written to it"
        tokens = f"{usage.input_tokens:,} tokens in ({cached}) and {usage.output_tokens:,} out"
        screen.say(f"{one_line(status.model or 'The model')} reported {tokens}.", "dim")
