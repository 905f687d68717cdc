"""Which attachments a model takes, as far as its name tells."""

import re
from functools import lru_cache

from prebrief.schemas.files import Kind

_ALL: frozenset[Kind] = frozenset({"text", "image", "document", "audio"})
_TEXT: frozenset[Kind] = frozenset({"text"})
# The first match wins.
_BY_NAME: list[tuple[str, frozenset[Kind]]] = [
    (r"gemini", _ALL),
    (r"gpt-.*audio|voxtral", frozenset({"audio"})),
    (r"gpt-(?:3|oss|4(?:$|-0|-32k))|\bo[13]-mini|o1-preview|claude-(?:instant|v?2)", frozenset()),
    (r"gpt-|\bo\d\b|claude", _ALL - {"audio"}),
    (r"vision|vl\b|llava|llama-?4|gemma-?[3-9]|pixtral|mistral-(?:small|medium|large)", frozenset({"image"})),
    (r"deepseek|llama-?(?:v?[23])|(?:mix|codes)tral|mistral-(?:7b|nemo)", frozenset()),
]


@lru_cache(maxsize=256)
def known_kinds(model: str | None) -> frozenset[Kind] | None:
    name = (model or "").lower()
    return next((kinds | _TEXT for pattern, kinds in _BY_NAME if re.search(pattern, name)), None)


def kinds_taken(model: str | None, takes: tuple[Kind, ...] | None) -> frozenset[Kind]:
    """The setting narrows what a known model takes, and decides for any other."""
    known = known_kinds(model)
    if takes is None:
        return known or _ALL - {"audio"}
    return (known or _ALL) & {"text", *takes}
