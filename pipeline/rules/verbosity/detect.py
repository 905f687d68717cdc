"""How long a reply should be: what the user asks for now, or asked for earlier, or else their habit."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.pipeline.rules.verbosity import cues
from prebrief.schemas.context import Verbosity

INSTRUCTIONS: dict[Verbosity, str] = {
    "terse": "Reply as briefly as the question allows, with no preamble.",
    "concise": "Reply briefly, with only the main points.",
    "moderate": "Reply in a paragraph or two, with the main reasons.",
    "detailed": "Reply in full, with reasons, steps and examples.",
}

HABIT_MESSAGES = 5
_MOST_KNOWN = 8192
_LEAST_FOR_A_HABIT = 3
_CURT, _SHORT, _LONG = 25, 40, 300
"""Lengths of a message, in letters of English."""
_UNLESS = " If this request needs another length, give it that."
_HAN = re.compile("[\u3400-\u9fff]")
_SYLLABLES = re.compile("[\u3040-\u30ff\uac00-\ud7af]")


class StandingRequest(NamedTuple):
    level: Verbosity | None
    """None ends the request that stood."""


class Choice(NamedTuple):
    level: Verbosity
    reason: str
    """For the receipt. It never quotes the user."""
    line: str = ""
    """Empty when the request gets none."""


def standing_request(text: str) -> StandingRequest | None:
    """A request that outlasts its message, such as "keep it short from now on"."""
    if not cues.may_last(sentences.ends(text)):
        return None
    for sentence in reversed(_said(text)):
        if cues.ends_standing(sentence):
            return StandingRequest(None)
        if cues.is_lasting(sentence) and (level := _agreed(cues.requested(sentence))):
            return StandingRequest(level)
    return None


def detect(text: str, habit: Sequence[str], standing: Verbosity | None) -> Choice:
    """`habit` is the user's earlier messages, oldest first."""
    said = _said(text)
    if asked := _asked(said):
        level = _agreed(asked)
        return _with_line(level, "asked for in the message") if level else _no_line("the message sets its own length")
    if any(map(cues.ends_standing, said)):
        return _no_line("the message ends an earlier request")
    earlier = list(map(_read, habit[-HABIT_MESSAGES:]))
    if standing:
        level, reason = standing, "a standing request"
    elif level := _asked_again(earlier):
        reason = "asked for more than once in the last messages"
    elif level := _suits_habit(said, earlier):
        reason = "the user's habit"
    else:
        return _no_line("nothing asks for a length")
    if level != "detailed" and any(map(cues.asks_for_writing, said)):
        return _no_line("the message asks for a piece of work, which has its own length")
    return _with_line(level, reason, _UNLESS)


def _with_line(level: Verbosity, reason: str, ending: str = "") -> Choice:
    return Choice(level, reason, INSTRUCTIONS[level] + ending)


def _no_line(reason: str) -> Choice:
    return Choice("moderate", reason)


def _said(text: str) -> list[str]:
    return sentences.sentences(sentences.own_words(without_pasted(sentences.ends(text))).lower())


def _asked(said: Sequence[str]) -> set[Verbosity]:
    """What is asked of this reply outranks what the same message asks of later ones."""
    is_work = any(map(cues.names_a_work, said))
    asked = {each: cues.requested(each, is_work=is_work) for each in said if not cues.ends_standing(each)}
    for_now = [levels for each, levels in asked.items() if levels and not cues.is_lasting(each)]
    return set[Verbosity]().union(*(for_now or asked.values()))


def _agreed(levels: set[Verbosity]) -> Verbosity | None:
    """None for a mix, such as "a short summary, then the steps in detail", and for a middling length."""
    if levels == {"terse", "concise"}:
        return "terse"
    return next(iter(levels)) if len(levels) == 1 and "moderate" not in levels else None


class _Earlier(NamedTuple):
    ends_standing: bool
    asked: set[Verbosity]
    length: int
    asks_for_writing: bool


_known: dict[int, _Earlier] = {}
"""By its text's hash, so that no words are kept. Each message is one of the last few for many turns."""


def _read(text: str) -> _Earlier:
    if (found := _known.get(hash(text))) is None:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        said = _said(text)
        ends, is_work = any(map(cues.ends_standing, said)), any(map(cues.asks_for_writing, said))
        found = _known[hash(text)] = _Earlier(ends, _asked(said), _length(said), is_work)
    return found


def _asked_again(earlier: Sequence[_Earlier]) -> Verbosity | None:
    asked: list[Verbosity | None] = []
    for each in earlier:
        if each.ends_standing:
            asked = []
        elif each.asked:
            asked.append("concise" if (level := _agreed(each.asked)) == "terse" else level)
    return asked[-1] if len(asked) > 1 and asked[-1] == asked[-2] else None


def _suits_habit(said: Sequence[str], earlier: Sequence[_Earlier]) -> Verbosity | None:
    """A message's own length says little: one line can ask for an essay, and a page for one word."""
    if len(earlier) < _LEAST_FOR_A_HABIT or any(each.ends_standing for each in earlier):
        return None
    usual, own = median(each.length for each in earlier), _length(said)
    if any(map(cues.asks_for_depth, said)):
        return "detailed" if usual >= _LONG else None
    # After a request for a piece of work, "yes, go ahead" asks for it too.
    is_at_work = any(each.asks_for_writing for each in earlier)
    return "concise" if usual <= _CURT and 0 < own <= _SHORT and not is_at_work else None


def _length(said: Sequence[str]) -> int:
    """A Han character says about as much as three letters, and a syllable as two."""
    text = " ".join(said)
    return len(text) + (0 if text.isascii() else 2 * len(_HAN.findall(text)) + len(_SYLLABLES.findall(text)))
