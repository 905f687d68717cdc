"""Find a provider's class by its built-in name, its entry point or its import path, and make one."""

import inspect
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import entry_points
from typing import get_args

from pydantic import ValidationError

from prebrief.pipeline.loading import load_object
from prebrief.pipeline.providers.base import BuiltIn, Provider
from prebrief.schemas.base import explain
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Layer
from prebrief.schemas.settings.providers import Point, ProviderSettings

GROUP = "prebrief.providers"

# Paths, so that a module is imported only if a policy uses it.
ALWAYS = {
    "persona": "persona:Identity",
    "tools": "tools:Tools",
    "state": "state:State",
    "summary": "summary:RollingSummary",
    "history": "history:History",
    "time": "clock:Clock",
    "facts": "facts:Facts",
    "verbosity": "verbosity:ReplyLength",
}
_ON_REQUEST = {
    "skills": "documents:Skills",
    "knowledge": "documents:Knowledge",
    "http": "http_json:HttpJson",
    "mcp": "mcp_client:McpClient",
}
_OVERRIDES = ("priority", "tier", "layer", "stable", "timeout", "points", "description")


@cache
def installed() -> Mapping[str, frozenset[str]]:
    """The import paths that packages have registered under each name. A built-in name cannot be taken."""
    found: dict[str, frozenset[str]] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        if point.name not in ALWAYS | _ON_REQUEST:
            found[point.name] = found.get(point.name, frozenset()) | {f"{point.module}:{point.attr or ''}"}
    return found


@lru_cache(maxsize=256)
def traits_of(name: str) -> Traits:
    return _class_for(name, name)._traits if name in ALWAYS else Traits()


def make(name: str, settings: ProviderSettings) -> Provider:
    kind = _class_for(name, settings.use or name)
    try:
        if issubclass(kind, BuiltIn):
            _check_built_in(name, kind, settings)
        provider = kind(**settings.options)
    except ValidationError as error:
        raise _unusable(name, explain(error, "option")) from None
    except SettingsError as error:
        raise _unusable(name, str(error)) from None
    except Exception as error:
        raise _unusable(name, f"{type(error).__name__}: {error}") from error
    provider.name = name
    for attribute in _OVERRIDES:
        if (value := getattr(settings, attribute)) is not None:
            setattr(provider, attribute, value)
    check(provider)
    return provider


def check(provider: Provider) -> None:
    wrong = {
        "its tier must be 1, 2 or 3": provider.tier not in (1, 2, 3),
        "its priority must be a whole number": not isinstance(provider.priority, int),
        f"its layer must be one of {', '.join(get_args(Layer))}": provider.layer not in get_args(Layer),
        f"its points must be a tuple of {', '.join(get_args(Point))}": not {*provider.points} <= {*get_args(Point)},
        "its build and include must be plain functions, not async. They run in a thread": any(
            map(inspect.iscoroutinefunction, (provider.build, provider.include))
        ),
    }
    for problem, is_so in wrong.items():
        if is_so:
            raise _unusable(provider.name, problem)


def _class_for(name: str, use: str) -> type[Provider]:
    if own := (ALWAYS | _ON_REQUEST).get(use):
        path = f"prebrief.pipeline.providers.{own}"
    elif ":" in use:
        path = use
    elif len(paths := sorted(installed().get(use, ()))) == 1:
        path = paths[0]
    elif paths:
        raise _unusable(name, f'both {" and ".join(paths)} are installed as "{use}". Choose one with use = "…"')
    else:
        known = ", ".join([*_ON_REQUEST, *installed()])
        raise _unusable(
            name, f'"{use}" is neither built in nor installed. Set use to "module:Class", or one of {known}'
        )
    try:
        kind = load_object(path, "class")
    except SettingsError as error:
        raise _unusable(name, re.sub("^The", "the", str(error))) from error
    if not (isinstance(kind, type) and issubclass(kind, Provider)):
        raise _unusable(name, f"{path} is not a subclass of prebrief.Provider")
    return kind


def _check_built_in(name: str, kind: type[BuiltIn], settings: ProviderSettings) -> None:
    if name != kind.name:
        raise SettingsError(
            f'"{kind.name}" is always there under its own name. Set it in [policy.providers.{kind.name}]'
        )
    if settings.options:
        raise SettingsError("it takes no options")
    if settings.cache_seconds:
        raise SettingsError("it follows the log, and so takes no cache_seconds")


def _unusable(name: str, problem: str) -> SettingsError:
    return SettingsError(f'The provider "{name}" cannot be used: {problem.rstrip(".")}.')
