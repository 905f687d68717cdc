"""What the claim fixes, so that branches running apart, and a replay much later, see the same things."""

from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from prebrief.schemas.base import Json, Model
from prebrief.schemas.options import NO_CHOICE, Choice
from prebrief.schemas.settings.providers import Point

Mode = Literal["live", "recorded", "preview"]

BUILDER = 4
"""The version of what turns a plan into a request. Raise it when a golden turn changes, and only then."""


class Conversation(NamedTuple):
    pk: int
    """0 for one that is not stored, as in a first preview."""
    tenant: str
    name: str
    generation: int = 0
    """Rises when messages are erased from it, which voids its derived data."""
    revision: int = 0
    """How many of its revisions apply to what is read of it."""


class UserVersion(NamedTuple):
    name: str
    pk: int
    version: int
    place: int = 0
    """How far the log of their private conversations is seen. With 0, a turn recalls from its own conversation."""


class Claim(NamedTuple):
    """The right to work on a turn or a job. Every write checks that the fence is still the row's."""

    pk: int
    fence: int


class PreviousCall(NamedTuple):
    """In a tool loop, the request whose answer made the newest calls."""

    request_hash: str
    reasoning_from: int
    """Reasoning before this message was dropped, and may never come back."""


class Fallback(NamedTuple):
    model: str
    """A name in [models]."""
    policy: str
    """The one that the turn had before it was rebuilt for that model."""


class Plan(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    turn: str
    conversation: Conversation
    mode: Mode
    point: Point = "turn"
    policy: str
    counter: str
    counted: tuple[str, int] = ("", 0)
    """The way in which the log's newest messages were counted when they were stored, and the first of those."""
    seqs: list[int]
    """The turn's own events."""
    asked: list[int] = Field(alias="request")
    """The user's messages that it answers: its own events, or in a tool loop those that began it."""
    as_of: int
    until: tuple[int, int]
    """The last place in reading order, as (anchor, seq), that the turn sees."""
    start: int
    """Recent history begins at this message; the summary and recall cover all before it."""
    recent_room: int
    tokens_before_start: int
    users: list[UserVersion]
    """Whose facts it draws on, the newest speaker first."""
    is_group: bool
    state_version: int
    previous_session: int | None = None
    extractor_failed: bool = False
    is_retry: bool = False
    """A dead letter tried again later. It reads last, after all that was said meanwhile."""
    origin: str | None = None
    """In a live tool loop, the turn that began it, whose providers' outputs are used again."""
    decision: Json | None = None
    previous: PreviousCall | None = None
    fallback: Fallback | None = None
    max_tokens: int | None = None
    """A higher limit on the answer, after one was cut off."""
    choice: Choice = NO_CHOICE
    model: str | None = None
    """The name in [models] of the one that answers. None is [llm]."""


class Batch(NamedTuple):
    """What a task is sent: ids, and never text."""

    id: str
    claims: list[Claim]
    branches: list[str]


class Posted(NamedTuple):
    """Where a context stands in its stream."""

    tenant: str
    stream_id: str
    mode: str = "live"


class Scope(NamedTuple):
    """What a node may claim. By default, all that no short-lived command has kept for itself."""

    owner: str | None = None
    conversation: int | None = None
