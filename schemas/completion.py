"""What a model call gives: a completion, or an error that says what to do next."""

from typing import Literal

from prebrief.schemas.base import Json, Model, StorableJson, Text
from prebrief.schemas.errors import PrebriefError

FailureKind = Literal["retry", "overflow", "fatal"]
Ending = Literal["cut_off", "refused"]
"""Why a reply is not a whole answer."""


class Usage(Model):
    """As the model's server reported it; zero where it did not. The input includes what was cached."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Completion(Model):
    text: Text
    tool_calls: list[Json] | None = None
    extra: StorableJson | None = None
    model: Text = ""
    finish_reason: Text | None = None
    """In the API's own words."""
    ending: Ending | None = None
    """With one there are no tool calls, and a refusal's text is only its own words."""
    usage: Usage = Usage()


class ModelError(PrebriefError):
    """A model call failed. The message is safe to log; `detail`, the server's own words, may quote the request."""

    def __init__(
        self,
        message: str,
        kind: FailureKind = "fatal",
        *,
        retry_after: float | None = None,
        status: int | None = None,
        detail: str = "",
        is_outage: bool = False,
        share: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.status = status
        self.detail = detail
        self.is_outage = is_outage
        """No request would have got through, so another model may do better."""
        self.share = share
        """In an overflow, how much of the request the server says it would take."""
        self.answer: Json | None = None
        """The server's `headers` and `body`, for a caller of the gateway."""
