"""A message's files, as attachments. One that cannot be had is still named, so that the model knows of it."""

import logging
import mimetypes
import re
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pydantic import ValidationError

from prebrief.schemas.attachment import MAX_CAPTION_LENGTH, MAX_FILE_BYTES, Attachment
from prebrief.schemas.base import MAX_NAME_LENGTH
from prebrief.schemas.errors import InputError, JobError

log = logging.getLogger(__name__)

TOO_SLOW = "it did not come in time."
TOO_LARGE = f"it has more than {MAX_FILE_BYTES:,} bytes."
_AT_ONCE = 4
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9][a-z0-9.+_-]{0,126}")


class File(NamedTuple):
    media_type: str | None
    place: str | None
    """The vendor's id or address of it, which is never stored."""
    name: str | None = None
    size: int | None = None
    text: str | None = None


class Fetched(NamedTuple):
    content: bytes
    media_type: str


def attachments(
    channel: str, files: Sequence[File], download: Callable[[str], Fetched], give_up: float
) -> list[Attachment]:
    """Returns by `give_up`, a time of the monotonic clock, whatever the vendor does."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    started = [pool.submit(_attachment, file, download) for file in files]
    found = []
    for file, future in zip(files, started, strict=True):
        try:
            found.append(future.result(give_up - time.monotonic()))
        except (JobError, TimeoutError) as error:
            log.warning("channel %s passes on a file by its name alone: %s", channel, str(error) or TOO_SLOW)
            found.append(_named(file))
    pool.shutdown(wait=False, cancel_futures=True)
    return found


def _attachment(file: File, download: Callable[[str], Fetched]) -> Attachment:
    named = _named(file)
    # No model's API takes a video.
    if not file.place or named.media_type.startswith("video/"):
        return named
    if (file.size or 0) > MAX_FILE_BYTES:
        raise JobError(TOO_LARGE)
    fetched = download(file.place)
    if fetched.media_type.startswith("text/html") and named.media_type != "text/html":
        raise JobError("a web page came in its place. On Slack, give the app the scope files:read.")
    try:
        return Attachment(**named.model_dump(exclude_none=True), data=b64encode(fetched.content).decode())
    except (ValidationError, InputError):
        raise JobError("it is not of the type that it claims, or is past the limit for that type.") from None


def _named(file: File) -> Attachment:
    claimed = (file.media_type or "").partition(";")[0].strip().lower()
    media_type = claimed if _MEDIA_TYPE.fullmatch(claimed) else "application/octet-stream"
    name = file.name or f"file{mimetypes.guess_extension(media_type) or ''}"
    return Attachment(
        media_type=media_type, name=name[:MAX_NAME_LENGTH], text=(file.text or "")[:MAX_CAPTION_LENGTH] or None
    )
