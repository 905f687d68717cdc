"""Cut a reply into messages that a channel takes, at the most natural place that there is."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable

_CLOSERS = "[\"'”’»」』)\\]]*"
# A full stop after a digit or a title ends no sentence in "3. Oil the chain" or "Dr. Ito".
_FULL_STOP = r"(?<!\b\d)(?<!\b\d\d)(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)\."
_SENTENCE_END = re.compile(rf"(?:{_FULL_STOP}|[!?…।؟]){_CLOSERS}(?=\s)|[。！？]{_CLOSERS}|(?=\n)")
_WORD_END = re.compile(r"(?=[^\S\xa0\u202f])")
_FLAG_HALVES = re.compile("[\U0001f1e6-\U0001f1ff]*")
_JOINER = "\u200d"
_LONGEST_CLUSTER = 32


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(text: str, limit: int, length: Callable[[str], int] = utf16_length) -> list[str]:
    """Only white space at the cuts is lost. `length` counts each character as one or more."""
    text, parts, start = text.strip(), [], 0
    while start < len(text):
        window = text[start : start + limit + 1]
        fits = max(1, _longest_prefix(window, limit, length))
        cut = fits if fits == len(window) else _best_cut(window, fits)
        parts.append(window[:cut].rstrip())
        start += cut
        while start < len(text) and text[start].isspace():
            start += 1
    return parts


def _longest_prefix(text: str, limit: int, length: Callable[[str], int]) -> int:
    return bisect_right(range(len(text) + 1), limit, key=lambda end: length(text[:end])) - 1


def _best_cut(window: str, fits: int) -> int:
    # A cut in the first quarter would spend a message on a scrap.
    for pattern in (_SENTENCE_END, _WORD_END):
        ends = [found.end() for found in pattern.finditer(window, fits // 4, fits + 1)]
        if cut := max((end for end in ends if end <= fits), default=0):
            return cut
    near = range(fits, max(0, fits - _LONGEST_CLUSTER), -1)
    return next((cut for cut in near if not _is_inside_a_character(window, cut)), fits)


def _is_inside_a_character(text: str, cut: int) -> bool:
    """An accented letter, an emoji or a flag can be several code points."""
    before, after = text[cut - 1], text[cut]
    if "\U0001f1e6" <= after <= "\U0001f1ff":
        halves = _FLAG_HALVES.match(text[cut - 1 :: -1])
        return halves is not None and halves.end() % 2 == 1
    is_modifier = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return _JOINER in (before, after) or is_modifier or unicodedata.category(after).startswith("M")
