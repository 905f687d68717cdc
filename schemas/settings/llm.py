"""Settings of the models that prebrief calls."""

from typing import Literal

from pydantic import Field, field_validator

from prebrief.schemas.base import Json, Model, StorableJson, Text
from prebrief.schemas.files import Kind
from prebrief.schemas.settings.channels import is_web_address

_SET_BY_PREBRIEF = "input max_completion_tokens max_output_tokens max_tokens messages model stream system tools"

Counter = Literal["o200k_base", "cl100k_base", "words", "characters", "bytes"]


def table_of(name: str | None) -> str:
    return "[llm]" if name is None else f"[models.{name}]"


class LlmSettings(Model):
    api: Literal["openai", "responses", "anthropic"] = Field(
        "openai", description='"openai" is Chat Completions, which compatible servers speak too.'
    )
    base_url: str | None = Field(
        None, repr=False, description="By default OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or else the vendor's."
    )
    model: str | None = Field(None, description="With none, no model is called.")
    like: str | None = Field(None, description="The model whose rules it follows, where its own name does not tell.")
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="The variable that holds the key. By default OPENAI_API_KEY or ANTHROPIC_API_KEY.",
    )
    timeout: float = Field(
        60, gt=0, le=86_400, description="Seconds to wait for a whole answer, or for the next event of a stream."
    )
    stream: bool = Field(True, description="Whether to ask for replies as streams.")
    max_tokens: int | None = Field(None, gt=0, description="The longest reply, with its reasoning.")
    max_tokens_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = Field(
        "auto", description="The name of max_tokens on Chat Completions."
    )
    options: StorableJson = Field(default_factory=dict, description="Further fields of every request's body.")
    cache_breakpoints: bool = Field(True, description="Whether to mark the places where a cache should end.")
    attempts: int = Field(8, ge=1, description="Calls for one turn before it becomes a dead letter.")
    recall_rounds: int = Field(0, ge=0, le=10, description="How often the model may search the past in one turn.")
    extract_facts: bool = Field(
        False, description="The model also looks for facts, in the background. Read only from [llm]."
    )
    refusal_text: Text = Field("I can't help with that.", min_length=1, description="For a refusal with no words.")
    fallback: str | None = Field(None, description="The name in [models] of the one that answers when this is down.")
    side_model: str | None = Field(None, description="The name in [models] of the one for summaries and facts.")
    takes: tuple[Kind, ...] | None = Field(None, description="The attachments that it takes. By default, by its name.")
    window: int | None = Field(None, gt=0, le=100_000_000, description="The model's window, in tokens.")
    counter: Counter | None = Field(None, description="How its tokens are counted.")
    margin_factor: float | None = Field(
        None, ge=1, le=10, description="Multiplies the count. By default, by the model's family."
    )
    margin_tokens: int | None = Field(
        None, ge=0, description="Is added to the count. By default, by the model's family."
    )

    @field_validator("base_url")
    @classmethod
    def _is_a_web_address(cls, value: str | None) -> str | None:
        if value is not None and not is_web_address(value):
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        return value

    @field_validator("options")
    @classmethod
    def _leaves_the_request_alone(cls, value: Json) -> Json:
        if taken := [name for name in _SET_BY_PREBRIEF.split() if name in value]:
            raise ValueError(f'"{taken[0]}" is set by prebrief. Remove it from the options')
        return value

    @property
    def key_variable(self) -> str:
        return self.api_key_env or ("ANTHROPIC_API_KEY" if self.api == "anthropic" else "OPENAI_API_KEY")

    @property
    def family(self) -> str | None:
        return self.like or self.model

    @property
    def counting(self) -> Json:
        """The settings of a policy that depend on the model."""
        own = self.model_dump(include={"window", "counter", "margin_factor", "margin_tokens"})
        # Every model takes text. Naming it keeps an empty list from passing for no setting.
        takes = None if self.takes is None else tuple(sorted({"text", *self.takes}))
        return {"model": self.family, "takes": takes} | own
