"""Settings of the chat channels. Secrets are named here, and live in the environment."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from prebrief.schemas.base import DEFAULT_TENANT, MAX_TENANT_LENGTH, Model, Text

_SETTINGS_OF = {
    "twilio": {"token_env", "base_url", "quiet_seconds", "assistant"},
    "telegram": {"token_env", "base_url", "quiet_seconds", "assistant", "groups", "username"},
    "slack": {"token_env", "base_url", "quiet_seconds", "assistant", "groups"},
    "webhook": {"url"},
}
_SETTINGS_OF_ALL = {"kind", "tenant", "secret_env"}


def _as_channel_name(name: str) -> str:
    # A colon ends the name in those of conversations and users, so none may be in it.
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("a channel's name is up to 64 letters, digits, - and _")
    return name


ChannelName = Annotated[str, AfterValidator(_as_channel_name)]


class ChannelSettings(Model):
    kind: Literal["twilio", "telegram", "slack", "webhook"] = Field(
        description='"webhook" posts replies to your own server.'
    )
    tenant: Text = Field(
        DEFAULT_TENANT, min_length=1, max_length=MAX_TENANT_LENGTH, description="Whose conversations these are."
    )
    token_env: str | None = Field(None, description="The variable that holds the token with which replies are sent.")
    secret_env: str | None = Field(None, description="The variable that holds the secret behind the signatures.")
    base_url: str | None = Field(None, repr=False, description="The vendor's API, where it is not the usual one.")
    url: str | None = Field(None, repr=False, description="Where an outgoing webhook posts.")
    quiet_seconds: float = Field(2, ge=0, description="The silence that ends a burst.")
    groups: Literal["mentions", "all", "off"] = Field("mentions", description="Which group messages are answered.")
    username: str | None = Field(None, pattern=r"^@?\w+$", description="The Telegram bot's, to find mentions of it.")
    assistant: str | None = Field(None, description="Who answers its conversations, until one is handed on.")

    @field_validator("token_env", "secret_env")
    @classmethod
    def _names_a_variable(cls, value: str | None) -> str | None:
        # Capitals only, so that a secret pasted here is refused, and no later error quotes it as a name.
        if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value):
            raise ValueError("must be the name of an environment variable, in capitals, and not the secret itself")
        return value

    @field_validator("base_url", "url")
    @classmethod
    def _is_a_web_address(cls, value: str | None) -> str | None:
        if value is not None and not is_web_address(value):
            raise ValueError("must be an address that begins with https:// or http://")
        return value

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        changed = {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}
        if foreign := sorted(changed - _SETTINGS_OF_ALL - _SETTINGS_OF[self.kind]):
            raise ValueError(f'"{foreign[0]}" has no use in a channel of kind "{self.kind}". Remove it')
        if self.kind == "webhook" and self.url is None:
            raise ValueError('a channel of kind "webhook" needs "url", the address to which replies are posted')
        return self


def is_web_address(value: str) -> bool:
    try:
        parts = urlsplit(value)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_valid and value.isprintable() and " " not in value
