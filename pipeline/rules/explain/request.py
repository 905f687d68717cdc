"""Read a finished request back: its messages as text, its summary, and the opening that it shares with another."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from prebrief.pipeline.rules.text import markup
from prebrief.schemas.base import Json
from prebrief.schemas.request_formats.canonical import system_prompt

_HEADING = re.compile(r"[\[(]#(\d+)(?:-(\d+))?[,\])]")
_LINE = re.compile(r"#(\d+) ")


class Passage(NamedTuple):
    """One message of a request, or its tools."""

    role: str
    text: str


class SummaryRead(NamedTuple):
    lines: dict[int, str]
    headings: list[tuple[int, int, str]]
    account: list[str]
    """What a model wrote, in place of the ordinary lines."""

    def heading_of(self, seq: int) -> str | None:
        return next((text for first, last, text in self.headings if first <= seq <= last), None)


def passages_of(request: Json) -> list[Passage]:
    """In the order in which a prompt cache reads them, for a request of either form."""
    passages = []
    if tools := request.get("tools"):
        plain = [{key: value for key, value in tool.items() if key != "cache_control"} for tool in tools]
        passages.append(Passage("tools", "\n".join(orjson.dumps(tool).decode() for tool in plain)))
    if "system" in request:
        passages.append(Passage("system", system_prompt(request)))
    return passages + [Passage(each["role"], _text_of(each)) for each in request.get("messages", ())]


def _text_of(message: Json) -> str:
    content = message.get("content")
    return content if isinstance(content, str) and "tool_calls" not in message else "\n".join(_texts(message))


def _texts(message: Json) -> Iterator[str]:
    content = message.get("content") or []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_use":
            yield f"→ {block['name']}({orjson.dumps(block['input']).decode()})"
        else:
            yield from _texts(block) if block.get("content") else [block.get("text") or f"({block['type']})"]
    for call in message.get("tool_calls") or ():
        yield f"→ {call['function']['name']}({call['function']['arguments']})"


def repeated_share(earlier: Json, later: Json) -> float:
    """How much of the later request, in characters, is an opening that the earlier one had too."""
    old, new = ("".join(f"{role}\n{text}\n" for role, text in passages_of(each)) for each in (earlier, later))
    shared = bisect_left(range(1, len(new) + 1), True, key=lambda length: not old.startswith(new[:length]))
    return shared / len(new) if new else 0.0


def summary_in(request: Json) -> SummaryRead:
    """What the model really saw, which the join may have condensed from the stored summary."""
    read = SummaryRead({}, [], [])
    for row in _summary_text(request).split("\n"):
        if line := _LINE.match(row):
            read.lines[int(line[1])] = row
        elif heading := _HEADING.match(row):
            read.headings.append((int(heading[1]), int(heading[2] or heading[1]), row))
        elif row.startswith("> "):
            read.account.append(row[2:])
    return read


def _summary_text(request: Json) -> str:
    _, found, rest = system_prompt(request).rpartition(markup.section_open("summary"))
    if found:
        return rest.partition(markup.SECTION_CLOSE.strip())[0]
    first = next((text for role, text in passages_of(request) if role == "assistant"), "")
    return first.removeprefix(markup.SUMMARY_OPEN).partition("]")[0] if first.startswith(markup.SUMMARY_OPEN) else ""
