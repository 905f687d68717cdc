"""The flags with which `send` and `preview` add to the messages that they read."""

import base64
import mimetypes
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from prebrief.importers import Reading, ReadOptions
from prebrief.schemas.attachment import MAX_FILE_BYTES
from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError

# Not --assistant, which says which speaker in a file is the assistant.
To = Annotated[str | None, typer.Option("--to", metavar="ASSISTANT", help="Who answers the conversation from here on.")]
Attach = Annotated[
    list[Path] | None,
    typer.Option("--attach", metavar="FILE", help="An image, document or recording for the message. May be repeated."),
]


def with_additions(options: ReadOptions, to: str | None, files: list[Path] | None) -> ReadOptions:
    return replace(options, to=to, attachments=tuple(map(_attachment, files or ())))


def check_attached(reading: Reading) -> None:
    """Once it has been read to its end."""
    if reading.options.attachments and (count := reading.roles["user"]) != 1:
        raise InputError(
            f'--attach needs one message of a user\'s, and there are {count:,}. Use "attachments" in each.'
        )


def _attachment(file: Path) -> Json:
    with file.expanduser().open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"--attach: {file} is over the limit of {MAX_FILE_BYTES:,} bytes for one file.")
    media_type, packing = mimetypes.guess_type(f"file{file.suffix}")
    if media_type is None or packing:
        raise InputError(f"--attach: the name {file} does not tell its type. Give it an ending such as .png or .pdf.")
    return {"media_type": media_type, "data": base64.b64encode(content).decode(), "name": file.name}
