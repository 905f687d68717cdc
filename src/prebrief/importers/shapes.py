"""Take parts out of an export's JSON, with a clear error where one has the wrong shape."""

from datetime import datetime
from typing import Any

from prebrief.importers.document import Document, quoted
from prebrief.importers.times import from_epoch
from prebrief.schemas.base import Json


def an_object(document: Document, value: Any, field: str) -> Json:
    if value is not None and not isinstance(value, dict):
        raise _wrong(document, field, "an object")
    return value or {}


def a_list(document: Document, value: Any, field: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise _wrong(document, field, "a list")
    return value or []


def a_string(document: Document, value: Any, field: str) -> str:
    if value is not None and not isinstance(value, str | int):
        raise _wrong(document, field, "a string")
    return "" if value is None else str(value)


def an_epoch(document: Document, value: Any, field: str) -> datetime | None:
    try:
        return from_epoch(float(value)) if value else None
    except (TypeError, ValueError, OverflowError, OSError):
        raise _wrong(document, field, "a time in epoch seconds") from None


def text_of_parts(document: Document, content: Any, field: str, between: str = "\n") -> str:
    """Content is a string, or a list that mixes strings, objects with text, and media."""
    if not isinstance(content, list):
        return a_string(document, content, field)
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return between.join(text for text in texts if text and isinstance(text, str))


def _wrong(document: Document, field: str, shape: str) -> Exception:
    return document.error(f"field {quoted(field)} must be {shape}. Correct it, or export the file again.")
