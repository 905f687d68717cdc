"""What a test has the model say, and how much of it fits in the request's limit."""

import json
from dataclasses import dataclass
from typing import NamedTuple

_THOUGHT = "Let me work out what is being asked."
_REFUSAL = "I can't help with that."


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: tuple = ()
    """Each is a name, then a dict of arguments or their raw text, then the call's id if it matters."""
    thinking: str | None = None
    """By default, a model that reasons has one short thought and hides its text. With "" it has none."""
    input_tokens: int | None = None
    """With the cached ones. By default, what the server measures."""
    cached_tokens: int | None = None
    """By default, what the server's cache holds, unless `input_tokens` is given."""
    delay: float = 0
    stop: str | None = None
    """"length", "refusal" or "content_filter", which each API says in its own way, or any word of one API: a finish
    reason, a stop reason, or a response's status, incomplete reason or error code."""
    refusal: str | None = None
    """The words of a refusal, which comes after `text`."""
    reasoning_tokens: int | None = None
    """What the thinking takes of the limit. By default, its measure."""
    inline: bool = False
    """Whether the thinking opens the text, between <think> tags."""


class Usage(NamedTuple):
    input: int
    """With those read from the cache and written to it."""
    cache_read: int
    cache_written: int
    output: int
    """With the reasoning."""
    reasoning: int


class Said(NamedTuple):
    number: int
    thinking: str | None
    is_thinking_shown: bool
    text: str
    calls: list
    """Triples of a name, the arguments' text, and an id or None."""
    stop: str | None
    refusal: str | None
    usage: Usage


def say(reply, number, *, thinks, limit, use, measure):
    thinking = (_THOUGHT if reply.thinking is None and (thinks or reply.reasoning_tokens) else reply.thinking) or ""
    text = reply.text
    if reply.inline:
        thinking, text = "", f"<think>{thinking}</think>\n\n{text}"
    room = _Room(limit, measure)
    thinking = room.take(thinking, reply.reasoning_tokens)
    reasoning = room.used
    text = room.take(text)
    calls = []
    for name, given, *chosen in reply.tool_calls:
        if room.take(name) == name:
            arguments = room.take(given if isinstance(given, str) else json.dumps(given))
            calls.append((name, arguments, chosen[0] if chosen else None))
    stop = "length" if room.ran_out else reply.stop or ("refusal" if reply.refusal else None)
    if reply.input_tokens is not None:
        use = (reply.input_tokens, 0, 0)
    if reply.cached_tokens is not None:
        use = (use[0], reply.cached_tokens, 0)
    return Said(
        number=number,
        thinking=thinking if reasoning else None,
        is_thinking_shown=reply.thinking is not None,
        text=text,
        calls=calls,
        stop=stop,
        refusal=(reply.refusal or _REFUSAL) if stop == "refusal" else None,
        usage=Usage(*use, max(room.used, 1), reasoning),
    )


class _Room:
    def __init__(self, limit, measure):
        self.limit, self.measure = limit, measure
        self.used, self.ran_out = 0, False

    def take(self, text, tokens=None):
        tokens = self.measure(text) if tokens is None else tokens
        if self.limit is not None and self.used + tokens > self.limit:
            left = self.limit - self.used
            text, tokens, self.ran_out = text[: len(text) * left // tokens], left, True
        self.used += tokens
        return text
