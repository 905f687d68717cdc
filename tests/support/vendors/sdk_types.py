"""Hold a request to the parameter types of its SDK.

pydantic would check the SDKs' `Iterable` fields only when they are read, and report every branch of a union.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

_PARAMETERS = {
    "openai": ("openai.types.chat.completion_create_params", "CompletionCreateParamsNonStreaming"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsNonStreaming"),
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsNonStreaming"),
}


class Mismatch(NamedTuple):
    path: tuple
    kind: Literal["unknown", "missing", "invalid"]

    def within(self, key):
        return Mismatch((key, *self.path), self.kind)

    @property
    def place(self):
        return ".".join(map(str, self.path))


_INVALID = Mismatch((), "invalid")


def mismatch(api, body):
    # An SDK takes a second or more to import, which only those who name a vendor's model should pay.
    module, name = _PARAMETERS[api]
    name = name.replace("NonStreaming", "Streaming") if body.get("stream") else name
    return _checker(getattr(import_module(module), name))(body)


@cache
def _fields(typed):
    """The fields' types, the required fields, and the values of those fields that tell a union's members apart."""
    hints = get_type_hints(typed)
    required = [key for key, hint in get_type_hints(typed, include_extras=True).items() if get_origin(hint) is Required]
    tags = [(key, get_args(hints[key])) for key in ("type", "role") if get_origin(hints.get(key)) is Literal]
    return hints, required, tags


@cache
def _checker(hint):
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object):
        return lambda value: None
    if is_typeddict(hint):
        return _object_checker(hint)
    if origin in (Union, UnionType):
        return _union_checker(arguments)
    if origin is Literal:
        return lambda value: None if value in arguments else _INVALID
    if arguments and issubclass(origin, Mapping):
        return lambda value: _first(value.items(), arguments[1]) if isinstance(value, dict) else _INVALID
    if arguments and issubclass(origin, Iterable):
        return lambda value: _first(enumerate(value), arguments[0]) if isinstance(value, list) else _INVALID
    allowed = {float: (int, float), None: (NoneType,)}.get(hint, (hint,))
    return lambda value: None if type(value) in allowed else _INVALID


def _first(pairs, hint):
    check = _checker(hint)
    return next((found.within(key) for key, value in pairs if (found := check(value))), None)


def _object_checker(typed):
    checks = {}

    def check(value):
        if not isinstance(value, dict):
            return _INVALID
        hints, required, _ = _fields(typed)
        for key, inner in value.items():
            if key not in hints:
                return Mismatch((key,), "unknown")
            if key not in checks:
                checks[key] = _checker(hints[key])
            if found := checks[key](inner):
                return found.within(key)
        return next((Mismatch((key,), "missing") for key in required if key not in value), None)

    return check


def _union_checker(members):
    options = [(_checker(member), _fields(member)[2] if is_typeddict(member) else ()) for member in members]

    def check(value):
        deepest = _INVALID
        for option, tags in options:
            if isinstance(value, dict) and any(key in value and value[key] not in values for key, values in tags):
                continue
            if not (found := option(value)):
                return None
            deepest = max(deepest, found, key=lambda each: len(each.path))
        return deepest

    return check
