"""Which of a user's facts a later message of theirs speaks of."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from prebrief.pipeline.rules.facts.changes import NEWEST, Force
from prebrief.pipeline.rules.facts.naming import Names, names_of, stems_said
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.corrections import looks_like_correction
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.pipeline.rules.text.secrets import holds_secret
from prebrief.schemas.fact import Fact

LONGEST = 240
MOST_FACTS = 8
_A_DAY = 86_400

_DENIES = re.compile(
    r"n't|\b(?:no|not|never|left|leaving|quit|resigned|fired|laid off|retired|moved|sold|died|passed away|lost|stopped"
    r"|gave|birth|divorc\w+|outgr\w+|former|ex|não|pas|nicht|kein\w*|non|niet|не)\b|[不没沒]|ません|않"
)
_OF_THEMSELVES = re.compile(r"\b(?:i|i'm|i've|im|my|me|we|our)\b")
_FIGURES = (re.compile("@"), re.compile(r"\d"))


class Watched(NamedTuple):
    fact: Fact
    names: Names
    words: frozenset[str]


class Said(NamedTuple):
    about: str
    text: str
    force: Force


def watched(facts: Iterable[Fact]) -> dict[str, Watched]:
    """By key, the newest last."""
    found: dict[str, Watched] = {}
    for fact in facts:
        names, key = names_of(fact), fact.key or fact.id
        found.pop(key, None)
        found[key] = Watched(fact, names, names.value | names.topic)
    return found


def remarks_in(
    text: str, at: float, conversation: str, facts: dict[str, Watched], just_said: Callable[[], Collection[str]]
) -> list[Said]:
    """`just_said` gives the ids of the user's last messages in the conversation."""
    text = sentences.ends(text)
    words, is_correction = stems_said(text), len(text) <= 2 * LONGEST and looks_like_correction(text)
    near = {key: each for key, each in facts.items() if not words.isdisjoint(each.words)}
    if not (near or is_correction) or holds_secret(text):
        return []
    own = sentences.plain(without_pasted(text))
    told = [each for each in sentences.sentences(own) if not sentences.is_question(each) or looks_like_correction(each)]
    found: dict[str, Said] = {}
    for sentence in told:
        quoted = sentences.clipped(sentences.one_line(own if len(own) <= LONGEST // 2 else sentence), LONGEST)
        for key, force in _named(sentence, near):
            if key not in found or force >= found[key].force:
                found[key] = Said(key, quoted, force)
    if is_correction and told and not any(each.force == Force.CORRECTS for each in found.values()):
        quoted = sentences.clipped(sentences.one_line(own), LONGEST)
        found |= {key: Said(key, quoted, Force.CORRECTS) for key in _meant(own, at, conversation, facts, just_said())}
    return sorted(found.values(), key=lambda each: each.force)[-MOST_FACTS:]


def _named(sentence: str, near: dict[str, Watched]) -> Iterable[tuple[str, Force]]:
    words, lowered = stems_said(sentence), sentence.lower()
    force = Force.CORRECTS if looks_like_correction(sentence) else Force.DENIES if _DENIES.search(lowered) else None
    # Many languages need no pronoun.
    is_personal = bool(_OF_THEMSELVES.search(lowered)) or len(words) <= 4 or not sentence.isascii()
    for key, (_, names, _) in near.items():
        if words & names.telling or len(words & names.value) > len(names.value) / 2:
            yield key, force or (Force.TELLS if is_personal else Force.MENTIONS)
        elif words & names.topic and is_personal and len(words) <= 8:
            yield key, force or Force.MENTIONS


def _meant(text: str, at: float, conversation: str, facts: dict[str, Watched], just_said: Collection[str]) -> list[str]:
    """A correction that names nothing is about what was just said, or the last fact with a value of its shape."""
    here = {key: each.fact for key, each in facts.items() if each.fact.source_conversation == conversation}
    if meant := [key for key, fact in here.items() if fact.source_event in just_said]:
        return meant
    if len(text) > LONGEST // 2:
        return []
    if shape := next((each for each in _FIGURES if each.search(text)), None):
        recent = {key: each.fact for key, each in facts.items() if at - each.fact.valid_from.timestamp() < _A_DAY}
        return [key for key, fact in (recent | here).items() if shape.search(fact.text)][-1:]
    is_recent = any(at - each.fact.valid_from.timestamp() < _A_DAY for each in facts.values())
    return [NEWEST] if not just_said and is_recent and not sentences.is_question(text) else []
