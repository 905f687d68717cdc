"""Everything that `prebrief.toml` and the environment can set."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError, model_validator

from prebrief.schemas.base import Model
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.package import Purpose
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.channels import ChannelName, ChannelSettings
from prebrief.schemas.settings.llm import LlmSettings, table_of
from prebrief.schemas.settings.server import ServerSettings

ReplyMode = Literal["llm", "external", "none"]
ModelName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]


class WorkerSettings(Model):
    batch: int = Field(32, ge=1, le=500)
    lease_seconds: float = Field(8, gt=0)
    deadline_seconds: float = Field(5, gt=0, description="When the join stops waiting for optional parts.")
    attempts: int = Field(5, ge=1, description="Tries at building a turn alone before it becomes a dead letter.")
    job_attempts: int = Field(8, ge=1, description="Tries at a delivery or other background work.")
    model_slots: int = Field(128, ge=1, description="Model calls that one node makes at once.")
    redeliver_seconds: float = Field(12, gt=0, description="When an unanswered turn is published again.")
    tool_timeout_seconds: float = Field(60, gt=0, description="When a placeholder result closes an open tool call.")
    drain_seconds: float = Field(25, ge=0, description="How long a node that is told to stop finishes its work.")
    cache_megabytes: int = Field(96, ge=1)


class BurstSettings(Model):
    quiet_seconds: float = Field(0, ge=0)
    longest_seconds: float = Field(10, ge=0)


class RetentionSettings(Model):
    request_days: float = Field(30, gt=0, description="How long requests and providers' outputs are kept.")
    watch_seconds: float = Field(300, gt=0, description="How long the stream keeps contexts that need no answer.")


class Settings(Model):
    database_url: str = Field("sqlite:///prebrief.db", repr=False)
    redis_url: str | None = Field(None, repr=False)
    offline: bool = False
    vocabulary_dir: Path | None = None
    log_format: Literal["text", "json"] = "text"
    reply: ReplyMode = "none"
    session_hours: float = Field(4, gt=0)
    extractor: str = Field("builtin", description='"builtin", "none", or "module:function".')

    llm: LlmSettings = LlmSettings()
    models: dict[ModelName, LlmSettings] = Field(default_factory=dict)
    policy: Policy = Policy()
    worker: WorkerSettings = WorkerSettings()
    bursts: BurstSettings = BurstSettings()
    retention: RetentionSettings = RetentionSettings()
    server: ServerSettings = ServerSettings()
    channels: dict[ChannelName, ChannelSettings] = Field(default_factory=dict)
    purposes: dict[str, Purpose] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _tell_the_policy_of_the_model(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        try:
            llm = LlmSettings.model_validate(data.get("llm", {}))
        except ValidationError:
            # Its own field reports it.
            return data
        policy = data.get("policy", {})
        if isinstance(policy, Policy):
            policy = policy.model_dump(exclude_defaults=True)
        if not isinstance(policy, dict):
            return data
        from_llm = llm.counting | {"recall_rounds": data.get("reply") == "llm" and llm.recall_rounds}
        unset = {name: value for name, value in from_llm.items() if value and not policy.get(name)}
        return data | {"policy": policy | unset} if unset else data

    @model_validator(mode="after")
    def _names_its_models(self) -> Self:
        for name, llm in [(None, self.llm), *self.models.items()]:
            if name is not None and not llm.model:
                raise ValueError(f"{table_of(name)} needs a model")
            for key, other in (("fallback", llm.fallback), ("side_model", llm.side_model)):
                if other is not None and other not in self.models:
                    raise ValueError(f'{key} = "{other}" in {table_of(name)} needs a table {table_of(other)}')
        return self

    def model_named(self, name: str | None) -> LlmSettings:
        """None is [llm]."""
        if name is not None and name not in self.models:
            raise SettingsError(f"There is no {table_of(name)} in the settings.")
        return self.llm if name is None else self.models[name]

    def with_fallbacks(self, name: str | None) -> list[str | None]:
        names = [name]
        while (following := self.model_named(names[-1]).fallback) is not None and following not in names:
            names.append(following)
        return names

    @model_validator(mode="after")
    def _has_the_model_it_needs(self) -> Self:
        if self.reply == "llm" and not self.llm.model:
            raise ValueError('reply = "llm" needs a model. Set model in [llm]')
        needs = {
            'summary_writer = "model"': self.policy.summary_writer == "model",
            'decider = "model"': self.policy.focus.decider == "model",
            "extract_facts = true": self.llm.extract_facts,
        }
        for setting, needed in needs.items():
            if needed and not (self.llm.model or self.llm.side_model):
                raise ValueError(f"{setting} needs a model. Set model in [llm]")
        if self.reply == "llm" and self.policy.format == "anthropic" != self.llm.api:
            raise ValueError(f'format = "anthropic" in [policy] cannot be sent with api = "{self.llm.api}" in [llm]')
        return self
