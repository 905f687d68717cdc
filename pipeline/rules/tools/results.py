"""A tool's result in fewer tokens: shortened by its structure, folded to a line, or read back in part."""

import re
from collections.abc import Collection, Sequence

from prebrief.pipeline.rules.recall.terms import bounded
from prebrief.pipeline.rules.text.escapes import with_characters
from prebrief.pipeline.rules.text.markup import escape, one_line
from prebrief.pipeline.rules.text.sentences import clipped
from prebrief.pipeline.rules.text.stop_words import COMMON_WORDS
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.rules.tools import identifiers
from prebrief.pipeline.rules.tools.shorten_json import Values
from prebrief.pipeline.rules.tools.shorten_lines import Lines
from prebrief.pipeline.rules.tools.structure import FAILURE, items_of, lines_of, parsed
from prebrief.schemas.base import storable
from prebrief.schemas.errors import InputError

MOST_CHARACTERS_A_TOKEN = 24
"""A text of more characters than this for each token of its room is not counted: it will hardly fit."""

_TRIES, _FEW_LINES, _MOST_NAMES, _READ_FOR_NAMES = 8, 4, 60, 2000
_OPENING, _FAILING_LINE, _IDENTIFIERS = 60, 160, 32
_NAME = re.compile(r"\w[\w@./-]+\w")
_NOTE_TOKENS = 40


def names_in(said: Sequence[str]) -> frozenset[str]:
    """What these messages may be pointing at in a result: identifiers first, and the newest message's first."""
    texts = [bounded(text, _READ_FOR_NAMES) for text in reversed(said)]
    found = [name.lstrip("#") for text in texts for name in identifiers.in_text(text)][: _MOST_NAMES // 2]
    found += [name for text in texts for name in _NAME.findall(text.lower()) if name not in COMMON_WORDS]
    return frozenset(list(dict.fromkeys(name.lower() for name in found))[:_MOST_NAMES])


def shortened(text: str, tokens: int, counter: TokenCounter, names: Collection[str] = (), handle: str = "") -> str:
    """Never more than `tokens`, as a request prints it."""
    most = tokens * MOST_CHARACTERS_A_TOKEN
    if len(text) <= most and counter.text(escape(text)) <= tokens:
        return text
    how, value = _how(handle), parsed(text)
    shape = Values(value, names) if value else Lines(text, names)
    characters, best = tokens * 3, ""
    for attempt in range(_TRIES if value or len(lines_of(text[:most])) > _FEW_LINES else 0):
        short = storable(shape.within(characters, how))
        size = counter.text(escape(short)) if len(short) <= most else 2 * tokens
        if size <= tokens and len(short) <= len(best):
            break
        best = short if size <= tokens else best
        if best and (attempt > 1 or tokens * 0.85 < size <= tokens):
            break
        characters = int(characters * min(2, (0.95 - 0.05 * attempt) * tokens / max(1, size)))
    if best:
        return best
    note = f"\n[{len(text):,} characters in all{how}]" if handle or len(text) > most else ""
    note = note if counter.text(note) * 2 < tokens else ""
    return (shorten(escape(bounded(text, most)), tokens - counter.text(note), counter) or "…") + note


def folded(text: str, tokens: int, handle: str, known: Collection[str]) -> str:
    """One line. The identifiers that are `known` stand in its call."""
    value = parsed(text)
    if value:
        listed = identifiers.printed(identifiers.grouped(text, _IDENTIFIERS, known))
        count = f"{len(value):,} items" if isinstance(value, list) else ""
        said = [count, listed or one_line(text[:_OPENING]) + "…"]
    else:
        opening = clipped(one_line(text[: 4 * _OPENING].strip().partition("\n")[0]), _OPENING)
        lines = [] if (failure := FAILURE.search(text)) is None else [_line_at(text, failure.start())]
        said = list(dict.fromkeys([opening, *lines]))
        known = {*known, *identifiers.in_text(" ".join(said))}
        said.append(identifiers.printed(identifiers.grouped(text, _IDENTIFIERS, known)))
    return storable(f"[folded from {tokens:,} tokens{_how(handle)}] " + " | ".join(filter(None, said))).strip()


def _line_at(text: str, place: int) -> str:
    start = max(text.rfind("\n", 0, place) + 1, place - _FAILING_LINE // 2)
    return one_line(text[start : start + _FAILING_LINE].partition("\n")[0])


def _how(handle: str) -> str:
    return f"; read handle {handle}" if handle else ""


def read_back(text: str, tokens: int, counter: TokenCounter, search: str, start: int | None, end: int | None) -> str:
    """The lines in a range that match a search, numbered, with a last line that says where to go on."""
    lines = list(map(storable, items_of(value))) if (value := parsed(text)) else lines_of(with_characters(text))
    first, last = max(1, start or 1), min(len(lines), end or len(lines))
    if first > last:
        raise InputError(f"The result has lines 1-{len(lines)}, and none of them is in that range.")
    wanted: Sequence[int] = range(first - 1, last)
    if search := search.strip():
        wanted = _matching(lines, wanted, search.casefold(), around=0 if value else 1)
        if not wanted:
            return f"Nothing in lines {first}-{last} of {len(lines)} matches."
    shown, room = list[str](), tokens - _NOTE_TOKENS
    for at in wanted:
        line = f"{at + 1}: {lines[at]}"
        line = line if shown else shorten(line, max(room, _NOTE_TOKENS) - 1, counter)
        if (room := room - counter.text(escape(line) + "\n")) < 0 and shown:
            return "\n".join([*shown, f"[There is more. Go on with start={at + 1}; there are {len(lines)} lines.]"])
        shown.append(line)
    return "\n".join([*shown, f"[That is all that was asked for; there are {len(lines)} lines.]"])


def _matching(lines: Sequence[str], among: Sequence[int], search: str, around: int) -> list[int]:
    """The phrase; or else the most of its words. It is never a pattern, which could take any time."""
    lowered, words = {at: lines[at].casefold() for at in among}, search.replace("|", " ").split()[:12]
    found = [at for at, line in lowered.items() if search in line]
    if not found:
        counts = {at: sum(word in line for word in words) for at, line in lowered.items()}
        best = 1 if "|" in search else max(1, *counts.values())
        found = [at for at, count in counts.items() if count >= best]
    steps = range(-around, around + 1) if len(found) <= 20 else [0]
    return sorted({at + step for at in found for step in steps if at + step in lowered})
