"""The parts of a long message that match a query, word for word, with a mark where something is left out."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from prebrief.pipeline.rules.recall.indexing import SEARCHED_CHARACTERS, rough_tokens
from prebrief.pipeline.rules.recall.terms import bounded, terms

GAP = "[…]"
NEIGHBOUR_SHARE = 0.3

# "3. Lisbon" is one sentence.
_BREAK = re.compile(r"(?<=[^\d\s][.!?؟])\s+|(?<=[。！？])|\n\s*")


def passages(text: str, wanted: Mapping[int, float], tokens: int) -> str:
    """About `tokens` at most. `wanted` gives the worth of each stem."""
    if rough_tokens(text) <= tokens:
        return text
    text = bounded(text, SEARCHED_CHARACTERS)
    spans = list(_sentences(text, tokens * 2 // 3))
    hits = [wanted.keys() & {term.stem for term in terms(text[start:end])} for start, end in spans]
    # A word that is all over the message does not say where to look.
    spread = Counter(stem for stems in hits for stem in stems)
    own = [0.0, *(math.fsum(wanted[stem] / spread[stem] ** 0.5 for stem in stems) for stems in hits), 0.0]
    scores = [own[place + 1] + NEIGHBOUR_SHARE * (own[place] + own[place + 2] / 2) for place in range(len(spans))]

    chosen: list[int] = []
    least = max(scores, default=0) * NEIGHBOUR_SHARE / 2
    for place in sorted(range(len(spans)), key=lambda place: -scores[place]):
        tokens -= rough_tokens(text[slice(*spans[place])]) + 2
        if chosen and (tokens < 0 or scores[place] < least):
            break
        chosen.append(place)
    return _quoted(text, spans, sorted(chosen))


def _sentences(text: str, tokens: int) -> Iterator[tuple[int, int]]:
    """None much longer than `tokens`."""
    longest = max(8, len(text) * tokens // rough_tokens(text))
    start = 0
    for end, resume in [*(mark.span() for mark in _BREAK.finditer(text)), (len(text), len(text))]:
        while end - start > longest:
            space = text.rfind(" ", start + longest // 2, start + longest)
            cut = space if space > 0 else start + longest
            yield start, cut
            start = cut
        if text[start:end].strip():
            yield start, end
        start = resume


def _quoted(text: str, spans: list[tuple[int, int]], chosen: list[int]) -> str:
    parts = [GAP] if chosen and chosen[0] else []
    for first in (place for place in chosen if place - 1 not in chosen):
        last = first
        while last + 1 in chosen:
            last += 1
        parts.append(text[spans[first][0] : spans[last][1]].strip())
        if last + 1 < len(spans):
            parts.append(GAP)
    return " ".join(parts)
