"""The headings of a summary: one for each day of each session at first, and coarser with age when room is short."""

import math
from collections.abc import Sequence
from itertools import pairwise

from prebrief.pipeline.rules.summary.text import heading
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.summary import Stretch

LONGEST_NEW = 64


def joined(older: Stretch, newer: Stretch) -> Stretch:
    days = sorted(filter(None, (older.first_day, older.last_day, newer.first_day, newer.last_day))) or [""]
    sessions = older.sessions + newer.sessions - (0 if newer.gap else 1)
    return Stretch(older.first, newer.last, days[0], days[-1], older.gap, sessions)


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
