"""Everything that `prebrief.toml` and the environment can set."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator

from prebrief.schemas.assistants import AssistantSettings, OptionLimits, ShortName
from prebrief.schemas.assistants import ReplyMode as ReplyMode
from prebrief.schemas.base import Json, Model, explain, merged
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.package import Purpose
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.channels import ChannelName, ChannelSettings
from prebrief.schemas.settings.llm import LlmSettings, table_of
from prebrief.schemas.settings.server import ServerSettings


class Setup(NamedTuple):
    """How a turn is built and answered."""

    policy: Policy
    reply: ReplyMode
    model: str | None = None
    """A name in [models]. None is [llm]."""


class WorkerSettings(Model):
    batch: int = Field(
        32, ge=1, le=500, description="The most turns in one task. A worker builds at most twice as many at once."
    )
    lease_seconds: float = Field(8, gt=0, description="How soon the work of a dead worker is taken up.")
    deadline_seconds: float = Field(5, gt=0, description="When the join stops waiting for optional parts.")
    attempts: int = Field(5, ge=1, description="Tries at building a turn alone before it becomes a dead letter.")
    job_attempts: int = Field(8, ge=1, description="Tries at a delivery or other background work.")
    outage_hours: float = Field(24, ge=0, description="How long work waits for a model or channel that is down.")
    model_slots: int = Field(512, ge=1, description="Model calls that one node makes at once.")
    redeliver_seconds: float = Field(12, gt=0, description="When an unanswered turn is published again.")
    answer_seconds: float = Field(900, gt=0, description="When a turn that your worker leaves open ends.")
    tool_timeout_seconds: float = Field(60, gt=0, description="When a placeholder result closes an open tool call.")
    drain_seconds: float = Field(25, ge=0, description="How long a node that is told to stop finishes its work.")
    cache_megabytes: int = Field(
        64,
        ge=1,
        description="A worker's cache of indexes, summaries, facts and recent messages. One very large index, and "
        "one user's very large memory, are held beside it.",
    )


class BurstSettings(Model):
    quiet_seconds: float = Field(0, ge=0, description="A turn waits until its user has been quiet this long.")
    longest_seconds: float = Field(10, ge=0, description="It waits no longer than this from its first message.")


class Expiry(Model):
    message_days: float | None = Field(None, gt=0, description="When a message is erased. By default, never.")
    attachment_days: float | None = Field(None, gt=0, description="When its files are erased. By default, with it.")


class RetentionSettings(Expiry):
    request_days: float = Field(30, gt=0, description="How long requests and providers' outputs are kept.")
    watch_seconds: float = Field(300, gt=0, description="How long the stream keeps contexts that need no answer.")
    tenants: dict[str, Expiry] = Field(
        default_factory=dict, description="A tenant's own message_days and attachment_days."
    )

    def of(self, tenant: str) -> Expiry:
        own = self.tenants.get(tenant, Expiry())
        return Expiry(**{name: getattr(own, name) or getattr(self, name) for name in Expiry.model_fields})

    @property
    def has_expiry(self) -> bool:
        return bool(self.message_days or self.attachment_days or self.tenants)


class Settings(Model):
    """All that prebrief.toml can set."""

    database_url: str = Field(
        "sqlite:///prebrief.db",
        repr=False,
        description="Or postgresql://user:password@host/name. PREBRIEF_DATABASE_URL outranks it.",
    )
    redis_url: str | None = Field(
        None, repr=False, description="With none, the queues are in the process. PREBRIEF_REDIS_URL outranks it."
    )
    offline: bool = Field(False, description="Download nothing. PREBRIEF_OFFLINE outranks it.")
    vocabulary_dir: Path | None = Field(None, description="A folder of .tiktoken files.")
    log_format: Literal["text", "json"] = Field("text", description="PREBRIEF_LOG_FORMAT outranks it.")
    reply: ReplyMode = Field(
        "none", description="Who answers a turn: nobody, prebrief's worker with [llm], or your own worker."
    )
    session_hours: float = Field(4, gt=0, description="The silence that ends a session.")
    extractor: str = Field("builtin", description='"builtin", "none", or "module:function".')

    llm: LlmSettings = LlmSettings()
    models: dict[ShortName, LlmSettings] = Field(default_factory=dict)
    policy: Policy = Policy()
    worker: WorkerSettings = WorkerSettings()
    bursts: BurstSettings = BurstSettings()
    retention: RetentionSettings = RetentionSettings()
    server: ServerSettings = ServerSettings()
    channels: dict[ChannelName, ChannelSettings] = Field(default_factory=dict)
    purposes: dict[str, Purpose] = Field(default_factory=dict)
    assistants: dict[ShortName, AssistantSettings] = Field(default_factory=dict)
    options: OptionLimits = OptionLimits()

    _in_code: Json = PrivateAttr(default_factory=dict)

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
        unset |= _builtin_tools(policy, data.get("reply"))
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
    def _has_the_models_it_needs(self) -> Self:
        self._check(Setup(self.policy, self.reply))
        for name, assistant in self.assistants.items():
            try:
                self.setup([assistant.layer])
            except ValueError as error:
                cause = explain(error, "setting") if isinstance(error, ValidationError) else error
                raise ValueError(f"in [assistants.{name}], {cause}") from None
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _notes_its_keys(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        settings = validate(data)
        return settings.given_in_code(data) if isinstance(data, Mapping) else settings

    def given_in_code(self, given: Mapping[str, Any]) -> Self:
        self._in_code = {name: _keys_of(given[name]) for name in ("policy", "reply") if name in given}
        return self

    @property
    def senders_layer(self) -> Json:
        """What was given in code, which goes with each event to whichever worker takes it."""
        return dict(_only(self.model_dump(mode="json", include=set(self._in_code)), self._in_code))

    def model_key(self, name: str | None) -> str | None:
        """The model of [llm] can be picked by its own name."""
        if name is None or name in self.models:
            return name
        if name != self.llm.model:
            raise ValueError(f'there is no model "{name}". Those in [models] are: {", ".join(self.models) or "none"}')
        return None

    def setup(self, layers: Sequence[Json], base: Policy | None = None) -> Setup:
        """Each layer has the keys of an assistant, and outranks those before it. Raises `ValueError`."""
        chosen = {key: layer[key] for layer in layers for key in ("model", "reply", "named") if layer.get(key)}
        model, reply = self.model_key(chosen.get("model")), chosen.get("reply", self.reply)
        llm, policy = self.model_named(model), base or self.policy
        if model is not None:
            policy = policy.for_model(llm)
        fields, room = policy.model_dump(), policy.limit
        if (model, reply) != (None, self.reply):
            # Only our own worker answers the recall tool.
            fields["recall_rounds"] = (llm.recall_rounds or policy.recall_rounds) if reply == "llm" else 0
        if chosen.get("named", llm.model) != llm.model:
            # A caller of the gateway has named another model at the same endpoint.
            fields["model"] = chosen["named"]
        for layer in layers:
            fields = merged(fields, layer.get("policy", {})) | layer.get("replacing", {})
        policy = Policy.model_validate(fields | _builtin_tools(fields, reply))
        if llm.window and policy.limit > (most := max(room, Policy(window=llm.window, shares=policy.shares).limit)):
            policy = policy.changed(budget=most)
        return self._check(Setup(policy, reply, model))

    def _check(self, setup: Setup) -> Setup:
        policy, llm = setup.policy, self.model_named(setup.model)
        if setup.reply == "llm" and not llm.model:
            raise ValueError('reply = "llm" needs a model. Set model in [llm]')
        needs = {
            'summary_writer = "model"': policy.summary_writer == "model",
            'decider = "model"': policy.focus.decider == "model",
            "extract_facts = true": self.llm.extract_facts,
        }
        for setting, needed in needs.items():
            if needed and not (self.llm.model or self.llm.side_model):
                raise ValueError(f"{setting} needs a model. Set model in [llm]")
        if setup.reply == "llm" and policy.format == "anthropic" != llm.api:
            table = table_of(setup.model)
            raise ValueError(f'format = "anthropic" in [policy] cannot be sent with api = "{llm.api}" in {table}')
        return setup


def _keys_of(given: Any) -> Json | None:
    given = given.model_dump(exclude_unset=True) if isinstance(given, BaseModel) else given
    return {key: _keys_of(value) for key, value in given.items()} if isinstance(given, Mapping) else None


def _only(values: Any, keys: Json | None) -> Any:
    if keys is None or not isinstance(values, dict):
        return values
    return {key: _only(values[key], keys[key]) for key in keys if key in values}


def _builtin_tools(policy: Json, reply: object) -> Json:
    """An external worker may not know them, so it has to ask for them."""
    given, wanted = policy.get("builtin_tools"), "llm" if reply == "llm" and policy.get("tools") else None
    return {"builtin_tools": wanted} if given in (None, "llm") and given != wanted else {}
