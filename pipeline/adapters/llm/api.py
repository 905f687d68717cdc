"""The seam between the client and each API, and what their adapters share.

Compatible servers leave fields out and bend their types, so little is taken for granted in an answer.
"""

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import orjson

from prebrief.schemas.base import MAX_NAME_LENGTH, Json, digest, storable
from prebrief.schemas.completion import Ending, FailureKind, Usage
from prebrief.schemas.request_formats.reasoning import INLINE
from prebrief.schemas.settings.llm import LlmSettings

Outcome = Literal["whole"] | Ending | FailureKind

# A chat template can end with the opening tag, so that the model writes only the closing one.
_THOUGHT_CLOSED = re.compile(r"((?:(?!<think>|```).)*?)(?:\n</think>|</think>\n)\s*", re.DOTALL)
_THOUGHT = re.compile(r"\s*(?:<(think|thinking|thought)>|\[THINK\])(.*?)(?:</\1>|\[/THINK\]|\Z)\s*", re.DOTALL)
_OPENINGS = ("<think>", "<thinking>", "<thought>", "[THINK]")
_LONGEST_TAG = 11


class Call(NamedTuple):
    request: Json
    """In the canonical form, or for Anthropic in its own."""
    max_tokens: int | None = None
    cache: bool = True
    may_use_tools: bool = True
    """Without it the tools stay listed, so that the opening holds."""
    keeps_unknown: bool = False
    """Blocks that we do not know, such as a server tool's, go back with their message."""


class Answer(NamedTuple):
    text: str
    calls: list[Json]
    reasoning: Json
    """What must go back beside the message."""
    stop: str | None
    outcome: Outcome
    usage: Usage
    refusal: str = ""


class Api(Protocol):
    SDK: str
    PATH: str

    def body(self, settings: LlmSettings, call: Call) -> Json:
        """The request's fields, but for the model."""

    def read(self, settings: LlmSettings, call: Call, body: Json) -> Answer: ...


def options_for(settings: LlmSettings, call: Call) -> Json:
    need_tools = () if call.request.get("tools") else ("tool_choice", "parallel_tool_calls")
    return {key: value for key, value in settings.options.items() if key not in need_tools}


def with_options(rendered: Json, options: Json) -> Json:
    """An option adds to a table or list of ours, so that setting a cache's lifetime does not undo its mode."""
    fields = rendered | options
    for name in rendered.keys() & options.keys():
        ours, theirs = rendered[name], options[name]
        if isinstance(ours, dict) and isinstance(theirs, dict):
            fields[name] = ours | theirs
        elif isinstance(ours, list) and isinstance(theirs, list) and theirs:
            fields[name] = ours + [each for each in theirs if each not in ours]
    return fields


def outcome_of(stop: object, outcomes: Mapping[Outcome, str]) -> Outcome:
    """An ending that no list has may have cut the answer off, so it is not taken for a whole one."""
    # Gemini gives its own reason after a colon.
    word = str(stop or "").lower().partition(":")[0]
    return next((name for name, words in outcomes.items() if word in words.split()), "fatal") if word else "whole"


def without_thought(text: str) -> tuple[str, Json]:
    """A reply, and the reasoning that a model wrote at its start."""
    thoughts, end = [], 0
    while found := _THOUGHT.match(text, end):
        thoughts.append(found[2])
        end = found.end()
    if not thoughts and "</think>" in text and (found := _THOUGHT_CLOSED.match(text)):
        thoughts, end = [found[1]], found.end()
    return text[end:], {INLINE: "\n".join(thoughts)} if thoughts else {}


class Spoken:
    """Gives a streamed reply as `without_thought` will leave it, in pieces that can be stored."""

    def __init__(self) -> None:
        self._held, self._is_opening = "", True

    def add(self, piece: str) -> str:
        text = self._held + piece
        while self._is_opening and (found := _THOUGHT.match(text)):
            if found.end() == len(text):
                # Of the thought, only what may begin its closing tag is kept, so that none is read twice.
                self._held = text[: found.start(2)] + text[max(found.start(2), found.end(2) - _LONGEST_TAG) :]
                return ""
            text = text[found.end() :]
        self._is_opening = self._is_opening and any(tag.startswith(text.lstrip()) for tag in _OPENINGS)
        # The second half of a surrogate pair may come with the next piece.
        end = 0 if self._is_opening else len(text) - ("\ud800" <= text[-1:] <= "\udbff")
        self._held = text[end:]
        return storable(text[:end])


def number(fields: Json | None, name: str) -> int:
    value = (fields or {}).get(name)
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


def calls_from(given: Sequence[tuple[Any, Any, Any]]) -> list[Json]:
    """From each id, name and arguments, a call that an event can hold."""
    calls: dict[str, Json] = {}
    for wanted, name, arguments in given:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise ValueError("a tool call has no name")
        call_id = storable(wanted) if isinstance(wanted, str) else ""
        if not 0 < len(call_id) <= MAX_NAME_LENGTH or call_id in calls:
            call_id = digest(uuid.uuid4(), length=9)
        text = arguments if isinstance(arguments, str) else orjson.dumps(arguments or {}).decode()
        function = {"name": storable(name), "arguments": storable(text) or "{}"}
        calls[call_id] = {"id": call_id, "type": "function", "function": function}
    return list(calls.values())
