"""The rolling summary. Its entries are tuples, so that the stored JSON is about the size of the text."""

from typing import NamedTuple

from prebrief.schemas.base import Model


class Stretch(NamedTuple):
    """A run of messages under one heading. A summary's stretches cover every message, with no gap."""

    first: int
    last: int
    first_day: str
    last_day: str
    gap: int
    """Idle seconds before it if it opens a session, else 0."""
    sessions: int
    """How many sessions it touches."""
    topics: str = ""
    """Only in summaries that a model wrote for an earlier version, which stay as they are."""
    tokens: int = 0


class Line(NamedTuple):
    """What is kept of one message."""

    seq: int
    day: str
    who: str
    kind: str
    score: int
    """Its importance, in hundredths."""
    text: str
    tokens: int = 0


class Report(Model):
    """What the last roll did with the messages that left the window."""

    preserved: int = 0
    """Kept word for word."""
    compressed: int = 0
    """Kept as a shorter line."""
    archived: int = 0
    """Left to a heading, and to recall."""
    condensed: int = 0
    """Lines of earlier rolls that gave up their room."""
    ratio: float = 0.0
    """Tokens after the roll, over those of the previous summary and the messages."""


class Summary(Model):
    upto: int = 1
    """It covers every message with a smaller seq."""
    stretches: tuple[Stretch, ...] = ()
    lines: tuple[Line, ...] = ()
    detail: int = 3
    """How much the headings say: 3 all, 2 no sessions, 1 only numbers, 0 nothing. Under 3 only in a tiny room."""
    tokens: int = 0
    """An upper bound on the tokens of its text."""
    written: str | None = None
    """A model's account, which stands in for the ordinary lines."""
    report: Report = Report()
