"""Read the items of a package from a file, with the importers' care for encodings and places."""

from contextlib import ExitStack
from pathlib import Path

from prebrief.cli.output.screen import note
from prebrief.importers import ReadOptions, Understood
from prebrief.importers.document import Document
from prebrief.importers.json_stream import is_json, objects
from prebrief.importers.sources import READ_ERRORS, find_sources, unreadable
from prebrief.importers.times import Times
from prebrief.schemas.base import Json
from prebrief.schemas.package import PackItem

_EXAMPLE = '{"text": "...", "tier": 1} or {"text": "...", "kind": "decisions"}'


def read_items(file: Path, options: ReadOptions) -> list[PackItem]:
    """From JSON Lines or a JSON array."""
    with ExitStack() as cleanup:
        items = []
        for source in find_sources(file, cleanup)[0]:
            understood = Understood(source.name)
            try:
                items += _items(Document(source, options, understood))
            except READ_ERRORS as error:
                raise unreadable(source.name, error) from None
            for remark in understood.notes:
                note(f"{source.name}: {remark}", "yellow")
    if not items:
        note(f"{file} holds no items, so the package is empty.", "yellow")
    return items


def _items(document: Document) -> list[PackItem]:
    if document.head.strip() and not is_json(document.head):
        raise document.error(f"not JSON. Put one item on each line, as {_EXAMPLE}.")
    times = Times(document, lambda: (_fields(record).get("at") for record in objects(document.aside())))
    items = []
    for record in objects(document):
        fields = _fields(record)
        if len(fields) < len(record) and len({name.strip().lower() for name in record}) < len(record):
            raise document.error("two fields differ only in letter case. Remove one.")
        if "at" in fields:
            fields["at"] = times.read(fields["at"])
        items.append(document.validated(PackItem, fields))
    return items


def _fields(record: Json) -> Json:
    """Names in any letter case. A spreadsheet's empty cell is an absent field."""
    named = {name.strip().lower(): value for name, value in record.items()}
    return {name: value for name, value in named.items() if name == "text" or value not in (None, "")}
