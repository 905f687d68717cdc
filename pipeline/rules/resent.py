"""Lay the history that a caller resends against a conversation's log."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import Message
from prebrief.schemas.recall_tool import RECALL, RESULT_PREFIX
from prebrief.schemas.request_formats.canonical import PASSED, arguments_of

_THOUGHT = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_DATE_WORD = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*|[ap]m")
_VOICE_WORDS = 12
_PROBES, _PLACES_A_PROBE = 4, 12


class Print(NamedTuple):
    """What stays the same in a message however an SDK or a framework sends it back."""

    role: str
    text: str
    rest: str


class Match(NamedTuple):
    resent: int
    """How many of the resent messages the log has."""
    logged: int
    """How many of the log's messages lead up to there. The caller has gone on without the others."""
    same: int
    edited: list[tuple[int, int]]
    """Places, in the resent history and in the log, where the words differ."""


def print_of(message: Message) -> Print:
    text = _THOUGHT.sub("", message.text) if message.role == "assistant" else message.text
    calls = callers_calls(message)
    files = [each.get("hash") or each.get("url") for each in message.attachments or ()]
    passed = (message.extra or {}).get(PASSED) if message.role == "user" else None
    rest = [[(call["function"]["name"], arguments_of(call)) for call in calls], files, passed]
    dumped = orjson.dumps(rest, option=orjson.OPT_SORT_KEYS).decode() if any(rest) else ""
    return Print(message.role, "".join(text.split()), dumped)


def callers_calls(message: Message) -> list[Json]:
    return [call for call in message.tool_calls or () if call["function"]["name"] != RECALL]


def mark_of(scope: str, printed: Print) -> str:
    return digest(scope, *printed)


def voice_of(system: str | None) -> str:
    """Tells one caller's system prompt from another's, and is the same whatever time it gives."""
    words = [
        word for word in re.findall(r"[^\W\d]{2,}", (system or "")[:2000].lower()) if not _DATE_WORD.fullmatch(word)
    ]
    return digest(*words[:_VOICE_WORDS], length=8)


def as_the_caller_saw(log: Sequence[Message]) -> list[Message]:
    """In reading order, without our own searches and placeholders."""

    def is_ours(message: Message) -> bool:
        if message.role == "tool":
            return message.id.startswith(RESULT_PREFIX) or message.text == NO_RESULT
        return bool(message.tool_calls) and not callers_calls(message)

    return sorted((each for each in log if not is_ours(each)), key=lambda each: (each.anchor, each.seq))


def best_match(resent: Sequence[Print], logged: Sequence[Print]) -> Match | None:
    """Of the ways to slide one along the other, the one with most in common, and then the latest."""
    places: dict[Print, list[int]] = {}
    for at, printed in enumerate(logged):
        places.setdefault(printed, []).append(at)
    known = [at for at, printed in enumerate(resent) if printed in places]
    offsets = {
        place - at for at in {*known[:2], *known[-_PROBES:]} for place in places[resent[at]][-_PLACES_A_PROBE:]
    } | {0}
    found = filter(None, (_match_at(resent, logged, offset) for offset in offsets))
    return max(found, key=lambda each: (each.same - len(each.edited), each.logged), default=None)


def _match_at(resent: Sequence[Print], logged: Sequence[Print], offset: int) -> Match | None:
    overlap = range(max(0, -offset), min(len(resent), len(logged) - offset))
    same = {at for at in overlap if resent[at] == logged[at + offset]}
    # A model gives one answer to many questions, so an answer alone counts only where the history begins with it.
    firm = sorted(at for at in same if resent[at].role != "assistant" or at == 0)
    if not firm:
        return None
    end = firm[-1] + 1
    while end in same:
        end += 1
    edited = [at for at in range(0 if offset == 0 else firm[0], end) if at not in same]
    if any(not is_reworded(resent[at], logged[at + offset]) for at in edited):
        return _after_a_change_of_shape(resent, logged, offset, edited, same)
    shared = sum(at in same for at in range(0 if offset == 0 else firm[0], end))
    return Match(end, end + offset, shared, [(at, at + offset) for at in edited]) if shared > len(edited) else None


def _after_a_change_of_shape(
    resent: Sequence[Print], logged: Sequence[Print], offset: int, edited: Sequence[int], same: set[int]
) -> Match | None:
    """No edit can mend it, so only what comes before it is shared."""
    first = next(at for at in edited if not is_reworded(resent[at], logged[at + offset]))
    return _match_at(resent[:first], logged, offset) if any(at < first for at in same) else None


def is_reworded(new: Print, old: Print) -> bool:
    return (new.role, new.rest) == (old.role, old.rest)
