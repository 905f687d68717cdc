"""How one row of the extractor's table reads a clause."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from prebrief.pipeline.rules.facts import values as values
from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.fact import Finding

IMPORTANCE = {
    "health": 0.95,
    "identity": 0.9,
    "requirement": 0.85,
    "diet": 0.8,
    "note": 0.8,
    "location": 0.75,
    "decision": 0.7,
    "work": 0.7,
    "family": 0.65,
    "contact": 0.6,
    "possession": 0.5,
    "general": 0.5,
    "preference": 0.45,
}
_LESS_SURE = {"preference": 0.8, "possession": 0.8, "decision": 0.85, "requirement": 0.85}
_CHOICE = re.compile(r"\((?:\?P<\w+>|\?=)?([^()]*)\)")


class Rule(NamedTuple):
    opening: str
    """A pattern of plain words and choices alone, so that its phrases can be listed."""
    reader: Callable[[str], str | None]
    """Reads the group `v`, or else all that follows the match."""
    text: str
    filed: str
    """The category, and after a space the key. With `{each}`, every member of a list becomes its own fact."""
    then: str = ""
    """Any pattern, which must follow the opening."""
    further: tuple["Rule", ...] = ()
    """For a second fact straight after the value, as in "a nurse at Mercy"."""

    def read(self, clause: str) -> list[Finding]:
        match = _compiled(self.opening, self.then).match(clause)
        if not match:
            return []
        groups = {name: (text or "").lower() for name, text in match.groupdict().items()}
        rest = clause[match.end() :]
        value = self.reader(match["v"] if "v" in groups else rest)
        if not value:
            return []
        members = values.items(value) if "{each}" in self.filed else [value]
        found = [self._finding(member, groups) for member in members]
        after = rest if "v" in groups else rest.partition(value)[2]
        return found + next(filter(None, (rule.read(after) for rule in self.further)), [])

    def _finding(self, value: str, groups: dict[str, str]) -> Finding:
        subject = sentences.subject_of(value)
        category, _, key = self.filed.format_map(groups | {"each": subject, "v": subject}).partition(" ")
        text = self.text.format_map(groups | {"v": value})
        return finding(text[0].upper() + text[1:], category, key or None)


def finding(text: str, category: str, key: str | None) -> Finding:
    return Finding(text, category, key, IMPORTANCE[category], _LESS_SURE.get(category, 0.9))


@cache
def phrases(opening: str) -> frozenset[str]:
    """Every text that an opening matches."""
    choice = _CHOICE.search(opening)
    if not choice:
        return frozenset([opening])
    before, after = opening[: choice.start()], opening[choice.end() :]
    return frozenset().union(*(phrases(before + option + after) for option in choice[1].split("|")))


@cache
def _compiled(opening: str, then: str) -> re.Pattern[str]:
    return re.compile(opening + then, re.I)
