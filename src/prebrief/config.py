"""Load settings from `prebrief.toml`, the environment and the caller, in rising order of precedence."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from prebrief.encoding import decoded
from prebrief.schemas.base import Json, merged, storable
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.settings.general import Settings

DEFAULT_FILE = "prebrief.toml"
MAX_FILE_BYTES = 8 * 1024 * 1024
_FROM_ENVIRONMENT = ("database_url", "redis_url", "offline", "vocabulary_dir", "log_format")
_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_TABLE_OR_KEY = re.compile(rf"\s*(?:\[\[?\s*({_DOTTED})\s*\]|({_DOTTED})\s*=)")

Keys = tuple[str, ...]


def load_settings(path: Path | str | None = None, **overrides: Any) -> Settings:
    """Settings from `path`, else the file named by PREBRIEF_CONFIG, else ./prebrief.toml if it is there."""
    file = _settings_file(path)
    text = _read_text(file) if file else ""
    saved = _with_paths_resolved(in_our_case(parse_toml(text, file)), file.absolute().parent) if file else {}
    environment = {name: value for name in _FROM_ENVIRONMENT if (value := os.environ.get(_variable(name), "").strip())}
    given = _with_paths_resolved(merged(in_our_case(environment), overrides), Path.cwd())
    try:
        return Settings.model_validate(merged(saved, given)).given_in_code(overrides)
    except ValidationError as error:
        problem = max(error.errors(include_url=False), key=lambda problem: problem["type"] == "extra_forbidden")

    keys = _as_written(problem["loc"], merged(saved, given))
    if keys and _as_written(keys, overrides) == keys:
        origin = ""
    elif keys and keys[0] in environment:
        origin = f"{_variable(keys[0])}: "
    else:
        line = _line_of(keys, text)
        origin = f"{file}, line {line}: " if line else f"{file}: " if file else ""
    name, reason = ".".join(keys), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        complaint = f'unknown setting "{name}". {_suggestion(keys)}'
    elif problem["type"] == "missing":
        complaint = f'setting "{name}.{problem["loc"][-1]}" is required.'
    else:
        complaint = f'setting "{name}": {reason}.' if keys else f"{reason}."
    raise SettingsError(storable(origin + complaint))


def _variable(name: str) -> str:
    return f"PREBRIEF_{name.upper()}"


def _settings_file(path: Path | str | None) -> Path | None:
    if path is not None:
        return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if named := os.environ.get("PREBRIEF_CONFIG", "").strip():
        file = _absolute(named, Path())
        if not os.access(file, os.F_OK):
            raise SettingsError(f"PREBRIEF_CONFIG names {named}, which does not exist. Correct the path, or unset it.")
        return file
    return Path(DEFAULT_FILE) if os.access(DEFAULT_FILE, os.F_OK) else None


def _read_text(file: Path, what: str = "settings file") -> str:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise SettingsError(f"{file}: a {what} may have at most {MAX_FILE_BYTES:,} bytes. Check the path.")
        text = decoded(raw, file)
    except OSError as error:
        raise SettingsError(f"{file}: cannot read the {what}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{file}, line {line}: the {what} is not readable text. Save it as UTF-8.") from None
    except ValueError:
        raise SettingsError(f"{file}: the {what} is not readable text. Save it as UTF-8.") from None
    return re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a\x00"))


def parse_toml(text: str, file: Path) -> Json:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        reason, _, position = str(error).partition(" (at ")
    lines = text.split("\n")
    number = int(found[1]) if (found := re.match(r"line (\d+)", position)) else len(text.rstrip().split("\n"))
    line = lines[number - 1]
    if re.search("[“”‘’„]", line):
        advice = 'Use straight quotes (") around text.'
    elif re.search("[\xa0\u200b\u202f\ufeff]", line):
        advice = "The line holds a no-break or invisible space; type it again."
    elif line.lstrip().startswith(("```", "//", ";")):
        advice = "Remove the line, or begin it with # to make it a comment."
    elif "\\" in line:
        advice = "Put a path with backslashes in single quotes."
    else:
        advice = 'Write each setting once, as name = "text", name = 4000 or name = true.'
    raise SettingsError(f"{file}, line {number}: not valid TOML ({reason}). {advice}")


def in_our_case(table: Json, model: Any = Settings) -> Json:
    """`[LLM]` and `reply = "External"` can mean only one thing. Names that the user chooses keep their case."""
    result: Json = {}
    for key, value in table.items():
        if get_origin(model) is dict:
            name, annotation = key, get_args(model)[1]
        else:
            name = key.lower() if key.lower() in model.model_fields and key.lower() not in (*table, *result) else key
            annotation = model.model_fields[name].annotation if name in model.model_fields else None
        for kind in get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,):
            if isinstance(value, dict) and (get_origin(kind) is dict or hasattr(kind, "model_fields")):
                value = in_our_case(value, kind)
            elif isinstance(value, str) and get_origin(kind) is Literal and value.strip().lower() in get_args(kind):
                value = value.strip().lower()
        result[name] = value
    return result


def _absolute(path: str | Path, folder: Path) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111


def _table(parent: Any, name: str) -> Json:
    child = parent.get(name) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _with_paths_resolved(layer: Json, folder: Path) -> Json:
    """Changes `layer` in place, so that no later change of directory can alter what a path means."""
    policies = [_table(owner, "policy") for owner in (layer, *_table(layer, "assistants").values())]
    providers = [each for policy in policies for each in _table(policy, "providers").values()]
    for table, name in [(layer, "vocabulary_dir"), *((_table(each, "options"), "folder") for each in providers)]:
        if isinstance(table.get(name), str | Path):
            table[name] = str(_absolute(table[name], folder))
    for policy in policies:
        if isinstance(policy.get("tools"), str | Path):
            policy["tools"] = _read_tools(_absolute(policy["tools"], folder))
    return layer


def _read_tools(file: Path) -> list[Any]:
    try:
        tools = json.loads(_read_text(file, 'file of the setting "policy.tools"'))
    except json.JSONDecodeError as error:
        raise SettingsError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except (ValueError, RecursionError):
        tools = None
    if isinstance(tools, dict):
        tools = tools.get("tools", tools.get("functions", [tools]))
    if not isinstance(tools, list):
        raise SettingsError(f'{file}: the setting "policy.tools" needs a JSON list of OpenAI function definitions.')
    return tools


def _as_written(location: Sequence[int | str], data: Any) -> Keys:
    """The keys of an error's location, without the labels that pydantic adds for the members of a union."""
    keys = []
    for part in location:
        if isinstance(data, Mapping) and part in data:
            keys.append(str(part))
            data = data[part]
    return tuple(keys)


