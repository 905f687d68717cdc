"""The headings of a summary: one for each day of each session at first, and coarser with age when room is short."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from prebrief.pipeline.rules.summary.text import heading
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.summary import Stretch

TOPICS = 5
LONGEST_NEW = 64


def topics_of(terms: Iterable[set[str]], names: set[str], earlier: str) -> str:
    """The words that the most messages use. Those of the heading before count for less, to show what changed."""
    tally = Counter(chain.from_iterable(terms))
    stale = earlier.split()
    floor = min(2, max(tally.values(), default=0))
    ranked = sorted(
        (-count / (2 if word in stale else 1), -min(len(word), 8), word)
        for word, count in tally.items()
        if (count >= floor or len(tally) < 60) and _can_be_topic(word) and word not in names
    )
    return _distinct(word for _, _, word in ranked)


def _can_be_topic(word: str) -> bool:
    return 3 <= len(word) <= 20 and word.isalpha() if word.isascii() else 2 <= len(word) <= 20


def _distinct(ranked: Iterable[str]) -> str:
    chosen: dict[str, str] = {}
    for word in ranked:
        chosen.setdefault(word.removesuffix("s")[:5], word)
        if len(chosen) == TOPICS:
            break
    return " ".join(chosen.values())


def joined(older: Stretch, newer: Stretch) -> Stretch:
    votes: dict[str, float] = {}
    for stretch in (older, newer):
        for place, word in enumerate(stretch.topics.split()):
            votes[word] = votes.get(word, 0) + (stretch.last - stretch.first + 1) ** 0.5 / (place + 2)
    days = sorted(filter(None, (older.first_day, older.last_day, newer.first_day, newer.last_day))) or [""]
    sessions = older.sessions + newer.sessions - (0 if newer.gap else 1)
    topics = _distinct(sorted(votes, key=votes.__getitem__, reverse=True))
    return Stretch(older.first, newer.last, days[0], days[-1], older.gap, sessions, topics)


def counted(stretch: Stretch, counter: TokenCounter) -> Stretch:
    return stretch if stretch.tokens else stretch._replace(tokens=counter.text(heading(stretch) + "\n"))


def condensed(stretches: Sequence[Stretch], allowance: int, counter: TokenCounter) -> list[Stretch]:
    """Joins neighbours until the headings fit the allowance, or one is left."""
    kept = [counted(stretch, counter) for stretch in stretches]
    while len(kept) > 1 and (spent := sum(stretch.tokens for stretch in kept)) > allowance:
        end = kept[-1].last
        losses = [_loss(older, newer, end) for older, newer in pairwise(kept)]
        for _ in range(max(1, len(losses) * (spent - max(0, allowance)) // spent)):
            at = losses.index(min(losses))
            kept[at : at + 2] = [joined(kept[at], kept[at + 1])]
            del losses[at]
            for near in range(max(0, at - 1), min(len(losses), at + 1)):
                losses[near] = _loss(kept[near], kept[near + 1], end)
        kept = [counted(stretch, counter) for stretch in kept]
    return kept


def _loss(older: Stretch, newer: Stretch, end: int) -> float:
    """Small and old pairs go first, and a boundary between sessions outlasts one inside a session."""
    return (newer.last - older.first + 1) / math.pow(end - newer.last + 32, 0.75) * (3 if newer.gap else 1)
