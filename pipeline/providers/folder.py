"""A folder of Markdown files, read again when they change."""

import os
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from prebrief.encoding import decoded
from prebrief.pipeline.rules.documents.parse import Document, parse
from prebrief.pipeline.rules.documents.ranking import DocumentIndex
from prebrief.pipeline.rules.recall.vectors import WordVectors
from prebrief.schemas.base import storable

LOOK_EVERY_SECONDS = 1.0
MAX_FILE_BYTES = 1024 * 1024
MAX_FILES = 5000
_SUFFIXES = (".md", ".markdown")


class Contents(NamedTuple):
    documents: dict[str, Document]
    unreadable: dict[str, str]
    """The cause, by file."""
    shelves: dict[WordVectors | None, DocumentIndex]


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_in_use = False
        self._lock = threading.Lock()
        self._look_at = 0.0
        self._stamps: dict[Path, tuple[int, ...]] | None = None
        self._contents = Contents({}, {}, {})

    def contents(self) -> Contents:
        """Raises OSError if the folder itself cannot be read."""
        with self._lock:
            if time.monotonic() >= self._look_at:
                stamps = {file: _stamp(file) for file in self._files()}
                if stamps != self._stamps:
                    self._contents, self._stamps = self._read(list(stamps)), stamps
                self._look_at = time.monotonic() + LOOK_EVERY_SECONDS
            return self._contents

    def index(self, vectors: WordVectors | None) -> DocumentIndex:
        contents = self.contents()
        with self._lock:
            if vectors not in contents.shelves:
                contents.shelves[vectors] = DocumentIndex(list(contents.documents.values()), vectors)
            return contents.shelves[vectors]

    def _files(self) -> Iterator[Path]:
        seen, count = set[Path](), 0
        for parent, folders, names in os.walk(self._path, onerror=_raise, followlinks=True):
            # Skills are often linked in from elsewhere, and a link can lead in a circle.
            if (real := Path(parent).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                    if (count := count + 1) > MAX_FILES:
                        raise OSError(0, f"it has more than {MAX_FILES:,} Markdown files", str(self._path))
                    yield Path(parent, name)

    def _read(self, files: list[Path]) -> Contents:
        contents = Contents({}, {}, {})
        for file in files:
            relative = file.relative_to(self._path)
            is_skill = relative.stem.upper() == "SKILL" and len(relative.parts) > 1
            name = storable((relative.parent if is_skill else relative.with_suffix("")).as_posix())
            try:
                if name in contents.documents:
                    raise ValueError(f'another file is already the document "{name}". Rename one of them')
                if (document := parse(name, _text_of(file))).text:
                    contents.documents[name] = document
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                contents.unreadable[storable(relative.as_posix())] = str(cause)
        return contents


@lru_cache(maxsize=64)
def folder_at(path: Path) -> Folder:
    """One for all the policies that name it."""
    return Folder(path)


def _raise(error: OSError) -> None:
    raise error


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _text_of(file: Path) -> str:
    if not file.is_file():
        raise ValueError("it is not a file, or is a link to nothing")
    with file.open("rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"it has more than {MAX_FILE_BYTES:,} bytes. Divide it")
    try:
        return decoded(raw, file)
    except UnicodeError:
        raise ValueError("it is not readable text. Save it as UTF-8") from None
