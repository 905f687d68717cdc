"""A context: the request for one turn, with the receipt that explains it."""

from typing import Literal

from pydantic import Field

from prebrief.schemas.base import Json, Model, Moment
from prebrief.schemas.errors import InputError
from prebrief.schemas.request_formats import anthropic, canonical, chat, responses

Verbosity = Literal["terse", "concise", "moderate", "detailed"]
Outcome = Literal["kept", "shortened", "summarised", "dropped", "missing"]
Tier = Literal[1, 2, 3]


class ReceiptRow(Model):
    """One thing that is in a request or was left out, and why."""

    section: str = Field(description='Such as "history", "facts", "recalled", or a provider\'s name.')
    source: str = Field(description='Such as "message m17". A number after # is a place in the log.')
    tokens: int = Field(description="What it costs in the request; for what was left out, what it would have cost.")
    outcome: Outcome = Field(description='The "kept" and "shortened" rows add up to the context\'s tokens.')
    reason: str
    tier: Tier | None = None
    score: float | None = None
    first_seq: int | None = Field(None, description="The first of the messages that the row is about.")
    last_seq: int | None = None
    conversation: str | None = Field(None, description="For a message that is recalled from another, its name.")


class Session(Model):
    """Sessions are named by the number of their first message."""

    first_seq: int
    is_new: bool
    previous: int | None = None


class Context(Model):
    """A request for the model, with its receipt."""

    turn: str
    tenant: str
    conversation: str
    event_ids: list[str] = Field(description="The turn's events. A reply names the last in its reply_to.")
    at: Moment = Field(description="The turn's clock: the time of its newest event.")
    mode: Literal["live", "recorded", "preview", "replay"]
    format: Literal["openai", "anthropic"] = Field("openai", description="The form of the request.")
    request: Json = Field(description="Empty once it has expired.")
    request_hash: str = Field(description="SHA-256, with hashes in place of attachments' data.")
    tokens: int = Field(description="The request's final count.")
    budget: int = Field(description="Its limit.")
    counter: str = Field(description="What counted.")
    policy: str = Field(description="The policy's id.")
    model: str | None = Field(None, description="The model that it was counted for.")
    verbosity: Verbosity = Field(description='The length of reply that is asked for. "moderate" adds no line.')
    facts_included: int
    messages_included: int = Field(description="Recent and new messages in the request.")
    messages_recalled: int = 0
    was_truncated: bool = Field(description="Some earlier message is not among the recent ones in full.")
    degraded: list[str] = Field(description="The providers that failed or were late.")
    receipt: list[ReceiptRow] = Field(description="What went in, what did not, and why.")
    session: Session | None = Field(
        None, description="The session's first message, whether it is new, and the first of the one before."
    )
    decision: Json | None = Field(None, description="What the first pass of the focused strategy chose.")
    expired: bool = Field(False, description="The request itself is gone.")
    assistant: str | None = None
    assistant_version: int | None = Field(None, description="None unless a tenant stored it.")
    params: Json | None = Field(None, description="Further fields of the model's request, from the turn's options.")
    metadata: Json | None = Field(None, description="As the event gave it.")

    @property
    def system(self) -> str:
        """The system prompt."""
        return canonical.system_prompt(self.request)

    @property
    def messages(self) -> list[Json]:
        """The messages after the system prompt."""
        return [message for message in self.request.get("messages", []) if message["role"] != "system"]

    def for_openai(self, model: str | None = None) -> Json:
        """Keyword arguments for `chat.completions.create`, less the model. Name it for its maker's own needs."""
        return chat.for_openai(self._canonical(), model) | (self.params or {})

    def for_responses(self, model: str | None = None) -> Json:
        """Keyword arguments for `responses.create`, less the model, which by default is the policy's."""
        return responses.for_responses(self._canonical(), model or self.model) | (self.params or {})

    def for_anthropic(self) -> Json:
        """Keyword arguments for `messages.create`, less the model and `max_tokens`."""
        request = self.request if self.format == "anthropic" else anthropic.for_anthropic(self.request)
        return request | (self.params or {})

    def _canonical(self) -> Json:
        if self.format != "openai":
            raise InputError('This context was rendered for Anthropic. Set format = "openai" in [policy] for all.')
        return self.request
