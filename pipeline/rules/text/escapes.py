"""Text that a program wrote as JSON, as a person would read it."""

import json
import re

from prebrief.schemas.base import storable

# JSON inside a JSON string doubles its backslashes.
_CHARACTERS = re.compile(r"(?:\\{1,8}u[0-9a-fA-F]{4})+")
_IN_A_STRING = re.compile(r'\\\\|\\[nrt"/]')
_BACKSLASHES = re.compile(r"\\+")
_MEANINGS = {"\\\\": "\\", "\\n": "\n", "\\r": "", "\\t": " ", '\\"': '"', "\\/": "/"}


def with_characters(text: str) -> str:
    """With each character in place of its number. JSON stays valid, so what it must escape stays as it is."""
    return _CHARACTERS.sub(_characters, text) if "\\u" in text else text


def unescaped(text: str) -> str:
    """Also with real line breaks, or the word after one would be read with an n before it."""
    text = with_characters(text)
    is_json = "\\" in text and text.lstrip()[:1] in '{["'
    return _IN_A_STRING.sub(lambda found: _MEANINGS[found[0]], text) if is_json else text


def _characters(found: re.Match[str]) -> str:
    said = storable(json.loads('"' + _BACKSLASHES.sub(r"\\", found[0]) + '"'))
    return found[0] if min(said) < " " or '"' in said or "\\" in said else said
