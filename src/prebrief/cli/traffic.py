"""`run`, `preview` and `send`: the commands that take a file of events."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from prebrief.cli.opening import loaded_settings, opened, opened_if_there
from prebrief.cli.options import AsJson, Budget, File, LogLevel, Tenant, WithRequest
from prebrief.cli.read_options import with_read_options
from prebrief.cli.terminal import counted, emit
from prebrief.schemas.errors import BudgetError, InputError

if TYPE_CHECKING:
    from prebrief.client import Client
    from prebrief.importers import Reading, ReadOptions
    from prebrief.schemas.context import Context


@with_read_options
def run(
    file: File,
    budget: Budget = None,
    inline: Annotated[bool, typer.Option("--inline", help="Build in this thread, with no queue.")] = False,
    log_level: LogLevel = "warning",
    as_json: AsJson = False,
    tenant: Tenant = "default",
    *,
    options: "ReadOptions",
) -> None:
    """Build a context for each message of recorded traffic. Calls no model.

    Each context sees only what precedes it in the file. A second run prints the stored ones.
    """
    from prebrief.cli import context_view, screen
    from prebrief.importers import Reading

    settings = loaded_settings(log_level)
    with Reading([file], options) as reading, screen.progress("Building contexts", is_streaming=True) as advance:
        _check(reading)
        with (
            opened(tenant, settings) as client,
            closing(_built(client, reading, budget, inline, advance)) as contexts,
        ):
            if as_json:
                for context in contexts:
                    emit(context)
                return
            count = context_view.list_contexts(contexts)
    hint = " `prebrief show TURN` explains one." if count else " Only users' messages and tool results get one."
    screen.note(f"{counted(count, 'context')}.{hint}")


@with_read_options
def preview(
    file: File,
    budget: Budget = None,
    strategy: Annotated[
        Literal["full", "minimal", "focused"] | None,
        typer.Option(case_sensitive=False, help="By default, the policy's."),
    ] = None,
    point: Annotated[
        Literal["turn", "session_start", "before_tool", "before_skill", "memory_query"],
        typer.Option(case_sensitive=False, help="The moment for which context is asked."),
    ] = "turn",
    with_request: WithRequest = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
    *,
    options: "ReadOptions",
) -> None:
    """Show the context that each event would get as the next message. Adds nothing."""
    from prebrief.cli import context_view, import_report, screen
    from prebrief.importers import Reading
    from prebrief.schemas.event import Event

    with Reading([file], options) as reading:
        for record in reading:
            if not isinstance(record, Event) or record.role == "assistant":
                raise InputError(
                    f"{reading.place}: only a user's message or a tool result gets a context. "
                    "For a whole conversation, use `prebrief run`; or import it, and preview the next message."
                )
        import_report.warn(reading)
        with opened_if_there(tenant) as client, screen.progress("Previewing", is_streaming=True) as advance:
            for done, event in enumerate((record for record in reading if isinstance(record, Event)), 1):
                try:
                    context = client.preview(event, budget=budget, strategy=strategy, point=point)
                except (InputError, BudgetError) as error:
                    raise InputError(f"{reading.place}: {error}") from None
                if as_json:
                    emit(context)
                else:
                    context_view.show_context(context, with_request=with_request)
                    screen.say()
                advance(done, reading.roles.total())


@with_read_options
def send(file: File, as_json: AsJson = False, tenant: Tenant = "default", *, options: "ReadOptions") -> None:
    """Commit live events, all or none. A worker then makes their turns."""
    from prebrief.cli import screen
    from prebrief.importers import Reading

    settings = loaded_settings()
    with Reading([file], options) as reading, screen.progress("Sending"):
        _check(reading)
        with opened(tenant, settings) as client:
            accepted = client.send(reading)
            status = client.status()
    if as_json:
        for each in accepted:
            emit(each)
    else:
        counts = Counter(each.status for each in accepted)
        erased = f", left out as erased {counts['erased']:,}" if counts["erased"] else ""
        screen.say(f"Stored {counts['stored']:,}, already there {counts['repeat']:,}{erased}.")
    if status.backlog and not status.workers:
        screen.note("No worker is running, so the events wait. Start `prebrief worker`.")


def _check(reading: "Reading") -> None:
    """Before the database is opened, so that a bad file does not even make one."""
    from prebrief.cli import import_report

    try:
        for _ in reading:
            pass
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. Nothing was stored.") from None
    import_report.warn(reading)


def _built(
    client: "Client", reading: "Reading", budget: int | None, inline: bool, advance: Callable[[int, int | None], None]
) -> Generator["Context", None, None]:
    # A round of several tool results makes one turn, so the total can be a little high.
    most = reading.roles["user"] + reading.roles["tool"]
    for done, context in enumerate(client.run(reading, budget=budget, inline=inline), 1):
        yield context
        advance(done, most)