def _line_of(keys: Keys, text: str) -> int | None:
    """The line that comes closest to defining a setting. tomllib keeps no positions."""
    table: Keys = ()
    best, best_depth, in_text = None, 0, False
    for number, line in enumerate(text.split("\n"), 1):
        if not in_text and (found := _TABLE_OR_KEY.match(line)):
            names = tuple(name.strip("\"'") for name in re.findall(_KEY, found[1] or found[2]))
            table, defined = (names, names) if found[1] else (table, table + names)
            depth = min(len(defined), len(keys))
            if depth > best_depth and ".".join(defined[:depth]).lower() == ".".join(keys[:depth]).lower():
                best, best_depth = number, depth
        in_text ^= (line.count('"""') + line.count("'''")) % 2 == 1
    return best


def _known(annotation: Any, prefix: Keys = ()) -> Iterator[Keys]:
    """Every setting's keys, with * where the user chooses the name."""
    if getattr(annotation, "__origin__", None) is dict:
        yield from _known(get_args(annotation)[1], (*prefix, "*"))
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*prefix, name)
            yield from _known(field.annotation, (*prefix, name))
    else:
        for member in get_args(annotation):
            yield from _known(member, prefix)


def _suggestion(keys: Keys) -> str:
    known, name = list(_known(Settings)), keys[-1].lower().replace("-", "_")
    if name in ("api_key", "key"):
        return "Keys come from the environment, such as OPENAI_API_KEY or ANTHROPIC_API_KEY."
    siblings = [
        each[-1]
        for each in known
        if len(each) == len(keys) and all(part in ("*", key) for part, key in zip(each[:-1], keys, strict=False))
    ]
    elsewhere = next((each for each in known if each[-1] == name and "*" not in each), None)
    if elsewhere and name not in siblings:
        place = f"under [{'.'.join(elsewhere[:-1])}]" if elsewhere[:-1] else "above the first [table]"
        return f'Did you mean "{".".join(elsewhere)}"? It goes {place}.'
    if close := difflib.get_close_matches(name, siblings, n=1):
        return f'Did you mean "{".".join((*keys[:-1], close[0]))}"?'
    return f"The settings here are {', '.join(siblings)}."
