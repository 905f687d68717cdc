"""Shortens a text to a number of tokens, keeping its opening and its end."""

import re
import unicodedata

from prebrief.pipeline.rules.tokens.counter import TokenCounter

_OPENING_SHARE = 0.6
# A cut may give up this much of a part to land on a line, a sentence or a word.
_SLACK = 0.25
_BREAKS = [re.compile(pattern) for pattern in (r"\n", r"[.!?…][\"')\]”’]?\s|[。！？；]", r"\s|[，、,]")]
# A long line is content, whatever it opens with, and can be cut like any other.
_FENCE = re.compile(r"^([ \t]{0,12})(`{3,12}+|~{3,12}+)([^\n]{0,80})$", re.MULTILINE)
_JOINER = "\u200d"
_LONGEST_CLUSTER = 64
_FULL_MARK_SHARE = 0.25


def shorten(text: str, tokens: int, counter: TokenCounter) -> str:
    """The text itself if it fits. The result never counts more than `tokens`, and is empty if no mark would fit."""
    size = counter.text(text)
    if size <= tokens:
        return text
    if tokens <= 0:
        return ""
    per_token = len(text) / size
    brief = counter.text(_mark(len(text), brief=False)) > tokens * _FULL_MARK_SHARE
    room = tokens - counter.text(_mark(len(text), brief))
    misses = 0
    while room > 0:
        end = _opening_end(text, _reach(text, round(room * _OPENING_SHARE), per_token, counter, from_end=False))
        rest = text[end:]
        kept = _reach(rest, room - counter.text(text[:end]), per_token, counter, from_end=True)
        result = _joined(text, end, _ending_start(text, len(text) - kept), brief)
        excess = counter.text(result) - tokens
        if excess <= 0:
            return result
        # Fences and seams cost a little more than the parts do. Doubling bounds the rounds on any text.
        room -= max(excess, 2**misses)
        misses += 1
    return "…" if counter.text("…") <= tokens else ""


def _mark(left_out: int, brief: bool) -> str:
    return " […] " if brief else f"\n[… {left_out:,} characters left out …]\n"


def _reach(text: str, tokens: int, per_token: float, counter: TokenCounter, *, from_end: bool) -> int:
    """About the most characters of one end that fit. Interpolation finds it in two or three counts of even text."""
    if tokens <= 0:
        return 0
    fits, fits_cost, too_long = 0, 0, len(text)
    guess = int(tokens * per_token)
    for attempt in range(40):
        if too_long - fits <= max(1, fits // 100) or fits_cost >= tokens * 0.99:
            break
        guess = min(max(guess, fits + 1), too_long - 1)
        cost = counter.text(text[-guess:] if from_end else text[:guess])
        if cost <= tokens:
            fits, fits_cost = guess, cost
        else:
            too_long = guess
        guess = int(guess * tokens * 0.995 / max(cost, 1))
        if attempt >= 2 or not fits < guess < too_long:
            guess = min((fits + too_long) // 2, fits * 4) if fits else too_long // 2
    return fits


def _opening_end(text: str, limit: int) -> int:
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(text, limit - min(int(limit * _SLACK), 2000), limit)]
        if ends:
            limit = ends[-1]
            break
    return _between_characters(text, limit, -1)


def _ending_start(text: str, limit: int) -> int:
    stop = limit + min(int((len(text) - limit) * _SLACK), 2000)
    found = next(filter(None, (pattern.search(text, max(limit - 1, 0), stop) for pattern in _BREAKS)), None)
    return _between_characters(text, found.end() if found else limit, 1)


def _between_characters(text: str, place: int, step: int) -> int:
    """The nearest place that parts no letter from its accent and no emoji from its pieces."""
    for candidate in range(place, place + step * _LONGEST_CLUSTER, step):
        if not 0 < candidate < len(text) or not _is_inside_a_character(text, candidate):
            return candidate
    return place


def _is_inside_a_character(text: str, place: int) -> bool:
    before, after = text[place - 1], text[place]
    if _is_flag_letter(after):
        start = place
        while start and _is_flag_letter(text[start - 1]):
            start -= 1
        return (place - start) % 2 == 1
    return (
        _JOINER in (before, after)
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= after <= "\U000e007f"  # the tags of regional flags
        or "\u1160" <= after <= "\u11ff"  # vowels and finals of decomposed Hangul
        or "\udc00" <= after <= "\udfff"
    )


def _is_flag_letter(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"


def _joined(text: str, end: int, start: int, brief: bool) -> str:
    """Closes a code block that the opening leaves open, and opens the one that the ending begins in."""
    if "```" not in text and "~~~" not in text:
        return text[:end].rstrip() + _mark(start - end, brief) + text[start:].lstrip("\r\n")
    # Half a line must not become a fence, and half a fence must not remain.
    line_start = text.rfind("\n", 0, end) + 1
    if _FENCE.match(text, line_start):
        end = line_start
    line_start = text.rfind("\n", 0, start) + 1
    if start > line_start and (fence := _FENCE.match(text, line_start) or _FENCE.match(text[start:])):
        start = min(len(text), fence.end() + 1 + (0 if fence.string is text else start))
    opening, ending = text[:end].rstrip(), text[start:].lstrip("\r\n")
    if block := _open_fence(text, end):
        opening += f"\n{block[1]}{block[2]}"
    if ending and (block := _open_fence(text, start)):
        ending = f"{block[1]}{block[2]}{block[3][:30]}\n{ending}"
    return f"{opening}\n{_mark(start - end, brief).strip()}\n{ending}"


def _open_fence(text: str, place: int) -> re.Match[str] | None:
    """The line that opened the code block in which this place lies."""
    opened = None
    for fence in _FENCE.finditer(text, 0, place):
        _, marks, rest = fence.groups()
        if opened is None:
            opened = None if marks[0] == "`" and "`" in rest else fence
        elif marks.startswith(opened[2]) and not rest.strip():
            opened = None
    return opened
