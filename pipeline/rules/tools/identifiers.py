"""The values in a text that a later call may need exactly: numbers of orders and accounts, codes, paths, addresses."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from prebrief.pipeline.rules.recall.terms import bounded
from prebrief.pipeline.rules.tools.structure import in_turn, parsed

Groups = list[tuple[str, list[str]]]

_READ, _MOST_VALUES, _LONGEST, _IN_TEXT = 60_000, 5000, 120, 8

_TOKEN = re.compile(r"[#/~]?[A-Za-z0-9_][A-Za-z0-9_@.:/+=?&%-]{3,}+")
_MEASURE = re.compile(
    r"\d{4}-\d\d-\d\d.*|\d\d?[/.-]\d\d?[/.-]\d{2,4}|\d\d?:\d\d.*|\d+\.\d+%?|\d{1,4}(?:-\d{1,4}|-?[a-z]+)?", re.ASCII
)
_SHAPED = re.compile(
    r"(?:\D*+\d){3}|#?(?=[A-Z_-]*+\d)[A-Z\d_-]{5,}$|[^@]++@.+\.\w|https?://|.*/.*\.[A-Za-z]\w{0,4}$|/.+/."
)
_CODE = re.compile(r"[A-Z]{6}|(?=.*\d)(?=.*[A-Za-z])[\w-]{4,}", re.ASCII)
_NAMES_ONE = re.compile(
    r"(?i:(?:^|[_-])(?:id|code|number|no|ref|reference|key|path|sku|cursor)s?)$|[a-z](?:I[dD]|Code)s?$"
)
_KEY = re.compile(r"[\w.-]{1,40}")
_ONE_WORD = re.compile(r"[^\s<>\[\]\"]+")


def in_text(text: str) -> list[str]:
    tokens = dict.fromkeys(token.rstrip(".:?=-") for token in _TOKEN.findall(bounded(text, _READ)))
    return [token for token in tokens if _is_one(token)]


def _is_one(token: str) -> bool:
    return 4 < len(token) <= _LONGEST and not _MEASURE.fullmatch(token) and bool(_SHAPED.match(token))


def grouped(text: str, most: int, known: Collection[str] = ()) -> Groups:
    """Each key of JSON gets its first before any gets its second. Other text has many false ones, so it gives fewer."""
    value, by_key, seen = parsed(text), dict[str, list[str]](), set(known)
    for key, found in islice(_in_json(value, ""), _MOST_VALUES) if value else (("", one) for one in in_text(text)):
        if found and found not in seen:
            seen.add(found)
            by_key.setdefault(key if _KEY.fullmatch(key) else "", []).append(found)
    kept = set(islice(in_turn(*by_key.values()), most if value else min(most, _IN_TEXT)))
    return [(key, [one for one in own if one in kept]) for key, own in by_key.items()]


def printed(groups: Groups) -> str:
    """Such as "order_id: A17 B22; path: a/b.py"."""
    return "; ".join(f"{key}{': ' * bool(key)}{' '.join(own)}" for key, own in groups if own)


def _in_json(value: object, key: str) -> Iterator[tuple[str, str]]:
    """An empty find stands for each value that is none, so that the caller can bound the work."""
    if isinstance(value, dict):
        for name, item in value.items():
            is_value = _is_one(name) and _ONE_WORD.fullmatch(name)
            yield key, name if is_value else ""
            yield from _in_json(item, key if is_value else name)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, key)
    elif type(value) is int:
        yield key, str(value) if _NAMES_ONE.search(key) else ""
    elif isinstance(value, str) and len(value) <= _LONGEST and _ONE_WORD.fullmatch(value):
        is_one = _NAMES_ONE.search(key) or _is_one(value) or (_CODE.fullmatch(value) and not _MEASURE.fullmatch(value))
        yield key, value if is_one else ""
    else:
        yield from ((key, one) for one in (in_text(value[:2000]) or [""] if isinstance(value, str) else [""]))
