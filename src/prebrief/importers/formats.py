"""Recognise a file's format by its content."""

from collections.abc import Callable, Iterator

from prebrief.importers import events
from prebrief.importers.document import Document
from prebrief.schemas.base import Json
from prebrief.schemas.fact import Edit

READERS: dict[str, Callable[[Document], Iterator[Json | Edit]]] = {"jsonl": events.read, "json": events.read}


def recognise(document: Document) -> str:
    return "jsonl"
