"""Help desks and database queries often list the newest message first, and history must run forwards."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice

from prebrief.importers.document import Document
from prebrief.schemas.base import Json
from prebrief.schemas.fact import Edit

Reader = Callable[[Document], Iterator[Json | Edit]]

_SAMPLE = 5000


def oldest_first(read: Reader) -> Reader:
    def in_order(document: Document) -> Iterator[Json | Edit]:
        if not _runs_backwards(read(document.aside())):
            return read(document)
        document.understood.note("The file has its newest messages first, and was read from the end.")
        return _reversed(document, read)

    return in_order


def _runs_backwards(records: Iterator[Json | Edit]) -> bool:
    latest: dict[str, float] = {}
    backwards = False
    for record in islice(records, _SAMPLE):
        if isinstance(record, Edit) or not record["at"] or not 1900 <= record["at"].year <= 9000:
            return False
        conversation, at = str(record["conversation"])[:600], record["at"].timestamp()
        if at > latest.get(conversation, at):
            return False
        backwards = backwards or at < latest.get(conversation, at)
        latest[conversation] = at
    return backwards


def _reversed(document: Document, read: Reader) -> Iterator[Json | Edit]:
    # The spool is unnamed and written only here, so unpickling it is safe.
    with tempfile.TemporaryFile() as spool:
        previous = -1
        for record in read(document):
            start = spool.tell()
            pickle.dump((previous, document.line, document.item, record), spool)
            previous = start
        while previous >= 0:
            spool.seek(previous)
            previous, document.line, document.item, record = pickle.load(spool)
            yield record
