"""The extractor's table arranged for speed: a test that most messages fail at once, and the rules by opening."""

import re
from collections.abc import Iterable
from functools import cache

from prebrief.pipeline.rules.facts.clauses import FILLERS
from prebrief.pipeline.rules.facts.rule import Rule, phrases
from prebrief.pipeline.rules.facts.table import RULES, UNOPENED
from prebrief.pipeline.rules.text import sentences

_GATE_WORDS = 4
_NO_PRONOUN = r"\b(?! ?(?:it|that|this|you|your|how|them|what)\b)"
_SPELLINGS = {
    "am": "a?m",
    "are": "a?re",
    "have": "(?:ha)?ve",
    "will": "(?:wi)?ll",
    "is": "i?s",
    "us": "u?s",
    "do": "don?",
    "not": "(?:no)?t",
    "cannot": "can(?:no| )?t",
}
# A bare "I am" would let half of all messages in. Its rules want a name or an age, which this finds.
_BARE_I_AM = re.compile(r"m [A-Z1-9]")


def may_state(text: str) -> bool:
    return bool(_gate().search(sentences.spaced(f" {text} ")) or _BARE_I_AM.search(text))


def rules_for(clause: str) -> list[Rule]:
    table = _by_opening()
    return table.get(" ".join(clause.lower().split(" ", 2)[:2]), table[""])


@cache
def _by_opening() -> dict[str, list[Rule]]:
    table: dict[str, list[Rule]] = {}
    for rule in RULES:
        for opening in {" ".join(phrase.split()[:2]) for phrase in phrases(rule.opening)}:
            table.setdefault(opening, []).append(rule)
    return table


@cache
def _gate() -> re.Pattern[bytes]:
    listed = phrases(UNOPENED).union(*(phrases(rule.opening) for rule in RULES)) - {"", "i am "}
    tree = _tree(sentences.spaced(phrase).decode().split()[:_GATE_WORDS] for phrase in listed)
    return re.compile(f" {tree}{_NO_PRONOUN}".encode())


def _tree(sequences: Iterable[list[str]]) -> str:
    """A pattern that shares common openings, since `re` tries alternatives one by one."""
    branches: dict[str, list[list[str]]] = {}
    for words in sequences:
        if not words:
            return ""
        branches.setdefault(words[0], []).append(words[1:])
    options = []
    for word, rests in sorted(branches.items()):
        rest = _tree(rests)
        fillers = f"(?:(?:{FILLERS}) )*" if word in ("i", "we", "am", "are", "have", "will") and rest else ""
        options.append(f"{_SPELLINGS.get(word, word)} ?{fillers}{rest}")
    return f"(?:{'|'.join(options)})"
