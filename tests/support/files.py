"""Real files of each kind, as attachments."""

import base64
import io
import random
import wave

import pypdfium2
from PIL import Image


def png(width=512, height=512, seed=0, form="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (width, height), (seed % 256, seed // 256, 0)).save(file, form)
    return file.getvalue()


def noise(edge, seed=0):
    """A PNG that does not compress: three bytes a pixel."""
    file = io.BytesIO()
    Image.frombytes("RGB", (edge, edge), random.Random(seed).randbytes(3 * edge**2)).save(file, "PNG", compress_level=0)
    return file.getvalue()


def pdf(pages=1):
    file = io.BytesIO()
    with pypdfium2.PdfDocument.new() as document:
        for _ in range(pages):
            document.new_page(612, 792)
        document.save(file)
    return file.getvalue()


def wav(seconds=2):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000 * seconds))
    return file.getvalue()


def attached(content, media_type="image/png", **fields):
    return {"media_type": media_type, "data": base64.b64encode(content).decode(), **fields}
