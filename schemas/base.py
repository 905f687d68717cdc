"""What all models share: immutability, storable text and readable validation errors."""

import hashlib
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

Json = dict[str, Any]

MAX_NAME_LENGTH = 512
MAX_TENANT_LENGTH = 128
MAX_JSON_DEPTH = 32
DEFAULT_TENANT = "default"

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Model(BaseModel):
    # Pydantic would otherwise keep short values, such as facts, in a cache that no erasure reaches.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, cache_strings="keys")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL and UTF-8 has no lone surrogates, so both become visible stand-ins."""
    if "\x00" not in text and (text.isascii() or not _UNSTORABLE.search(text)):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\x00", "\u2400")


def storable_json(value: Any, depth: int = 0) -> Any:
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"is nested more than {MAX_JSON_DEPTH} levels deep")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {storable(str(key)): storable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(item, depth + 1) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("holds an integer beyond 64 bits; send it as a string")
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers. It would be stored as null, so it must be counted as that too.
        return None
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(f"holds a {type(value).__name__}, which is not JSON")


def _as_text(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _in_utc(moment: datetime) -> datetime:
    # The margin keeps every time printable in every zone.
    if not 1899 <= moment.year <= 9001 or not 1900 <= (moment := moment.astimezone(UTC)).year <= 9000:
        raise ValueError("must be between the years 1900 and 9000")
    return moment


Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH), BeforeValidator(_as_text)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
StorableJson = Annotated[Json, AfterValidator(storable_json)]


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def digest(*parts: object, length: int = 24) -> str:
    """A stable id for a sequence of values."""
    framed = "".join([f"{len(text)}:{text}" for text in map(str, parts)])
    return hashlib.sha256(framed.encode("utf-8", "surrogatepass")).hexdigest()[:length]


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """`changes` laid over `base`, key by key at every depth."""
    result = dict(base)
    for name, value in changes.items():
        if isinstance(value, Mapping):
            old = result.get(name)
            value = merged(old if isinstance(old, Mapping) else {}, value)
        result[name] = value
    return result


def explain(error: ValidationError, noun: str = "field") -> str:
    """Pydantic's report as one line that names each field, and never echoes a value."""
    problems = []
    for problem in error.errors(include_url=False)[:5]:
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f'unknown {noun} "{place}"')
        elif problem["type"] == "missing":
            problems.append(f'{noun} "{place}" is required')
        else:
            reason = problem["msg"].removeprefix("Value error, ")
            problems.append(f'{noun} "{place}": {reason}' if place else reason)
    return storable("; ".join(problems))
