"""What the pipeline reports about its own work."""

from enum import StrEnum, auto
from typing import Literal

from pydantic import ConfigDict, Field, computed_field

from prebrief.schemas.base import Json, Model, Moment
from prebrief.schemas.completion import Ending, Usage
from prebrief.schemas.context import Context
from prebrief.schemas.event import Event


class TurnState(StrEnum):
    """queued → gathering → waiting ⇄ responding → closed, and from any of them to dead."""

    QUEUED = auto()
    GATHERING = auto()
    WAITING = auto()
    RESPONDING = auto()
    CLOSED = auto()
    DEAD = auto()
    RETRIED = auto()
    DROPPED = auto()


UNBUILT = (TurnState.QUEUED, TurnState.GATHERING)
FAILED = (TurnState.DEAD, TurnState.DROPPED)
NO_TURN = "The event is stored as history, and has no live turn. To have it answered, send it under a new id."


class Reply(Model):
    id: str
    text: str
    tool_calls: list[Json] | None = None
    at: Moment
    ending: Ending | None = Field(None, description="Why it is not a whole answer.")
    metadata: Json | None = Field(None, description="That of the event which it answers.")


class TurnStatus(Model):
    model_config = ConfigDict(use_enum_values=True)

    turn: str
    conversation: str
    mode: Literal["live", "recorded"]
    state: TurnState
    error: str | None = None
    reply: Reply | None = None
    cancelled: bool = False
    ends_at: Moment | None = Field(None, description="When it becomes a dead letter, unless your worker answers.")
    model: str | None = Field(None, description="The model that answered.")
    fallback: str | None = Field(None, description="Its name in [models], if it answered in another's place.")
    usage: Usage | None = None
    timeline: dict[str, tuple[float, float]] = Field(
        default_factory=dict, description="When each stage began and ended, in seconds since the epoch."
    )


class Page(Model):
    items: list[Context]
    next: str | None


class Listed(Model):
    conversation: str
    last_seq: int
    users: list[str]
    updated_at: Moment


class Conversations(Model):
    items: list[Listed]
    next: str | None


class Logged(Event):
    seq: int = Field(description="Its number in the conversation, from 1.")
    attachments: tuple[Json, ...] | None = Field(None, description="With a hash in place of the data.")  # type: ignore[assignment]
    set_aside: bool = False
    edited_to: str | None = Field(None, description="What later turns read in place of its text.")


class Log(Model):
    items: list[Logged]
    next: str | None


class Imported(Model):
    stored: int = 0
    repeated: int = 0
    erased: int = 0


class Erased(Model):
    conversations: int = Field(description="Removed whole.")
    events: int
    edits: int


class DeadLetter(Model):
    id: str
    kind: str = Field(description='"turn", or the kind of background work that failed.')
    conversation: str | None
    cause: str
    attempts: int
    at: Moment


class Worker(Model):
    id: str
    queues: list[str]
    started_at: Moment


class Status(Model):
    backlog: int = Field(description="Events that wait for a turn.")
    open_turns: int
    oldest_waiting_seconds: float = Field(description="The age of the oldest live event whose turn has not closed.")
    jobs: int
    dead_letters: int
    workers: list[Worker]


class Verified(Model):
    matched: int = 0
    differed: int = Field(0, description="Turns of this version that came out differently. Each is a fault.")
    other_version: int = Field(0, description="Turns of another version that came out differently.")
    skipped: int = Field(0, description="Turns with no request left to compare with.")
    expired: int = Field(0, description="The same as skipped.")
    differing: list[str] = Field(default_factory=list, description="The first hundred of differed.")
    other_differing: list[str] = Field(default_factory=list, description="The first hundred of other_version.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Some turn was built again, and none of this version differed."""
        return bool(self.matched or self.other_version) and not self.differed


class TurnChange(Model):
    turn: str
    conversation: str
    tokens_before: int
    tokens_after: int
    entered: list[str]
    left: list[str]
    tokens_moved: int = Field(description="Tokens of all that entered, left or changed size.")
    error: str | None = None


class Difference(Model):
    turns: int = 0
    changed: int = 0
    failed: int = 0
    skipped: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    sections: dict[str, tuple[int, int]] = Field(default_factory=dict, description="Tokens before and after.")
    entered: dict[str, int] = Field(default_factory=dict, description="Items and messages, by section.")
    left: dict[str, int] = Field(default_factory=dict)
    most_changed: list[TurnChange] = Field(default_factory=list)
