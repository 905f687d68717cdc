"""The flags that several commands share."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

_MOST_TOKENS = 100_000_000
_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment(given: str) -> datetime:
    """An ISO date or time, local unless it names a zone; or an age, such as 36h."""
    with suppress(ValueError, OverflowError, OSError):
        if age := re.fullmatch(r"([0-9]+) ?([mhdw])", given.strip().lower()):
            found = datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS[age[2]])
        else:
            found = datetime.fromisoformat(given.strip().upper()).astimezone(UTC)
        if 1900 <= found.year <= 9000:
            return found
    raise typer.BadParameter("write it as 2025-03-04, as 2025-03-04T10:30Z, or as an age: 90m, 36h, 7d, 2w.")


def tokens(given: str) -> int:
    if re.fullmatch(r"[0-9]{1,9}|[0-9]{1,3}([,_][0-9]{3}){1,2}", str(given).strip()):
        number = int(str(given).replace(",", ""))
        if 0 < number <= _MOST_TOKENS:
            return number
    raise typer.BadParameter(f"give a whole number of tokens, from 1 to {_MOST_TOKENS:,}.")


File = Annotated[Path, typer.Argument(metavar="FILE", help="Any format that import reads; - is standard input.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, and nothing else.")]
Tenant = Annotated[str, typer.Option("--tenant", metavar="NAME", help="Whose data to use.")]
User = Annotated[
    str, typer.Option("--user", metavar="NAME", help="The user; by default, events are their conversation's.")
]
Conversation = Annotated[str, typer.Argument(metavar="CONVERSATION", help="The conversation's name.")]
MessageId = Annotated[str, typer.Argument(metavar="ID", help="The message's id, as `export` prints it.")]
OnlyConversation = Annotated[str | None, typer.Option("--conversation", metavar="NAME", help="Only this conversation.")]
Budget = Annotated[
    int | None,
    typer.Option("--budget", metavar="TOKENS", parser=tokens, help="The hard limit. By default, the policy's."),
]
Since = Annotated[
    datetime | None,
    typer.Option("--since", metavar="TIME", parser=moment, help="From this date, time or age: 2025-03-04, 36h, 7d."),
]
Until = Annotated[datetime | None, typer.Option("--until", metavar="TIME", parser=moment, help="Before this one.")]
WithRequest = Annotated[bool, typer.Option("--request", help="Also print the request, as the model reads it.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option("--log-level", case_sensitive=False, help="At info, there is a line for each context."),
]
