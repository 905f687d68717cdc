"""Read files of any supported format as events, as often as needed and in bounded memory."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Self
from zoneinfo import ZoneInfo

from prebrief.importers.columns import plain
from prebrief.importers.document import MAX_LISTED, Document, Understood, folded, quoted
from prebrief.importers.formats import READERS, REVISABLE, recognise
from prebrief.importers.identity import Contents, Ids
from prebrief.importers.options import ReadOptions
from prebrief.importers.order import speakers_in
from prebrief.importers.recording import MAX_RECORDED_BYTES, Batch, Recording
from prebrief.importers.sources import READ_ERRORS, SLACK_DAY, find_sources, unreadable
from prebrief.schemas.base import MAX_NAME_LENGTH, Json, digest
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event
from prebrief.schemas.fact import Edit

_NO_OPTIONS = ReadOptions()
_BATCH_BYTES = 200_000


def _rough_size(record: Event | Edit) -> int:
    if isinstance(record, Edit) or record.tool_calls or record.extra or record.options or record.metadata:
        return len(record.model_dump_json())
    return 200 + len(record.text or "") + sum(len(each.data or "") for each in record.attachments or ())


def _member(fields: Json) -> str:
    """A name tells people apart only within one conversation: the John of another ticket is another John."""
    name = f"{fields['conversation']}:{fields['speaker']}"
    return name if len(name) <= MAX_NAME_LENGTH else digest(name)


class Reading:
    """The events and edits in some files, each with an id. "-" is standard input.

    Iterate once to validate and again to store, so that a bad line stores nothing.
    `progress` gets the bytes read and the total. The counts are whole once a pass has ended.
    """

    def __init__(
        self,
        paths: Sequence[Path | str],
        options: ReadOptions = _NO_OPTIONS,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.options = options
        self.progress = progress
        self.skipped: Counter[str] = Counter()
        self.speakers: Counter[str] = Counter()
        """Messages by speaker, for the first few speakers."""
        self.roles: Counter[str] = Counter()
        self._undated: Counter[int] = Counter()
        self.revisable: set[str] = set()
        """Conversations from exports in which an edited message keeps its id. There, the stored version stands."""
        self.understood: list[Understood] = []
        self._paths = [Path(path) for path in paths]
        self._zone = ZoneInfo(options.timezone) if options.timezone else None
        self._assistants = {folded(name): name for name in options.assistants}
        self._assistants_met: set[str] = set()
        self._documents: list[Document] = []
        self._current: Document | None = None
        self._recording: Recording | None = None
        """Of the first pass that ran to its end."""
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    @property
    def place(self) -> str:
        """The file and line of the record last yielded."""
        return self._current.place if self._current else ", ".join(map(str, self._paths))

    def close(self) -> None:
        """Remove temporary files now, and not only when the reading is dropped."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event | Edit]:
        self._documents = documents = self._documents or self._open()
        total = sum(document.source.size for document in documents)
        if self.progress:
            self.progress(0, total)
        if self._recording and self._recording.is_whole:
            return self._recorded(self._recording, documents, total)
        return self._parsed(documents, total)

    def undated(self, file: Understood) -> int:
        """How many of its users' messages have no time."""
        return self._undated[id(file)]

    def _parsed(self, documents: list[Document], total: int) -> Iterator[Event | Edit]:
        self.skipped, self.speakers, self.roles, self._undated = Counter(), Counter(), Counter(), Counter()
        is_first, done, names = self._recording is None, 0, dict[PurePosixPath, dict[str, str]]()
        recording = self._cleanup.enter_context(closing(Recording()))
        if not is_first or total > MAX_RECORDED_BYTES:
            recording.close()

        def reached(batch: Batch) -> None:
            recording.add(batch)
            if self.progress and batch.bytes_done:
                self.progress(batch.bytes_done, total)

        with closing(Contents()) as contents:
            for number, document in enumerate(documents):
                self._current, document.skipped, document.names = document, self.skipped, names
                records, size = list[tuple[Event | Edit, int, str]](), 0
                for record in self._read(document, contents if is_first else None):
                    records.append((record, document.line, document.item))
                    size += _rough_size(record)
                    if size > _BATCH_BYTES:
                        reached(Batch(number, done + document.bytes_read, records))
                        records, size = [], 0
                    yield record
                done += document.source.size
                reached(Batch(number, done, records))
        self._check_assistants()
        self._check_columns()
        self._recording = recording

    def _recorded(self, recording: Recording, documents: list[Document], total: int) -> Iterator[Event | Edit]:
        for batch in recording:
            self._current = document = documents[batch.document]
            for record, document.line, document.item in batch.records:
                yield record
            if self.progress and batch.bytes_done:
                self.progress(batch.bytes_done, total)

    def _open(self) -> list[Document]:
        documents, self.understood = [], []
        for path in self._paths:
            sources, others = find_sources(path, self._cleanup)
            # Slack writes a file for each day of each channel; they are reported as one.
            shared = Understood(str(path)) if all(SLACK_DAY.search(each.name) for each in sources) else None
            added = [Document(each, self.options, shared or Understood(each.name)) for each in sources]
            self.understood += [shared] if shared else [document.understood for document in added]
            if others and not shared:
                names = ", ".join(others[:3]) + (f" and {len(others) - 3:,} more" if len(others) > 3 else "")
                added[0].understood.note(f"Not read, of the files beside it: {names}. Name any that hold chats.")
            documents += added
        return documents

    def _read(self, document: Document, contents: Contents | None) -> Iterator[Event | Edit]:
        understood = document.understood
        try:
            understood.encoding = document.encoding
            understood.format = self.options.format or recognise(document)
            if not document.head.strip() and document.source.size < 100:
                understood.note("The file is empty.")
                return
            with closing(Ids()) as ids:
                for fields in READERS[understood.format](document):
                    yield fields if isinstance(fields, Edit) else self._event(document, fields, ids, contents)
        except RecursionError:
            raise document.error("the record is nested too deeply. Correct it.") from None
        except READ_ERRORS as error:
            raise unreadable(document.source.name, error) from None

    def _event(self, document: Document, fields: Json, ids: Ids, contents: Contents | None) -> Event:
        if self.options.to or self.options.attachments:
            self._address(fields)
        has_id = fields.get("id") not in (None, "", [], {})
        if not has_id:
            fields["id"] = ids.make(fields)
        # Both come after the id, and may differ from what an earlier release stored under it.
        if files := fields.pop("files", None):
            fields["attachments"] = [*files, *(fields.get("attachments") or ())]
        is_member = str(fields["conversation"]) in document.groups and bool(speakers_in(document, [fields]))
        if is_member:
            fields["user"] = _member(fields)
        if (at := fields.get("at")) and at.tzinfo is None:
            fields["at"] = self._in_zone(document, at)
        if self._assistants:
            self._mark_assistant(fields)
        if self.options.user and not fields.get("user") and fields.get("role") in ("user", None, ""):
            fields["user"] = self.options.user
        event = document.validated(Event, fields)
        self._undated[id(document.understood)] += event.role == "user" and event.at is None
        if (revisable := document.understood.format in REVISABLE) or files or is_member:
            self.revisable.add(event.conversation)
        if has_id and contents and contents.contradicts(event, revisable):
            raise document.error(
                f'field "id": {quoted(event.id)} is already the id of an earlier record with other content in '
                f"conversation {quoted(event.conversation)}. Give each its own id, or use none with --column id=."
            )
        ids.follow(event.conversation, event.id or "")
        self.roles[event.role] += 1
        if event.speaker and (len(self.speakers) < MAX_LISTED or event.speaker in self.speakers):
            self.speakers[event.speaker] += 1
        return event

    def _address(self, fields: Json) -> None:
        if fields.get("role") in ("user", None, ""):
            fields["assistant"] = fields.get("assistant") or self.options.to
            if isinstance(own := fields.get("attachments") or [], list):
                fields["attachments"] = [*own, *self.options.attachments]

    def _in_zone(self, document: Document, at: datetime) -> datetime:
        if not 1900 <= at.year <= 9000:
            raise document.error('field "at": must be between the years 1900 and 9000.')
        at = at.replace(tzinfo=self._zone) if self._zone else at.astimezone()
        document.understood.timezone = document.understood.timezone or self.options.timezone or f"local ({at:%Z})"
        return at

    def _mark_assistant(self, fields: Json) -> None:
        for name in (fields.get("speaker"), fields.get("user")):
            if name and (key := folded(str(name)[:600])) in self._assistants and fields.get("role") != "tool":
                self._assistants_met.add(key)
                fields["role"] = "assistant"
                # An assistant's message belongs with the user whom it answers.
                fields.pop("user", None)
                return

    def _check_columns(self) -> None:
        """JSON has no header, so only the end shows that no record had a key that the user named."""
        for target, name in self.options.columns.items():
            used = (each.columns.get(target, "") for each in self.understood)
            if name and self.roles and plain(name) not in map(plain, used):
                raise InputError(f"--column {target}={name}: no record has such a field. Correct it, or leave it out.")

    def _check_assistants(self) -> None:
        for key, name in self._assistants.items():
            if key not in self._assistants_met:
                known = ", ".join(map(quoted, self.speakers)) or "none"
                raise InputError(f"--assistant: no message is from {quoted(name)}. The speakers are: {known}.")
