"""What a search finds."""

from pydantic import Field

from prebrief.schemas.base import Model, Moment
from prebrief.schemas.event import Role

SEARCHED_CHARACTERS = 200_000
"""Of a longer message, recall reads the opening and the end."""


class Recalled(Model):
    conversation: str = Field("", description="The one that it was said in.")
    seq: int
    id: str
    role: Role
    speaker: str | None = None
    at: Moment
    text: str = Field(description="Word for word; of a long message, the passages that match.")
    score: float = Field(description="Its share of the ranking's belief, from 0 to 1.")


class Standing(Model):
    """How one message fares for one query."""

    seq: int
    rank: int | None = Field(description="From 1; none if it was not among the candidates.")
    candidates: int
    score: float
    relevance: float
    floor: float = Field(description="The relevance that this query asked for.")
    reason: str
