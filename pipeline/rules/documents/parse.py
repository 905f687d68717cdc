"""A Markdown file as a document: its front matter, its line in a listing, and its passages."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import yaml

from prebrief.pipeline.rules.text.sentences import clipped, one_line
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.schemas.base import storable

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_A_KEY = re.compile(r"^[\w-]+[ \t]*:", re.MULTILINE)
_HEADING = re.compile(r"#{1,6}[ \t]+(.+)")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_LONGEST_DESCRIPTION = 200
_GAP = "[…]"


class Passage(NamedTuple):
    heading: str
    text: str


class Document(NamedTuple):
    name: str
    title: str
    description: str
    keywords: str
    text: str
    passages: tuple[Passage, ...]

    @property
    def label(self) -> str:
        """All that says what it is about."""
        return f"{self.name} {self.title} {self.description} {self.keywords}"


def parse(name: str, text: str) -> Document:
    """Raises ValueError if the front matter cannot be read."""
    text = storable(re.sub(r"\r{1,3}\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a\x00")))
    front: dict[str, object] = {}
    if (found := _FRONT_MATTER.match(text)) and _A_KEY.search(found[1]):
        front, text = _front_matter(found[1]), text[found.end() :]
    text = text.strip()
    passages = _passages(text)
    title = _words(front.get("title") or front.get("name")) or next((each.heading for each in passages), "").lstrip(
        "# "
    )
    opening = passages[0].text if passages else ""
    description = _words(front.get("description")) or ". ".join(filter(None, (title, one_line(opening[:1000]))))
    keywords = " ".join(_words(front.get(key)) for key in ("keywords", "tags"))
    return Document(name, title, clipped(description, _LONGEST_DESCRIPTION), keywords, text, passages)


def excerpt(document: Document, scores: Sequence[float], tokens: int, counter: TokenCounter) -> str:
    """The passages that score best, in their own order and under their headings, with the gaps marked."""
    passages, room, kept = document.passages, tokens, list[int]()
    best_first = sorted(range(len(passages)), key=lambda place: -scores[place])
    for place in best_first:
        cost = counter.text("\n\n".join((_GAP, *passages[place], "")))
        if cost <= room:
            room -= cost
            kept.append(place)
        elif not kept:
            return shorten("\n\n".join(passages[place]).strip(), tokens, counter)
    blocks, heading, expected = [], "", 0
    for place in sorted(kept):
        blocks += [_GAP] if place != expected else []
        blocks += [passages[place].heading] if passages[place].heading != heading else []
        blocks.append(passages[place].text)
        heading, expected = passages[place].heading, place + 1
    return "\n\n".join(blocks + ([_GAP] if expected < len(passages) else []))


def _front_matter(text: str) -> dict[str, object]:
    try:
        # This loader makes only strings, lists and dicts, so "title: No" stays a word.
        loaded = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        loaded = _as_typed(text)
    if not isinstance(loaded, dict):
        raise ValueError('its front matter is not valid YAML. Write each line as name: "value"')
    return {str(key).lower(): value for key, value in loaded.items()}


def _as_typed(text: str) -> dict[str, str] | None:
    """YAML refuses `description: Refunds: how long they take`, which can mean only one thing."""
    lines = [line for line in text.split("\n") if line.strip()]
    if not all(_A_KEY.match(line) for line in lines):
        return None
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _words(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return storable(one_line(", ".join(each for each in values if isinstance(each, str))))


def _passages(text: str) -> tuple[Passage, ...]:
    """Paragraphs, each with the heading above it. A code block is never divided."""
    passages: list[Passage] = []
    lines: list[str] = []
    heading = fence = ""
    for line in [*text.split("\n"), None]:
        is_heading = line is not None and not fence and _HEADING.match(line) is not None
        if line is None or is_heading or not (fence or line.strip()):
            passages += [Passage(heading, "\n".join(lines))] if lines else []
            lines, heading = [], line if line and is_heading else heading
            continue
        lines.append(line)
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
    return tuple(passages)
