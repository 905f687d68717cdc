"""Write a file, and read it back as events."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from prebrief.importers import Reading, ReadOptions
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event

SAMPLES = Path(__file__).parent / "samples"


def sample(name: str) -> str:
    return (SAMPLES / name).read_text("utf-8")


def lines(*records: object) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(members: Mapping[str, object]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), as_bytes(content), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def as_bytes(content: object) -> bytes:
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()


class Files:
    """A folder to write in. `reading` is the latest one, for its counts and notes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reading = Reading([])

    def write(self, content: object, name: str = "chats") -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
        return path

    def read(self, content: object, name: str = "chats", **options: Any) -> list[Event]:
        path = content if isinstance(content, Path) else self.write(content, name)
        with Reading([path], ReadOptions(**{"timezone": "UTC", **options})) as self.reading:
            return [record for record in self.reading if isinstance(record, Event)]

    def texts(self, content: object, name: str = "chats", **options: Any) -> list[str | None]:
        return [event.text for event in self.read(content, name, **options)]

    def times(self, content: object, **options: Any) -> list[str]:
        return [f"{event.at:%Y-%m-%d %H:%M}" for event in self.read(content, **options)]

    def refusal(self, content: object, name: str = "chats", **options: Any) -> str:
        with pytest.raises(InputError) as caught:
            self.read(content, name, **options)
        return str(caught.value).replace(f"{self.folder}/", "")

    @property
    def notes(self) -> str:
        return " ".join(note for understood in self.reading.understood for note in understood.notes)
