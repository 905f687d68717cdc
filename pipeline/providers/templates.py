"""Placeholders such as {user} in the settings of providers that call out, and secrets named by their variables."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.state import in_words
from prebrief.schemas.base import Model
from prebrief.schemas.errors import SettingsError

PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")

_NAMES = ("tenant", "conversation", "user", "text", "query", "date")
_MOST_CHARACTERS = 2000
_HEADER = re.compile(r"[A-Za-z0-9-]+")
_SECRET_HEADER = re.compile(r"authorization|cookie|api-?key|token|secret", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"(?:^|&)(?:api[_-]?key|(?:access_)?token|secret|password)=[^{&]", re.IGNORECASE)
_STORED = "settings are stored with every turn. Name a variable in token_env or headers_env"


class UnsetError(LookupError):
    """A placeholder names a key that the conversation's state does not have."""


def placeholders(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from placeholders(each)


def filled(template: Any, turn: Turn, escape: Callable[[str], str] = str, query: str | None = None) -> Any:
    """In one pass, so that a placeholder in a user's text stays text."""
    if isinstance(template, dict):
        return {key: filled(each, turn, escape, query) for key, each in template.items()}
    if isinstance(template, list):
        return [filled(each, turn, escape, query) for each in template]
    if not isinstance(template, str):
        return template
    return PLACEHOLDER.sub(lambda found: escape(_value(found[1], turn, query)), template)


def _value(name: str, turn: Turn, query: str | None) -> str:
    if name.startswith("state."):
        if (value := turn.state.get(name.removeprefix("state."))) is None:
            raise UnsetError(name)
        return in_words(value)
    if name in ("text", "query"):
        return ((name == "query" and query) or turn.text)[:_MOST_CHARACTERS]
    return turn.now.date().isoformat() if name == "date" else str(getattr(turn, name))


def _known(template: Any) -> Any:
    for name in placeholders(template):
        if name not in _NAMES and not name.startswith("state."):
            known = ", ".join(f"{{{each}}}" for each in (*_NAMES, "state.KEY"))
            raise ValueError(f"{{{name}}} is not a placeholder. Choose from {known}")
    return template


def _an_address(url: str) -> str:
    parts = urlsplit(url)
    if "{" in parts.netloc:
        raise ValueError("may have placeholders only after the host")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("must be an address such as https://crm.example/customers")
    if "@" in parts.netloc or _SECRET_PARAMETER.search(parts.query):
        raise ValueError(f"must not hold a secret, since {_STORED}")
    return url


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (_HEADER.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ValueError(f'"{name}" is not a valid header. Use printable ASCII')
    return headers


def _no_secrets(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if _SECRET_HEADER.search(name) and not PLACEHOLDER.search(value):
            raise ValueError(f'"{name}" must not be given here, since {_STORED}')
    return headers


Known = AfterValidator(_known)
Address = Annotated[str, AfterValidator(_an_address)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Headers = Annotated[dict[str, str], AfterValidator(_header_names), AfterValidator(_no_secrets), Known]


class CallingOptions(Model):
    """What the HTTP and MCP providers share."""

    token_env: Variable | None = Field(None, description="The variable that holds a bearer token.")
    headers_env: Annotated[dict[str, Variable], AfterValidator(_header_names)] = Field(default_factory=dict)
    in_groups: bool = Field(False, description="Whether a call that names {user} is made where others would see it.")
    max_bytes: int = Field(256 * 1024, gt=0, le=8 * 1024 * 1024)

    def secret_headers(self) -> dict[str, str]:
        headers = {name: secret(variable) for name, variable in self.headers_env.items()}
        if self.token_env:
            headers["Authorization"] = f"Bearer {secret(self.token_env)}"
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise SettingsError("a variable in token_env or headers_env holds characters that no header has")
        return headers

    def is_private(self, template: Any, turn: Turn) -> bool:
        return turn.is_group and not self.in_groups and "user" in placeholders(template)


def secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SettingsError(f"{variable} is not set. Set it in the environment of every worker")
    return value
