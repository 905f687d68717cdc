"""Whatever is done to a file, reading it gives events or one clear error."""

import gzip
import json
import os
import random
from typing import Any

import pytest

from prebrief.config import load_settings
from prebrief.importers.options import FORMATS
from prebrief.schemas.errors import InputError, SettingsError
from tests.importers.files import SAMPLES, Files, lines, sample, zipped

ROUNDS = int(os.environ.get("DAMAGE_ROUNDS", "100"))
CHATS = {path.name: path.read_bytes() for path in sorted(SAMPLES.iterdir()) if path.suffix != ".toml"}
CHATS["slack.zip"] = zipped({"users.json": [{"id": "U1"}], "general/2024-03-05.json": sample("slack.json")})
CHATS["events.gz"] = gzip.compress(CHATS["events.csv"], mtime=0)
CHATS["utf-16.csv"] = sample("events.csv").encode("utf-16")
SPLINTERS = [*(bytes([byte]) for byte in b'"\\,;:[]{}\n\r\t\0\xff\xc3-/=.09'), b"null", b"1e999", b"\\ud800", b"9" * 30]
ODD_VALUES: list[Any] = [
    *(None, True, 0, -1, 1.5, 1e300, 10**30, float("nan")),
    *("", " ", "\ud800", "\0", "x" * 600, "9999-12-31T23:59:59-23:00", "13/13/13", "tool"),
    *([], [None], [[]], [1, "a"], [{}], {}, {"text": {}}, [{"id": []}], [{"type": "tool_use", "id": 1}]),
]


def damaged_bytes(content: bytes, dice: random.Random) -> bytes:
    for _ in range(dice.randint(1, 3)):
        start = dice.randint(0, len(content))
        end = start + dice.choice([0, 1, 1, 5, 40, len(content)])
        patch = dice.choice([b"", dice.choice(SPLINTERS), dice.choice(SPLINTERS), content[start:end] * 2])
        content = content[:start] + patch + content[end:]
    return content


def damaged_shape(value: Any, dice: random.Random, chance: float) -> Any:
    if dice.random() < chance:
        return dice.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: damaged_shape(item, dice, chance) for key, item in value.items() if dice.random() > chance / 2}
    return [damaged_shape(item, dice, chance) for item in value] if isinstance(value, list) else value


def is_refused(files: Files, content: object, **options: Any) -> bool:
    try:
        events = files.read(content, **options)
    except InputError as error:
        assert str(error).startswith(str(files.folder / "chats"))
        assert str(error).isprintable()
        assert len(str(error)) < 2000
        return True
    assert all(event.id and event.model_dump_json() for event in events)
    return False


@pytest.mark.parametrize("name", CHATS)
def test_damaged_bytes_give_events_or_a_clear_error(files: Files, name: str) -> None:
    dice = random.Random(name)
    assert sum(is_refused(files, damaged_bytes(CHATS[name], dice)) for _ in range(ROUNDS)) > 0


@pytest.mark.parametrize("name", [name for name in CHATS if ".json" in name])
def test_json_of_the_wrong_shape_gives_events_or_a_clear_error(files: Files, name: str) -> None:
    dice, text, in_lines = random.Random(name), sample(name), name.endswith(".jsonl")
    records = [json.loads(line) for line in text.splitlines()] if in_lines else [json.loads(text)]
    contents = (lines(*(damaged_shape(record, dice, 0.04) for record in records)) for _ in range(ROUNDS))
    assert sum(is_refused(files, content) for content in contents) > 0


@pytest.mark.parametrize("wrong", FORMATS)
def test_the_wrong_format_gives_events_or_a_clear_error(files: Files, wrong: str) -> None:
    assert sum(is_refused(files, content, format=wrong) for content in CHATS.values()) > 0


def test_damaged_settings_load_or_give_a_clear_error(files: Files) -> None:
    dice, refusals = random.Random(0), []
    for _ in range(ROUNDS * 3):
        path = files.write(damaged_bytes(sample("settings.toml").encode(), dice))
        try:
            load_settings(path)
        except SettingsError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith(str(files.folder)) for refusal in refusals)
