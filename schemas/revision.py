"""A revision: a logged change to what later turns read of a conversation. Earlier turns read it as it was."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from prebrief.schemas.base import Model, Name, Text

Kind = Literal["edit", "withhold", "rewind"]

WITHHELD = "(a message that the model refused to answer)"
DELETED = "(a message that the user deleted)"


class Revision(Model):
    """The body of an edit of the kind "revision"."""

    kind: Kind
    message: Name = Field(description="The id of the message; for a rewind, of the first that is set aside.")
    text: Text | None = None
    keeps: list[Name] | None = Field(
        None, description="With it, a rewind goes by the log's order and leaves these. An export sets it."
    )

    @model_validator(mode="after")
    def _has_its_text(self) -> Self:
        if (self.kind == "edit") != (self.text is not None):
            raise ValueError('field "text" is required in an edit, and only there')
        return self


class Revised(NamedTuple):
    """Where a revision stands in the log, without its text."""

    version: int
    kind: Kind | Literal["erase"]
    seq: int
    head: int
    """The last message when it was made."""
    start_position: int
    end_position: int
    """Both count the tokens before them as they were first logged."""
    shift: int
    """The tokens that it adds."""
