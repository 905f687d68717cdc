"""What a file's bytes say of its type and size. Only headers and structure are read, so a hostile file costs little."""

import codecs
import io
import math
import threading
from collections.abc import Callable
from typing import Literal

from prebrief.schemas.base import Json, storable

Kind = Literal["text", "image", "document", "audio"]

PDF = "application/pdf"
UNKNOWN = "application/octet-stream"
KINDS: dict[str, Kind] = {
    "image/png": "image",
    "image/jpeg": "image",
    "image/gif": "image",
    "image/webp": "image",
    PDF: "document",
    "audio/wav": "audio",
    "audio/mpeg": "audio",
}
"""The types that the APIs take as they are."""
MAX_TEXT_BYTES = 1024 * 1024

_ALIASES = {
    "image/jpeg": "image/jpg image/pjpeg",
    "image/png": "image/x-png image/apng",
    PDF: "application/x-pdf",
    "audio/wav": "audio/x-wav audio/wave audio/vnd.wave",
    "audio/mpeg": "audio/mp3 audio/x-mp3 audio/mpeg3 audio/x-mpeg",
}
_USUAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_TEXT_ENDINGS = ("json", "/xml", "+xml", "yaml", "/toml", "/csv", "/sql", "/javascript")
_MOST_READS = 150_000
# PDFium must not be called from two threads at once.
_PDFIUM = threading.Lock()


class _Rationed(io.BytesIO):
    """A parser that creeps through megabytes of filler a byte at a time is stopped."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > _MOST_READS:
            raise ValueError("too many reads")
        return super().read(size)


def usual_name(media_type: str) -> str:
    bare = media_type.partition(";")[0].strip().lower()
    return _USUAL.get(bare, bare)


def kind_of(media_type: str) -> Kind | None:
    is_text = media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS)
    return "text" if is_text else KINDS.get(media_type)


def true_type(claimed: str, content: bytes) -> str:
    """The claimed type, or for one that claims nothing the type found. Raises ValueError if the claim is false."""
    import filetype

    found = usual_name(filetype.guess_mime(content) or UNKNOWN)
    if claimed == UNKNOWN:
        return found
    if kind_of(claimed) == "text":
        # Text can begin like a short signature, such as "GIF" or "BM".
        is_true = found != PDF and "\x00" not in _decoded(content[:8192])
    elif claimed in KINDS or found in KINDS:
        is_true = found == claimed
    else:
        # Containers go by many names, so only bytes of no known type can be told from these.
        is_true = found != UNKNOWN or not (claimed.startswith(("image/", "audio/")) and filetype.get_type(claimed))
    if not is_true:
        raise ValueError(f"its media_type is {claimed}, but its data is {'not' if found == UNKNOWN else found}")
    return claimed


def measures(media_type: str, content: bytes) -> Json:
    """What its price depends on. A damaged or locked file has only its bytes."""
    kind, size = kind_of(media_type), {"bytes": len(content)}
    try:
        return size | (_MEASURE[kind](content) if kind else {})
    except ImportError:
        raise
    except Exception:
        return size


def _decoded(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _text(content: bytes) -> Json:
    return {"content": storable(_decoded(content))} if len(content) <= MAX_TEXT_BYTES else {}


def _image(content: bytes) -> Json:
    from PIL import Image

    file = _Rationed(content)
    with Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
        if image.format in ("JPEG", "MPO") and content.find(b"\xff\xd9", file.tell()) < 0:
            return {}
        size = {"width": image.width, "height": image.height}
        is_animated = image.format == "GIF" and getattr(image, "is_animated", False)
        image.verify()
    return size | ({"animated": True} if is_animated else {})


def _document(content: bytes) -> Json:
    import pypdfium2

    with _PDFIUM, pypdfium2.PdfDocument(content) as document:
        return {"pages": len(document)}


def _audio(content: bytes) -> Json:
    from tinytag import TinyTag

    seconds = TinyTag.get(file_obj=_Rationed(content), tags=False).duration
    return {"seconds": math.ceil(seconds)} if seconds else {}


_MEASURE: dict[Kind, Callable[[bytes], Json]] = {"text": _text, "image": _image, "document": _document, "audio": _audio}
