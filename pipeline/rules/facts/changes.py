"""The entries in the log of what is known about a user."""

from enum import IntEnum
from typing import NamedTuple

from prebrief.pipeline.rules.text.forgetting import Scope
from prebrief.schemas.base import digest
from prebrief.schemas.context import Verbosity
from prebrief.schemas.fact import Fact, FactChange, Profile

Source = tuple[str, str]
"""A conversation's name, and the id of a message in it."""
NEWEST = ""
"""What a correction is about if nothing precedes it in its conversation: the facts that were stated last."""


class Standing(NamedTuple):
    """A lasting request for a verbosity, or the end of one."""

    at: float
    level: Verbosity | None
    id: str = ""


class Force(IntEnum):
    """How likely a remark is to change a fact."""

    MENTIONS = 0
    TELLS = 1
    DENIES = 2
    CORRECTS = 3


def aim_at(key: str) -> str:
    """A key can hold a fact's value, and a remark outlives the erasure of that fact's message."""
    return key if key == NEWEST else digest(key, length=16)


class Remark(NamedTuple):
    """Words of the user's that name a fact, or may correct it."""

    id: str
    at: float
    source_conversation: str
    source_event: str
    about: str
    """What `aim_at` gives for the fact's key."""
    text: str
    force: int
    in_group: bool = False
    space: str | None = None


class Forgetting(NamedTuple):
    """A message that asks not to be remembered."""

    id: str
    at: float
    source_conversation: str
    source_event: str
    scope: Scope
    text: str = ""
    """The matter that it names, or the id of the message that it points back to."""


class Misdated(NamedTuple):
    """A message that was dated in the future when it arrived."""

    id: str
    at: float
    source_conversation: str
    source_event: str


Note = Remark | Forgetting | Misdated
NOTES: dict[str, type[Note]] = {"remark": Remark, "forgetting": Forgetting, "misdated": Misdated}
"""By the kind of their edits. Like most facts they are read from messages, so an export leaves them out."""
Change = Fact | FactChange | Profile | Standing | Note


def source_of(change: Fact | Note) -> Source:
    return change.source_conversation or "", change.source_event or ""


def wording_of(fact: Fact) -> str:
    return " ".join(fact.text.casefold().split())


def standing_id(conversation: str, message: str) -> str:
    return digest(conversation, message, "verbosity", length=16)
