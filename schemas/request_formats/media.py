"""Attachments as parts of a message, where they stand before its text.

A request refers to them by hash. Their data is put in only for whoever sends it to a model.
"""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy

from prebrief.schemas.base import Json
from prebrief.schemas.files import Kind
from prebrief.schemas.request_formats.media_support import known_kinds

REFERENCE = "sha256:"
KIND_OF_PART: dict[str, Kind] = {"image_url": "image", "file": "document", "input_audio": "audio"}

_DATA_FIELDS = ("url", "data", "file_data")
_NOT_SHOWN = {"type": "text", "text": "[an attachment is not shown]\n"}


def parts_in(message: Json) -> list[Json]:
    return content if isinstance(content := message.get("content"), list) else []


def taken(messages: Sequence[Json], model: str | None, api_takes: Callable[[Json, str], bool]) -> list[Json]:
    """With a note for each part that the model, or its API in a message of that role, does not take."""
    kinds = known_kinds(model)

    def stays(part: Json, role: str) -> bool:
        kind = KIND_OF_PART.get(part["type"])
        return kind is None or ((kinds is None or kind in kinds) and api_takes(part, role))

    return [
        with_parts(each, [part if stays(part, each["role"]) else _NOT_SHOWN for part in parts])
        if (parts := parts_in(each))
        else each
        for each in messages
    ]


def with_parts(message: Json, parts: list[Json]) -> Json:
    """Plain text is one string, which is all that some servers take."""
    is_plain = all(part.keys() == {"type", "text"} for part in parts)
    return message | {"content": "".join(part["text"] for part in parts) if is_plain else parts}


def hashes_in(request: Json) -> set[str]:
    return {holder[field].rpartition(REFERENCE)[2] for holder, field in _references(request)}


def with_data(request: Json, blobs: Mapping[str, bytes]) -> Json:
    request = deepcopy(request)
    for holder, field in _references(request):
        opening, _, hashed = holder[field].rpartition(REFERENCE)
        if hashed in blobs:
            holder[field] = opening + base64.b64encode(blobs[hashed]).decode()
    return request


def _references(request: Json) -> Iterator[tuple[Json, str]]:
    """Only fields that no user's text reaches."""
    for message in [each for each in request.get("messages", ()) if type(each.get("content")) is not str]:
        for part in (inner for outer in parts_in(message) for inner in (outer, *parts_in(outer))):
            holders = [value for key, value in part.items() if isinstance(value, dict) and key != "input"]
            for holder, field in ((holder, field) for holder in holders for field in _DATA_FIELDS):
                value = str(holder.get(field, ""))
                if value.startswith((REFERENCE, "data:")) and value.rpartition(",")[2].startswith(REFERENCE):
                    yield holder, field
