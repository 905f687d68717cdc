"""Breakpoints on OpenAI's two APIs. From GPT-5.6 on, the cache is written and read only where a request says."""

from collections.abc import Sequence

from prebrief.schemas.base import Json
from prebrief.schemas.request_formats.canonical import system_parts
from prebrief.schemas.request_formats.families import Family
from prebrief.schemas.request_formats.media import parts_in


def cache_options(family: Family) -> Json:
    """The default also writes the newest message, at a higher price, and no later request repeats that."""
    return {"prompt_cache_options": {"mode": "explicit"}} if family.is_from("gpt", 5, 6) else {}


def with_breakpoints(messages: Sequence[Json], part_type: str) -> list[Json]:
    """At most four. One on an assistant's message does nothing, and a read finds only one that is sent again."""
    roles = [message["role"] for message in messages]
    asked = [n for n, role in enumerate(roles) if role == "user"] or [0]
    ends = [n for n, role in enumerate(roles) if role in ("user", "tool") and roles[n + 1 : n + 2] != ["tool"]]
    # The newest user message holds a block that the next turn's will not. Within a tool loop, that block stays.
    rounds = [n for n in ends if n > asked[-1]]
    chosen = [n for n in ends if n < asked[-1]][-1:]
    chosen += rounds[-2:] or [n for n in ends if len(asked) > 1 and n < asked[-2]][-1:]
    marked = list(messages)
    for n in chosen + ([0] if roles[:1] == ["system"] else []):
        *files, words = parts_in(marked[n]) or [{"text": marked[n]["content"]}]
        texts = system_parts(words["text"]) if roles[n] == "system" else [words["text"]]
        first, *others = ({"type": part_type, "text": text} for text in texts)
        marked[n] = marked[n] | {
            "content": [*files, first | {"prompt_cache_breakpoint": {"mode": "explicit"}}, *others]
        }
    return marked
