"""Lay the history that a caller resends against a conversation's log."""

import re
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import orjson

from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import OWN
from prebrief.schemas.recall_tool import RESULT_PREFIX
from prebrief.schemas.request_formats.canonical import PASSED, arguments_of

_THOUGHT = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_DATE_WORD = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*|[ap]m")
_VOICE_WORDS = 12
_PROBES, _PLACES_A_PROBE = 3, 30
_SHORTEST_QUOTE, _LONGEST_QUOTE = 12, 200


class Print(NamedTuple):
    """What stays the same in a message however an SDK or a framework sends it back."""

    role: str
    text: str
    rest: str


class Match(NamedTuple):
    resent: int
    """How many of the resent messages the log has, or had before an erasure."""
    logged: int
    """How many of the log's messages lead up to there. The caller has gone on without the others."""
    same: Sequence[int]
    """The places in the log of those that were resent as they are."""
    edited: Sequence[tuple[int, int]]
    """Places, in the resent history and in the log, where the words differ."""
    rank: tuple[int, ...]
    """The higher explains more of the history, and then takes less back."""


def print_of(message: Message) -> Print:
    text = _THOUGHT.sub("", message.text) if message.role == "assistant" and "<" in message.text else message.text
    rest = _rest_of(message) if message.tool_calls or message.attachments or message.extra else ""
    # Frameworks lay out a model's words anew. A user who changes the indentation of code asks something else.
    text = text.strip().replace("\r\n", "\n") if message.role == "user" else "".join(text.split())
    return tuple.__new__(Print, (message.role, text, rest))


def _rest_of(message: Message) -> str:
    calls = callers_calls(message)
    files = [each.get("hash") or each.get("url") for each in message.attachments or ()]
    passed = (message.extra or {}).get(PASSED) if message.role == "user" else None
    rest = [[(call["function"]["name"], arguments_of(call)) for call in calls], files, passed]
    return orjson.dumps(rest, option=orjson.OPT_SORT_KEYS).decode() if any(rest) else ""


def callers_calls(message: Message) -> list[Json]:
    return [call for call in message.tool_calls or () if call["function"]["name"] not in OWN]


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

    return sorted((each for each in log if not is_ours(each)), key=attrgetter("anchor", "seq"))


def answered(prints: Sequence[Print]) -> int:
    """How many messages lead up to the last answer. Those after it are expected to be new."""
    return next((at for at in range(len(prints), 0, -1) if prints[at - 1].role == "assistant"), 0)


def quotes_last_exchange(message: Print, logged: Sequence[Print]) -> bool:
    """As a UI does when it asks for a title or tags."""
    *said, asked = ("".join(each.text.split()) for each in (*logged[-2:], message))
    said = [each[:_LONGEST_QUOTE] for each in said]
    return len(said) == 2 and sum(map(len, said)) >= _SHORTEST_QUOTE and all(each in asked for each in said)


def best_match(resent: Sequence[Print], logged: Sequence[Print], erased: Mapping[int, int]) -> Match | None:
    """A history is any opening of the log, and then one stretch of it.

    `erased` has, for a place in the log, how many messages were erased just before it.
    """
    places: dict[Print, list[int]] = {}
    for at, printed in enumerate(logged):
        places.setdefault(printed, []).append(at)
    opening = next((at for at, pair in enumerate(zip(resent, logged, strict=False)) if pair[0] != pair[1]), 0)
    starts = {(0, 0)}
    for skip in {0, opening if opening < answered(resent) else 0}:
        starts |= {(skip, place) for place in erased if place >= skip}
        for ahead, printed in enumerate(resent[skip : skip + _PROBES]):
            own = places.get(printed, [])[-_PLACES_A_PROBE:]
            starts |= {(skip, place - ahead) for place in own if place - ahead >= skip}
    once = {own[0] for own in places.values() if len(own) == 1}
    found = filter(None, (_match_from(resent, logged, erased, once, start) for start in sorted(starts)))
    return max(found, key=lambda each: each.rank, default=None)


def _match_from(
    resent: Sequence[Print],
    logged: Sequence[Print],
    erased: Mapping[int, int],
    once: Collection[int],
    start: tuple[int, int],
) -> Match | None:
    (at, place), kept = start, None
    same, edited, old = list(range(at)), list[tuple[int, int]](), answered(resent)
    while at < len(resent):
        if gap := erased.get(place):
            ahead = resent[at : at + gap + 1]
            is_there = place < len(logged) and logged[place] in ahead
            at += ahead.index(logged[place]) if is_there else max(0, min(gap, old - at))
            if at > start[0] and (kept[1:] == (place, len(same), len(edited)) if kept else place == len(logged)):
                kept = at, place, len(same), len(edited)
        if place == len(logged):
            break
        if resent[at] != logged[place]:
            if (resent[at].role, resent[at].rest) != (logged[place].role, logged[place].rest):
                break
            edited.append((at, place))
        else:
            same.append(place)
            # A model gives one answer to many questions, and such an answer seldom vouches for an edit before it.
            vouches = resent[at].role != "assistant" or place in once or at == place == len(logged) - 1
            if vouches or len(edited) == (kept[3] if kept else 0):
                kept = at + 1, place + 1, len(same), len(edited)
        at, place = at + 1, place + 1
    if kept is None or kept[3] > kept[2]:
        return None
    at, place, same, edited = kept[0], kept[1], same[: kept[2]], edited[: kept[3]]
    is_repeat = at == len(resent) and all(each.role == "assistant" for each in logged[place:])
    rank = (min(at, old) - len(edited), -len(edited), is_repeat, place - len(logged), start[0] == start[1])
    return Match(at, place, same, edited, rank)
