"""Our own events, as JSON Lines or a JSON array, with the edits that `export` prints among them."""

from collections.abc import Iterator

from prebrief.importers.document import Document
from prebrief.importers.json_stream import is_json_lines, objects
from prebrief.importers.records import Records
from prebrief.schemas.base import Json
from prebrief.schemas.fact import Edit


def read(document: Document) -> Iterator[Json | Edit]:
    records = Records(document, lambda: objects(document.aside()), own=is_json_lines(document), is_json=True)
    for record in objects(document):
        if "kind" in record and "role" not in record and "text" not in record and isinstance(record.get("body"), dict):
            yield document.validated(Edit, record)
        elif fields := records.fields(record):
            yield fields
