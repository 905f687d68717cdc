"""Tell how a text file was saved. Settings, documents and imported files share this."""

import codecs
import io
import logging
import re
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)

READ_AS_WINDOWS_1252 = "The file is not UTF-8, and was read as Windows-1252"

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CHUNK = 1 << 16
_THROUGH_A_LINE_BEYOND_ASCII = re.compile(rb"[\0-\x7f]*[^\n]*")


def encoding_of(stream: IO[bytes]) -> str:
    """What is not recognised is taken for UTF-8, so that decoding it names the line at fault."""
    sample = _sample(stream)
    if sample.isascii() and b"\0" not in sample:
        # The library's tables take 28 MB, which a worker would keep for the sake of its settings file.
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False)
    return "utf-8" if found["encoding"] in (None, "ascii", "utf-8-sig") else str(found["encoding"])


def decoded(raw: bytes, file: Path) -> str:
    """Raises UnicodeDecodeError. Text in UTF-8 may still begin with U+FEFF."""
    if (encoding := encoding_of(io.BytesIO(raw))) == "cp1252":
        log.warning("%s: %s. Save it as UTF-8.", file, READ_AS_WINDOWS_1252)
    return raw.decode(encoding)


def _sample(stream: IO[bytes]) -> bytes:
    """It ends with the first line that is not ASCII, or one damaged line would make all of UTF-8 Windows-1252."""
    sample = stream.read(_CHUNK)
    while sample.isascii() and (more := stream.read(_CHUNK)):
        sample = sample[-_CHUNK:] + more
    sample += stream.read(_CHUNK)
    # A multiple of four bytes leaves the letters of UTF-16 and UTF-32 whole.
    return sample[: (len(_THROUGH_A_LINE_BEYOND_ASCII.findall(sample)[0]) + 3) // 4 * 4]


def first_undecodable_line(stream: IO[bytes], encoding: str) -> int | None:
    stream.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        while chunk := stream.read(_CHUNK):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(error.encoding, "replace").count("\n")
    except UnicodeError:
        return line
    return None
