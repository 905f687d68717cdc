"""Read an assistant's settings from JSON or TOML, with the care that the settings file gets."""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path

from prebrief.config import MAX_FILE_BYTES, in_our_case, parse_toml
from prebrief.encoding import decoded
from prebrief.schemas.assistants import AssistantSettings
from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError


def read_assistant(file: Path, name: str) -> Json:
    with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.expanduser().open("rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    place = Path("standard input") if str(file) == "-" else file
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{place}: an assistant's file may have at most {MAX_FILE_BYTES:,} bytes. Check the path.")
    try:
        text = re.sub(r"\r+\n?", "\n", decoded(raw, place).lstrip("\ufeff").rstrip("\x1a\x00"))
    except UnicodeError:
        raise InputError(f"{place}: this is not readable text. Save it as UTF-8.") from None
    if not text.strip():
        # A pipe that failed would otherwise replace the assistant with a blank one.
        raise InputError(f"{place} is empty. For a version with no settings of its own, write {{}}.")
    is_json = file.suffix.lower() == ".json" or re.match(r"[\s\[]*\{", text)
    table = _from_json(text, place) if is_json else parse_toml(text, place)
    # A table that was copied from the settings file still has its heading.
    named = table["assistants"] if table.keys() == {"assistants"} else None
    if isinstance(named, dict) and isinstance(named.get(name), dict):
        table = named[name]
    return in_our_case(table, AssistantSettings)


def _from_json(text: str, place: Path) -> Json:
    try:
        found = json.loads(text)
        # NaN would be stored as null.
        json.dumps(found, allow_nan=False)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{place}: the JSON is nested too deeply, or holds NaN, Infinity or too large a number."
        ) from None
    if not isinstance(found, dict):
        raise InputError(f'{place}: an assistant is one JSON object, such as {{"policy": {{"persona": "..."}}}}.')
    return found
