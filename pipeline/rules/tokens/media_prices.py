"""What a model charges for an image, a PDF or a recording, in its own tokens. The manual has the sources."""

import math
import re
from collections.abc import Callable
from functools import lru_cache, partial

from prebrief.schemas.base import Json
from prebrief.schemas.files import KINDS
from prebrief.schemas.request_formats.families import family_of

PAGES_BY_URL = 10

_PAGE_TEXT = 1500
_PAGE_PIXELS = (1275, 1650)
# Between them, these reach the highest price of every rule.
_LARGEST = ((3072, 3072), (2048, 768), (3072, 384))


def price(attachment: Json, model: str | None, text_factor: float = 1.0) -> int:
    """`text_factor` is how much more than our own count the model's is for text."""
    kind, family, image = KINDS[attachment["media_type"]], family_of(model), _image_rule((model or "").lower())
    if kind == "image":
        sizes = [(attachment["width"], attachment["height"])] if "width" in attachment else _LARGEST
        return max(image(*size) for size in sizes)
    if kind == "audio":
        return int(attachment["seconds"]) * (10 if family.maker == "gpt" else 32)
    page = math.ceil(_PAGE_TEXT * text_factor) + image(*_PAGE_PIXELS)
    if family.maker == "gemini":
        page = 258 if _is_tiled_gemini(model or "") else 560 + _PAGE_TEXT
    return int(attachment.get("pages", PAGES_BY_URL)) * page


@lru_cache(maxsize=256)
def _image_rule(name: str) -> Callable[[int, int], int]:
    family = family_of(name)
    if family.maker == "claude":
        return partial(_by_area, 2576, 4784) if family.is_from("claude", 4, 7) else partial(_by_area, 1568, 1640)
    if family.maker == "gemini":
        return _by_crops if _is_tiled_gemini(name) else lambda width, height: 1120
    if family.maker != "gpt":
        return lambda width, height: max(_by_tiles(85, 170, width, height), _by_area(1568, 1640, width, height))
    small = 2.46 if "nano" in name else 1.72 if "o4-mini" in name else 1.62 if "-mini" in name else None
    if "4o-mini" in name:
        return partial(_by_tiles, 2833, 5667)
    if family.is_from("gpt", 5, 2):
        return partial(_by_patches, 2500, small or 1.2)
    if small:
        return partial(_by_patches, 1536, small)
    base = 75 if re.search(r"\bo\d\b", name) else 70 if family.is_from("gpt", 5) else 85
    return partial(_by_tiles, base, 2 * base)


def _is_tiled_gemini(name: str) -> bool:
    return bool(re.search(r"gemini-[12]\b", name.lower()))


def _by_tiles(base: int, tile: int, width: int, height: int) -> int:
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + tile * math.ceil(round(width * scale, 6) / 512) * math.ceil(round(height * scale, 6) / 512)


def _by_patches(most: int, factor: float, width: int, height: int) -> int:
    return math.ceil(min(most, math.ceil(width / 32) * math.ceil(height / 32)) * factor)


def _by_area(edge: int, most: int, width: int, height: int) -> int:
    """Anthropic has stated it both by area and by 28-pixel patches, so the higher is taken."""
    scale = min(1, edge / max(width, height))
    patches = math.ceil(width * scale / 28) * math.ceil(height * scale / 28)
    return min(most, max(patches, math.ceil(width * height * scale**2 / 750)))


def _by_crops(width: int, height: int) -> int:
    if max(width, height) <= 384:
        return 258
    scale = min(1, 3072 / max(width, height))
    crop = min(768, max(256, int(min(width, height) * scale / 1.5)))
    return 258 * math.prod(math.ceil(round(edge * scale, 6) / crop) for edge in (width, height))
