"""How long a reply should be: what the user asks for, or else what suits the way they write."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.verbosity.cues import asks_for_depth, ends_standing, is_lasting, may_last, requested
from prebrief.schemas.context import Verbosity

INSTRUCTIONS: dict[Verbosity, str] = {
    "terse": "Reply as briefly as the question allows, with no preamble.",
    "concise": "Reply briefly, in two or three sentences.",
    "moderate": "Reply in a paragraph or two, with the main reasons.",
    "detailed": "Reply in full, with reasons, steps and examples.",
}

HABIT_MESSAGES = 5
HABIT_SHARE = 0.3
_UPPER_LENGTHS: tuple[tuple[int, Verbosity], ...] = ((15, "terse"), (80, "concise"), (300, "moderate"))
# Past this, more text says nothing more, and one pasted log would outweigh any habit.
_LONGEST = 1200
_HAN = re.compile("[\u3400-\u9fff]")
_SYLLABLES = re.compile("[\u3040-\u30ff\uac00-\ud7af]")


class StandingRequest(NamedTuple):
    level: Verbosity | None
    """None ends the request that stood."""


class Choice(NamedTuple):
    level: Verbosity
    reason: str
    """For the receipt. It never quotes the user."""


def standing_request(text: str) -> StandingRequest | None:
    """A request that outlasts its message, such as "keep it short from now on"."""
    text = sentences.ends(text)
    if not may_last(text):
        return None
    for sentence in reversed(_said(text)):
        if ends_standing(sentence):
            return StandingRequest(None)
        if is_lasting(sentence) and (level := requested(sentence)):
            return StandingRequest(level)
    return None


def detect(text: str, habit: Sequence[str], standing: Verbosity | None) -> Choice:
    """`habit` is the user's earlier messages, oldest first."""
    said = _said(sentences.ends(text))
    for sentence in reversed(said):
        if ends_standing(sentence):
            standing = None
            break
        if asked := requested(sentence):
            return Choice(asked, "asked for in the message")
    if standing:
        return Choice(standing, "a standing request")

    own = _length(text)
    level, reason = _level_of(own), "the message's length"
    if habit:
        usual = median(map(_length, habit[-HABIT_MESSAGES:]))
        pulled = _level_of(own ** (1 - HABIT_SHARE) * usual**HABIT_SHARE)
        if pulled != level:
            level, reason = pulled, "the message's length, pulled toward the user's habit"
    if level in ("terse", "concise") and any(map(asks_for_depth, said)):
        return Choice("moderate", "a why, how or compare question")
    return Choice(level, reason)


def _said(text: str) -> list[str]:
    return sentences.sentences(sentences.own_words(text).lower())


def _length(text: str) -> int:
    """In letters of English: a Han character says about as much as three, and a syllable as two."""
    text = text[: _LONGEST * 4].strip()[:_LONGEST]
    extra = 0 if text.isascii() else 2 * len(_HAN.findall(text)) + len(_SYLLABLES.findall(text))
    return max(1, min(len(text) + extra, _LONGEST))


def _level_of(length: float) -> Verbosity:
    return next((level for upper, level in _UPPER_LENGTHS if length < upper), "detailed")
