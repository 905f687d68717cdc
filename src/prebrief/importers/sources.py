"""Find the files behind a path: itself, standard input, or the exports in a zip, a gzip or a folder."""

import gzip
import lzma
import re
import shutil
import struct
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from prebrief.schemas.errors import InputError

MAX_UNPACKED_BYTES = 2 * 1024**3
# zipfile reports damage in many ways, and a password or an unknown method as a RuntimeError.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, RuntimeError)

SLACK_DAY = re.compile(r"(^|/)\d{4}-\d\d-\d\d\.json$")
# An export is mostly media and account data. The first pattern that matches anything picks its chats.
_CHATS = (
    re.compile(r"(^|/)conversations(-\d+)?\.json$"),
    re.compile(r"(^|/)result\.json$"),
    SLACK_DAY,
    re.compile(r"(^|/)(_chat|[^/]*whatsapp[^/]*)\.txt$", re.I),
    re.compile(r"\.(jsonl|ndjson|json|csv|tsv|txt)$", re.I),
)
_HIDDEN = re.compile(r"(^|/)(\.(?!\.?/)|__MACOSX/)")
_TEXT = _CHATS[-1]
# What ChatGPT puts beside its conversations.
_ACCOUNT_DATA = re.compile(r"(^|/)(user|user_settings|message_feedback|model_comparisons|shared_conversations)\.json$")
_UTF8_NAMES = 0x800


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


def find_sources(path: Path, cleanup: ExitStack) -> tuple[list[Source], list[str]]:
    """The files to read, and the names of other text files that were passed over."""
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
        elif magic == b"\xd0\xcf\x11\xe0":
            raise _office_document(name)
        elif magic in (b"PK\x03\x04", b"PK\x05\x06"):
            return _unzipped(cleanup.enter_context(zipfile.ZipFile(path)), name, shown)
        return [Source(name, shown, path.stat().st_size, lambda: path.open("rb"))], []
    except (*READ_ERRORS, ValueError) as error:
        raise unreadable(name, error) from None


def printable(text: str) -> str:
    """Without the control codes that a file could send to a terminal."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def local_source(file: Path) -> Source:
    return Source(str(file), PurePosixPath(file.absolute().as_posix()), file.stat().st_size, lambda: file.open("rb"))


def unreadable(name: str, error: Exception) -> InputError:
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{name}: cannot be read: {error.strerror}. Check the path and the file.")
    return InputError(
        f"{name}: the archive is damaged, cut short or locked with a password. Unpack it, or fetch it again."
    )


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
    return InputError(
        f"{name}: its text files unpack to more than the limit of {limit}. Unpack it, and import the files."
    )


def _office_document(name: str) -> InputError:
    return InputError(f"{name}: this is a spreadsheet or an office document. Save it as CSV.")


def _gunzipped(path: Path, name: str, cleanup: ExitStack) -> Path:
    file = _temporary(cleanup)
    with gzip.open(path) as packed, file.open("wb") as copy:
        while chunk := packed.read(1 << 20):
            if copy.tell() + len(chunk) > MAX_UNPACKED_BYTES:
                raise _too_large(name)
            copy.write(chunk)
    return file


def _unzipped(archive: zipfile.ZipFile, name: str, shown: PurePosixPath) -> tuple[list[Source], list[str]]:
    if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
        raise _office_document(name)
    members = {}
    for member in archive.infolist():
        inner = _name_of(member).replace("\\", "/").lstrip("/")
        if inner and not inner.endswith("/"):
            label = printable(f"{name}/{inner}")
            members[inner] = Source(label, shown / inner, member.file_size, partial(_member, archive, member))
    chats, others = _chats_among(members, name)
    # zipfile never yields more than a member's declared size, so the declared sizes can be trusted.
    if sum(source.size for inner, source in members.items() if _TEXT.search(inner)) > MAX_UNPACKED_BYTES:
        raise _too_large(name)
    return chats, others


def _name_of(member: zipfile.ZipInfo) -> str:
    """Slack and macOS write names in UTF-8 without saying so, and zipfile then reads them as code page 437."""
    if not member.flag_bits & _UTF8_NAMES:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except (ValueError, OverflowError) as error:
        raise zipfile.BadZipFile from error


def _chats_among(files: dict[str, Source], name: str) -> tuple[list[Source], list[str]]:
    visible = sorted((inner for inner in files if not _HIDDEN.search(inner)), key=_natural_order)
    neighbours = {source.path: source for source in files.values()}
    for pattern in _CHATS:
        if chats := [files[inner] for inner in visible if pattern.search(inner)]:
            for chat in chats:
                chat.neighbours = neighbours
            passed = (inner for inner in visible if _TEXT.search(inner) and not pattern.search(inner))
            return chats, [inner for inner in passed if not _ACCOUNT_DATA.search(inner)]
    if any(inner.endswith("messages.html") for inner in visible):
        raise InputError(f'{name}: this is Telegram\'s HTML export. Export again as "Machine-readable JSON".')
    if any(inner.lower().endswith((".zip", ".gz")) for inner in visible):
        raise InputError(f"{name}: holds other archives, which are not opened. Give those as the files to import.")
    raise InputError(f"{name}: holds no .jsonl, .json, .csv, .tsv or .txt file. Check that it is a chat export.")


def _natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
