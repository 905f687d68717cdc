"""Find the files behind a path: itself, standard input, or the exports in a zip, a gzip or a folder."""

import gzip
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from prebrief.schemas.errors import InputError

MAX_UNPACKED_BYTES = 2 * 1024**3
# zipfile reports damage in many ways, and a password or an unknown method as a RuntimeError.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)

SLACK_DAY = re.compile(r"(^|/)\d{4}-\d\d-\d\d\.json$")
# An export is mostly media and account data. The first pattern that matches anything picks its chats.
_CHATS = (
    re.compile(r"(^|/)conversations(-\d+)?\.json$"),
    re.compile(r"(^|/)result\.json$"),
    SLACK_DAY,
    re.compile(r"(^|/)(_chat|[^/]*whatsapp[^/]*)\.txt$", re.I),
    re.compile(r"\.(jsonl|ndjson|json|csv|tsv|txt)$", re.I),
)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/)")


@dataclass
class Source:
    name: str
    """As errors show it."""
    path: PurePosixPath
    """With its archive as a folder. Some exports name the chat only here."""
    size: int
    open: Callable[[], IO[bytes]]
    neighbours: dict[PurePosixPath, "Source"] = field(default_factory=dict, repr=False)
    """All the files of its archive or folder."""


def find_sources(path: Path, cleanup: ExitStack) -> tuple[list[Source], int]:
    """The files to read, and the number of others that were passed over."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        if str(path) != "-" and path.is_dir():
            files = (file for file in path.rglob("*") if file.is_file())
            return _chats_among({file.relative_to(path).as_posix(): local_source(file) for file in files}, name)
        shown = PurePosixPath(path.absolute().as_posix())
        if str(path) == "-":
            path = _spooled(sys.stdin.buffer, cleanup)
        elif not path.is_file():
            path = _spooled(cleanup.enter_context(path.open("rb")), cleanup)
        with path.open("rb") as stream:
            magic = stream.read(4)
        if magic.startswith(b"\x1f\x8b"):
            path, shown = _gunzipped(path, name, cleanup), shown.with_suffix("")
        elif magic in (b"PK\x03\x04", b"PK\x05\x06"):
            return _unzipped(cleanup.enter_context(zipfile.ZipFile(path)), name, shown)
        return [Source(name, shown, path.stat().st_size, partial(_open, path))], 0
    except (*READ_ERRORS, ValueError) as error:
        raise unreadable(name, error) from None


def local_source(file: Path) -> Source:
    return Source(str(file), PurePosixPath(file.absolute().as_posix()), file.stat().st_size, partial(_open, file))


def unreadable(name: str, error: Exception) -> InputError:
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{name}: cannot be read: {error.strerror}. Check the path and the file.")
    return InputError(
        f"{name}: the archive is damaged, cut short or locked with a password. Unpack it, or fetch it again."
    )


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _temporary(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="prebrief-"))) / "input"


def _spooled(stream: IO[bytes], cleanup: ExitStack) -> Path:
    """A pipe can be read only once, and a file is read at least twice."""
    file = _temporary(cleanup)
    with file.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return file


def _too_large(name: str) -> InputError:
    limit = f"{MAX_UNPACKED_BYTES:,} bytes"
    return InputError(f"{name}: its chats unpack to more than the limit of {limit}. Unpack it, and import the files.")


def _gunzipped(path: Path, name: str, cleanup: ExitStack) -> Path:
    file = _temporary(cleanup)
    with gzip.open(path) as packed, file.open("wb") as copy:
        while chunk := packed.read(1 << 20):
            if copy.tell() + len(chunk) > MAX_UNPACKED_BYTES:
                raise _too_large(name)
            copy.write(chunk)
    return file


def _unzipped(archive: zipfile.ZipFile, name: str, shown: PurePosixPath) -> tuple[list[Source], int]:
    if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
        raise InputError(f"{name}: this is a spreadsheet or an office document. Save it as CSV.")
    members = {}
    for member in archive.infolist():
        inner = member.filename.replace("\\", "/").lstrip("/")
        if inner and not inner.endswith("/"):
            members[inner] = Source(f"{name}/{inner}", shown / inner, member.file_size, partial(archive.open, member))
    chats, others = _chats_among(members, name)
    # zipfile never yields more than a member's declared size, so the declared sizes can be trusted.
    if sum(chat.size for chat in chats) > MAX_UNPACKED_BYTES:
        raise _too_large(name)
    return chats, others


def _chats_among(files: dict[str, Source], name: str) -> tuple[list[Source], int]:
    visible = sorted((inner for inner in files if not _HIDDEN.search(inner)), key=_natural_order)
    neighbours = {source.path: source for source in files.values()}
    for pattern in _CHATS:
        if chats := [files[inner] for inner in visible if pattern.search(inner)]:
            for chat in chats:
                chat.neighbours = neighbours
            return chats, len(visible) - len(chats)
    if any(inner.endswith("messages.html") for inner in visible):
        raise InputError(f'{name}: this is Telegram\'s HTML export. Export again as "Machine-readable JSON".')
    raise InputError(f"{name}: holds no .jsonl, .json, .csv, .tsv or .txt file. Check that it is a chat export.")


def _natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
