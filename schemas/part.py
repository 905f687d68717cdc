"""A provider's section as it travels to the join and is recorded. Tuples, because a turn has a hundred of them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from prebrief.schemas.base import Json
from prebrief.schemas.event import Message

Role = Literal["notes", "memories", "history", "summary", "tools", "verbosity"]


class Traits(NamedTuple):
    """What the core needs to know of a provider."""

    role: Role = "notes"
    """What its section is to the join. Notes are printed, and nothing more."""
    need: Literal["always", "usually", "optional"] = "optional"
    """The minimal strategy keeps only the first kind, and the first pass may leave out only the last."""
    branch: str = "verbosity"
    """The task that runs it, unless it waits on I/O."""


class PartItem(NamedTuple):
    """An item, with its provider's defaults filled in."""

    text: str
    source: str
    tier: int
    group: str
    reason: str = ""
    score: float | None = None
    shortenable: bool = True
    heading: str | None = None
    seq: int | None = None
    order: int = 0
    conversation: str | None = None
    """Of a recalled message that was said in another."""
    needs: Sequence[str] = ()
    """The sources of items before it. It is dropped if one of them is."""


class Part(NamedTuple):
    name: str
    priority: int = 0
    layer: str = "session"
    stable: bool = False
    is_bare: bool = False
    cap: int | None = None
    is_recorded: bool = False
    """The log cannot give it back, so the turn keeps it for replay."""
    error: str | None = None
    """Why it is missing."""
    data: Json | None = None
    left_out: Sequence[Json] = ()
    pieces: Sequence[PartItem] = ()
    messages: Sequence[Message] = ()
    role: Role = "notes"
    """Set at the join, and not stored."""


def as_lists(part: Part) -> list[Any]:
    return [*part[:10], [tuple(piece) for piece in part.pieces], [tuple(message) for message in part.messages]]


def from_lists(fields: list[Any]) -> Part:
    *plain, pieces, messages = fields
    return Part._make([*plain, [PartItem(*each) for each in pieces], [Message(*each) for each in messages], "notes"])
