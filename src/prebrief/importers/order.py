"""Help desks and queries often list the newest message first, or in no order, and history must run forwards."""

import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC

from prebrief.importers.document import Document, folded
from prebrief.schemas.base import Json
from prebrief.schemas.fact import Edit

Reader = Callable[[Document], Iterator[Json | Edit]]

_LONG_AGO = -1e10


def epoch_of(fields: Json) -> float:
    """0 with no time. One that names no zone is taken as UTC, which is enough to order them."""
    at = fields.get("at")
    return at.replace(tzinfo=at.tzinfo or UTC).timestamp() - _LONG_AGO if at and 1900 <= at.year <= 9000 else 0


def speakers_in(document: Document, said: Iterable[Json]) -> set[str]:
    """The people who speak and are not told apart as users."""
    names = (each.get("speaker") for each in said if each.get("role") in ("user", None, "") and not each.get("user"))
    return {folded(str(name)[:600]) for name in names if name} - set(map(folded, document.options.assistants))


def oldest_first(read: Reader) -> Reader:
    def in_order(document: Document) -> Iterator[Json | Edit]:
        times, order = _survey(document, read(document.aside()))
        if not order:
            return read(document)
        document.understood.note(
            "The file has its newest messages first, and was read from the end."
            if order < 0
            else "The file is not in the order of its times, and was sorted by them."
        )
        return _sorted(document, read, times, order)

    return in_order


def _survey(document: Document, records: Iterator[Json | Edit]) -> tuple["array[float]", int]:
    """Each record's time, and 0 if they are in order, -1 if they run backwards, or else 1. Notes the groups too."""
    times, steps, has_edits = array("d"), set[bool](), False
    latest: dict[int, float] = {}
    first_speakers: dict[int, int] = {}
    for record in records:
        if isinstance(record, Edit):
            has_edits = True
            continue
        conversation = hash(name := str(record["conversation"])[:600])
        times.append(at := epoch_of(record) or latest.get(conversation, 0))
        if at != (before := latest.get(conversation) or at):
            steps.add(at > before)
        latest[conversation] = at
        for speaker in speakers_in(document, [record]):
            document.groups |= (
                {name} if first_speakers.setdefault(conversation, hash(speaker)) != hash(speaker) else set()
            )
    return times, 0 if has_edits or False not in steps else 1 if True in steps or 0 in times else -1


def _sorted(document: Document, read: Reader, times: "array[float]", order: int) -> Iterator[Json | Edit]:
    # The spool is unnamed and written only here, so unpickling it is safe.
    with tempfile.TemporaryFile() as spool:
        starts = array("q")
        for record in read(document):
            starts.append(spool.tell())
            pickle.dump((document.line, document.item, record), spool)
        for at in reversed(range(len(starts))) if order < 0 else sorted(range(len(starts)), key=times.__getitem__):
            spool.seek(starts[at])
            document.line, document.item, record = pickle.load(spool)
            yield record
