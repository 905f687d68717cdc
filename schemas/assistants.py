"""An assistant's settings, what a tenant may store as one, and the operator's limits on a turn's options."""

from collections.abc import Collection
from typing import Annotated, Literal, get_args

from pydantic import Field, StringConstraints

from prebrief.schemas.base import Json, Model, Moment
from prebrief.schemas.options import OptionName, Options, answer_limit
from prebrief.schemas.policy import Policy

ReplyMode = Literal["llm", "external", "none"]
ShortName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]

TOP_LEVEL = "default"
"""Hands a conversation back to the top-level settings."""

# Listed, so that a setting which is added later is the operator's until someone decides otherwise.
_FOR_TENANTS = {
    "": "window budget shares layout format strategy oversize counter model margin_factor margin_tokens persona "
    "personas rules tools timezone max_facts recall recall_rounds builtin_tools summary_writer providers focus",
    "recall": "enabled scope cap floor count snippet whole",
    "providers": "enabled priority tier layer stable cap points description",
}


class AssistantSettings(Model):
    """Only the keys that are given count. They are laid over the top-level ones."""

    model: ShortName | None = Field(None, description="A name in [models].")
    reply: ReplyMode | None = Field(None, description="Who answers its turns.")
    policy: Policy = Policy()

    @property
    def layer(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)


class AssistantVersion(Model):
    name: ShortName
    version: int = Field(description="From 1. One that only the settings declare has 0.")
    settings: Json
    share: float | None = Field(None, gt=0, le=1, description="Of new conversations. None is every conversation.")
    at: Moment | None = None


class OptionLimits(Model):
    """`models` and `max_budget` also bind the assistants that tenants store."""

    allow: tuple[OptionName, ...] = Field(get_args(OptionName), description="The options that an event may set.")
    models: tuple[str, ...] | None = Field(None, description="By default all in [models], and in the gateway any.")
    params: tuple[str, ...] | None = Field(None, description="By default, any.")
    max_budget: int | None = Field(
        None, gt=0, description="The highest budget that an event or a stored assistant may set."
    )
    max_tokens: int | None = Field(None, gt=0, description="The highest limit on the answer that params may set.")

    def check(self, options: Options) -> None:
        given = options.model_dump(exclude_defaults=True)
        if refused := [name for name in given if name not in self.allow]:
            raise ValueError(f'"{refused[0]}" is not allowed here. Those allowed are: {_listed(self.allow)}')
        if self.params is not None and (refused := [name for name in options.params or () if name not in self.params]):
            raise ValueError(f'"{refused[0]}" is not allowed in params. Those allowed are: {_listed(self.params)}')
        if self.max_tokens and (answer_limit(options.params) or 0) > self.max_tokens:
            raise ValueError(f"the answer may have at most {self.max_tokens:,} tokens")
        self.check_choice(options.model, options.budget)

    def check_choice(self, model: str | None, budget: int | None) -> None:
        if model is not None and self.models is not None and model not in self.models:
            raise ValueError(f'the model "{model}" is not allowed here. Those allowed are: {_listed(self.models)}')
        if budget and self.max_budget and budget > self.max_budget:
            raise ValueError(f"a budget of {budget:,} is over the limit of {self.max_budget:,}")


def check_for_tenant(policy: object, declared: Collection[str]) -> None:
    """Before any other reading of it. `declared` names the providers that the operator has set up."""
    if not isinstance(policy, dict):
        return
    providers = policy["providers"] if isinstance(policy.get("providers"), dict) else {}
    tables = [("policy", "", policy), ("policy.recall", "recall", policy.get("recall"))]
    for name, own in providers.items():
        if name not in declared:
            raise ValueError(f'there is no provider "{name}" in the settings, and a tenant only chooses among those')
        tables.append((f"policy.providers.{name}", "providers", own))
    for place, kind, table in tables:
        for key in table if isinstance(table, dict) else ():
            if key not in _FOR_TENANTS[kind].split():
                raise ValueError(
                    f'a tenant cannot set "{place}.{key}". It may set: {_listed(_FOR_TENANTS[kind].split())}'
                )
    if isinstance(policy.get("tools"), str):
        raise ValueError('a tenant cannot name a file in "policy.tools". Give the list of tools itself')


def _listed(names: Collection[str]) -> str:
    return ", ".join(names) or "none"
