"""An image, a document or a recording that comes with a message."""

import base64
import hashlib
import re
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

from pydantic import BeforeValidator, Field, model_validator

from prebrief.schemas import files
from prebrief.schemas.base import Json, Model, Name, Text

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_MESSAGE_BYTES = 20 * 1024 * 1024
MAX_ATTACHMENTS = 20
MAX_CAPTION_LENGTH = 100_000

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,126}/[a-z0-9][a-z0-9.+_-]{0,126}")
_WEB_ADDRESS = re.compile(r"(?i)https?://[^\s/?#]+(?:[/?#]\S*)?")
_DATA_URL = re.compile(r"(?i)data:([^,]{0,512}),")
_SPACES = " \t\r\n"


class Attachment(Model):
    """With neither data nor a URL, the model is only told that it was there."""

    media_type: Name = Field(description="It must be true of the data. For application/octet-stream, the data decides.")
    data: str | None = Field(None, repr=False, description="The file, in base64.")
    url: Text | None = Field(None, max_length=8192, description="Passed on to the model. prebrief never fetches it.")
    name: Name | None = Field(None, description="A file name.")
    text: Text | None = Field(None, max_length=MAX_CAPTION_LENGTH, description="A caption or transcript.")

    @model_validator(mode="before")
    @classmethod
    def _as_it_is_kept(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        try:
            return _checked({key: value for key, value in given.items() if value not in (None, "") or key == "data"})
        except ValueError as error:
            name = given.get("name")
            raise ValueError(f'"{name[:80]}": {error}' if name and isinstance(name, str) else str(error)) from None

    @cached_property
    def content(self) -> bytes | None:
        return None if self.data is None else base64.b64decode(self.data)

    @cached_property
    def described(self) -> Json:
        """As a stored message holds it: with a hash and its measures in place of the data."""
        own = self.model_dump(exclude={"data"}, exclude_none=True)
        if self.content is None:
            return own
        return own | {"hash": hashlib.sha256(self.content).hexdigest()} | files.measures(self.media_type, self.content)


def _checked(fields: Json) -> Json:
    data, url, claimed = fields.get("data"), fields.get("url"), fields.get("media_type")
    if not all(isinstance(each, str | None) for each in (data, url, claimed)):
        raise ValueError("media_type, data and url must be strings, and data is base64")
    if data and url:
        raise ValueError("give data or url, not both")
    if url and _DATA_URL.match(url):
        data, url = url, None
    if url and not _WEB_ADDRESS.fullmatch(url):
        raise ValueError("its url must be an http:// or https:// address, with no spaces")
    if data is None and not (url or fields.get("name") or fields.get("text")):
        raise ValueError("give data or url, or at least a name or text")
    opening = _DATA_URL.match(data or "")
    media_type = files.usual_name(claimed or (opening[1] if opening else ""))
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise ValueError("it needs a media_type such as image/png")
    if data is None or url:
        return fields | {"media_type": media_type, "data": None}
    if (size := _size(data)) > MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit for one file is {MAX_FILE_BYTES:,}")
    body = data[opening.end() :] if opening else data
    content = unquote_to_bytes(body) if opening and not opening[1].lower().endswith(";base64") else _decoded(body)
    if not content:
        raise ValueError("its data is empty")
    kept = {"media_type": files.true_type(media_type, content), "data": base64.b64encode(content).decode()}
    return fields | kept | {"url": None}


def _size(data: str) -> int:
    """In bytes, without decoding it."""
    opening = _DATA_URL.match(data)
    letters = len(data) - (opening.end() if opening else 0) - sum(map(data.count, _SPACES)) - data[-4:].count("=")
    return letters * 3 // 4


def _decoded(data: str) -> bytes:
    try:
        letters = data.encode("ascii").translate(bytes.maketrans(b"-_", b"+/"), _SPACES.encode()).rstrip(b"=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except ValueError:
        raise ValueError("its data is not valid base64") from None


def _within_a_message(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        return given
    if len(given) > MAX_ATTACHMENTS:
        raise ValueError(f"the message has {len(given)} attachments, and the limit is {MAX_ATTACHMENTS}")
    fields = [vars(each) if isinstance(each, Attachment) else each for each in given]
    held = [each.get("data") or each.get("url") for each in fields if isinstance(each, dict)]
    size = sum(_size(each) for each in held if isinstance(each, str))
    # A lone file is refused by its own limit, and by name.
    if size > MAX_MESSAGE_BYTES and len(given) > 1:
        raise ValueError(f"they have {size:,} bytes, and the limit for one message is {MAX_MESSAGE_BYTES:,}")
    return given


Attachments = Annotated[tuple[Attachment, ...], BeforeValidator(_within_a_message)]


def as_given(described: Json, content: bytes | None) -> Json:
    own = {name: described[name] for name in Attachment.model_fields if name in described}
    return own if content is None else own | {"data": base64.b64encode(content).decode()}
