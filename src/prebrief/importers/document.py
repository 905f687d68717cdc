"""One file as a format's reader sees it: its text, the place reached, and what was understood or skipped."""

import io
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

from pydantic import BaseModel, ValidationError

from prebrief.encoding import READ_AS_WINDOWS_1252, encoding_of, first_undecodable_line
from prebrief.importers.options import ReadOptions
from prebrief.importers.sources import Source, printable
from prebrief.schemas.base import Json, explain
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import MAX_EVENT_BYTES

# JSON can spell one byte of a message in six, and a record has other fields too.
MAX_RECORD_CHARACTERS = 16 * MAX_EVENT_BYTES
"""Room for one message with all that it may have attached, in base64."""
MAX_LISTED = 40
HEAD_CHARACTERS = 1 << 16

Record = TypeVar("Record", bound=BaseModel)


@dataclass
class Understood:
    """How a file was read."""

    file: str
    format: str = ""
    encoding: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """Event field to the file's name for it."""
    ignored: list[str] = field(default_factory=list)
    date_order: str | None = None
    timezone: str | None = None
    """Set only if some time named no zone."""
    notes: list[str] = field(default_factory=list)
    """What the user should check."""

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_LISTED:
            self.notes.append(text)

    def ignore(self, name: str) -> None:
        name = printable(name[:60])
        if name not in self.ignored and len(self.ignored) < MAX_LISTED:
            self.ignored.append(name)


def quoted(value: Any) -> str:
    """A value from a file, short and safe enough for a terminal."""
    text = printable(str(value)[:61])
    return f'"{text[:60]}…"' if len(text) > 60 else f'"{text}"'


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """A name as people would compare it."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Document:
    def __init__(self, source: Source, options: ReadOptions, understood: Understood) -> None:
        self.source = source
        self.options = options
        self.understood = understood
        self.line = 0
        self.item = ""
        """Which record of the line, where a line may hold many."""
        self.skipped: Counter[str] = Counter()
        self.names: dict[PurePosixPath, dict[str, str]] = {}
        """Names by id for each export's folder, shared by the files of one reading."""
        self.groups: set[str] = set()
        """Conversations in which several people speak, and no field says which user each is."""
        self._stream: IO[bytes] | None = None

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.source.name, f"line {self.line}" if self.line else "", self.item)))

    @property
    def bytes_read(self) -> int:
        return self._stream.tell() if self._stream and not self._stream.closed else 0

    def error(self, complaint: str) -> InputError:
        return InputError(printable(f"{self.place}: {complaint}"))

    def validated(self, model: type[Record], fields: Json) -> Record:
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            raise self.error(f"{explain(error)}.") from None

    def skip(self, reason: str) -> None:
        self.skipped[reason] += 1

    def aside(self) -> "Document":
        """The same file, for looking ahead without losing the place or counting anything twice."""
        twin = Document(self.source, self.options, Understood(self.source.name))
        twin.encoding = self.encoding
        return twin

    @cached_property
    def encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        with self.source.open() as stream:
            encoding = encoding_of(stream)
        if encoding == "cp1252":
            self.understood.note(f"{READ_AS_WINDOWS_1252}; --encoding sets another.")
        return encoding

    @property
    def head(self) -> str:
        with self.aside().text() as text:
            return text.read(HEAD_CHARACTERS).lstrip("\ufeff")

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[IO[str]]:
        encoding = "utf-8-sig" if self.encoding.lower() in ("utf-8", "utf8") else self.encoding
        self.line, self.item, self._stream = 0, "", self.source.open()
        try:
            with io.TextIOWrapper(self._stream, encoding, newline=newline) as text:
                yield text
        except UnicodeError:
            with self.source.open() as stream:
                self.line, self.item = first_undecodable_line(stream, encoding) or 0, ""
            advice = "Mend the line, save the file as UTF-8, or name its encoding with --encoding."
            raise self.error(f"not valid {self.encoding}. {advice}") from None

    def lines(self, newline: str | None = None, verbatim: bool = False) -> Iterator[tuple[int, str]]:
        with self.text(newline) as text:
            number = 0
            while line := text.readline(MAX_RECORD_CHARACTERS):
                number += 1
                if len(line) == MAX_RECORD_CHARACTERS:
                    self.line, self.item = number, ""
                    raise self.too_long()
                # Joined files have a byte order mark at each seam, and DOS tools end a file with Ctrl-Z.
                yield number, line if verbatim else line.lstrip("\ufeff\x1a")

    def too_long(self) -> InputError:
        return self.error(
            f"the record is too long: the limit is {MAX_EVENT_BYTES:,} bytes a message, and "
            f"{MAX_RECORD_CHARACTERS:,} with its attachments. Split it."
        )
