"""A request refers to its attachments by hash. Their data is put in only for whoever sends it to a model."""

import base64
from collections.abc import Iterator, Mapping
from copy import deepcopy

from prebrief.schemas.base import Json

REFERENCE = "sha256:"
_DATA_FIELDS = ("url", "data", "file_data")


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
    for message in request.get("messages", ()):
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            holders = [value for key, value in part.items() if isinstance(value, dict) and key != "input"]
            for holder, field in ((holder, field) for holder in holders for field in _DATA_FIELDS):
                value = str(holder.get(field, ""))
                if value.startswith((REFERENCE, "data:")) and value.rpartition(",")[2].startswith(REFERENCE):
                    yield holder, field
