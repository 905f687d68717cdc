"""`preview`: the context that a next message would get."""

from typing import Annotated, Literal

import typer

from prebrief.cli.message_options import Attach, To, check_attached, with_additions
from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Budget, File, Tenant, WithRequest
from prebrief.cli.output import context_view, import_report, screen
from prebrief.cli.output.terminal import emit
from prebrief.cli.read_options import with_read_options
from prebrief.importers import Reading, ReadOptions
from prebrief.schemas.errors import BudgetError, InputError
from prebrief.schemas.event import Event


@with_read_options
def preview(
    file: File,
    to: To = None,
    attach: Attach = None,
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
    options: ReadOptions,
) -> None:
    """Show the context that each event would get as the next message. Adds nothing."""
    with Reading([file], with_additions(options, to, attach)) as reading:
        for record in reading:
            if not isinstance(record, Event) or record.role == "assistant":
                raise InputError(
                    f"{reading.place}: only a user's message or a tool result gets a context. "
                    "For a whole conversation, use `prebrief run`; or import it, and preview the next message."
                )
        check_attached(reading)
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
