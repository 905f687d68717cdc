"""What a model's name says of its maker and its age. Gateways put their own names around it."""

import re
from functools import lru_cache
from typing import NamedTuple

_NAMES = {
    "gpt": r"gpt-?(\d)(?:(?:\.|-(?=\d\b))(\d+))?|(?<![\w-])gpt-(?!oss|j\b|neo)|\bo\d\b",
    "claude": r"claude-(?:[a-z]+-)?(?:(\d)(?:[-.](\d\d?)(?!\d))?)?",
    "deepseek": "deepseek",
    "gemini": "gemini",
    "mistral": "(?:mis|mix|magis|minis|codes|devs|pix)tral",
}
_NEWEST = (99, 0)


class Family(NamedTuple):
    maker: str = ""
    version: tuple[int, int] = _NEWEST

    def is_from(self, maker: str, *version: int) -> bool:
        return self.maker == maker and self.version >= version


@lru_cache(maxsize=256)
def family_of(model: str | None) -> Family:
    """A known maker's name with no number is taken for a new model."""
    for maker, pattern in _NAMES.items():
        if found := re.search(pattern, (model or "").lower()):
            major, minor = found.groups() or (None, None)
            if found[0].startswith("o"):
                # The o-series follows the rules of GPT-5.
                major = "5"
            return Family(maker, (int(major), int(minor or 0)) if major else _NEWEST)
    return Family()
