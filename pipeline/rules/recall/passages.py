"""The parts of a long message that match a query, word for word, with a mark where something is left out."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from prebrief.pipeline.rules.recall.indexing import rough_tokens
from prebrief.pipeline.rules.recall.terms import bounded, terms
from prebrief.schemas.recalled import SEARCHED_CHARACTERS

GAP = "[…]"
NEIGHBOUR_SHARE = 0.3

# "3. Lisbon" is one sentence.
_BREAK = re.compile(r"(?<=[^\d\s][.!?؟])\s+|(?<=[。！？])|\n\s*")
_LISTED = re.compile(r"[-*•]\s|\d+[.)]\s")

Spans = Sequence[Sequence[int]]


def passages(text: str, wanted: Mapping[int, float], tokens: int) -> str:
    return excerpt(text, best_spans(text, wanted, tokens))


def best_spans(text: str, wanted: Mapping[int, float], tokens: int) -> Spans:
    """About `tokens` at most; none if all of it fits. `wanted` gives the worth of each stem."""
    if rough_tokens(text) <= tokens:
        return ()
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
    firsts = sorted(place for place in chosen if place - 1 not in chosen)
    lasts = sorted(place for place in chosen if place + 1 not in chosen)
    return [(spans[first][0], spans[last][1]) for first, last in zip(firsts, lasts, strict=True)]


def excerpt(text: str, spans: Spans) -> str:
    if not spans:
        return text
    text = bounded(text, SEARCHED_CHARACTERS)
    before, after = text[: spans[0][0]].strip(), text[spans[-1][1] :].strip()
    quoted = f" {GAP} ".join(text[start:end].strip() for start, end in spans)
    return f"{GAP + ' ' if before else ''}{quoted}{' ' + GAP if after else ''}"


def _sentences(text: str, tokens: int) -> Iterator[tuple[int, int]]:
    """None much longer than `tokens`. A heading says nothing alone, so it is one with what follows it."""
    longest = max(8, len(text) * tokens // rough_tokens(text))
    start = 0
    for end, resume in [*(mark.span() for mark in _BREAK.finditer(text)), (len(text), len(text))]:
        if resume < len(text) and end - start < longest // 2 and _is_heading(text, start, end, resume):
            continue
        while end - start > longest:
            space = text.rfind(" ", start + longest // 2, start + longest)
            cut = space if space > 0 else start + longest
            yield start, cut
            start = cut
        if text[start:end].strip():
            yield start, end
        start = resume


def _is_heading(text: str, start: int, end: int, resume: int) -> bool:
    line = text[start:end].strip().rpartition("\n")[2].strip()
    is_title = "\n" in text[end:resume] and not _LISTED.match(line) and line.count(" ") < 8 and line[-1:].isalnum()
    return is_title or line.startswith("#") or line.endswith((":", "：", "**", "__"))
