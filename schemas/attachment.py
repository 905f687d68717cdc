"""An image, a document or a recording that comes with a message."""

import base64
import hashlib
from functools import cached_property

from pydantic import Field

from prebrief.schemas.base import Json, Model, Name, Text


class Attachment(Model):
    media_type: Name
    data: str | None = Field(None, repr=False, description="The file, in base64.")
    url: Text | None = Field(None, description="Passed on to the model. prebrief never fetches it.")
    name: Name | None = None
    text: Text | None = Field(None, description="A caption or transcript.")

    @cached_property
    def content(self) -> bytes | None:
        return None if self.data is None else base64.b64decode(self.data)

    @cached_property
    def described(self) -> Json:
        """As a stored message holds it: with a hash in place of the data."""
        own = self.model_dump(exclude={"data"}, exclude_none=True)
        return own if self.content is None else own | {"hash": hashlib.sha256(self.content).hexdigest()}


def as_given(described: Json, content: bytes | None) -> Json:
    own = {name: described[name] for name in Attachment.model_fields if name in described}
    return own if content is None else own | {"data": base64.b64encode(content).decode()}
