"""What a message is like, whatever the query: who it speaks of, and what sort of answer it could be."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.recall.english import FIRST_PERSON, NUMBERS, SMALL_TALK, TIME_WORDS
from prebrief.pipeline.rules.recall.stances import states_a_stance
from prebrief.pipeline.rules.recall.terms import term
from prebrief.pipeline.rules.recall.vectors import Array
from prebrief.pipeline.rules.text.corrections import looks_like_correction

QUESTION_MARKS = ("?", "？", "؟")

_LONGEST_CORRECTION, _LONGEST_STANCE = 400, 1000
_NAME = re.compile(r" (?<=[a-z] )[A-Z][A-Za-z]")
_QUANTITIES = frozenset(NUMBERS) - {"one"} | {"twice", "second", "third", "couple", "few", "dozen"}


class Traits(NamedTuple):
    """Counts, with one row for each message."""

    substance: Array
    """Words that are neither stop words nor small talk."""
    first_person: Array
    times: Array
    quantities: Array
    questions: Array
    ends_asking: Array
    names: Array
    corrects: Array
    """It sounds as if it takes something back."""
    stance: Array
    """Its author says what they like, avoid or cannot have."""


def traits(texts: Sequence[str], words: Sequence[str], spoken: Array, owner: Array) -> Array:
    """A column of bytes for each trait. `spoken` numbers the `words` as they occur, and `owner` says in which text."""
    flags = np.array([_flags(word) for word in words], bool).reshape(-1, 4)
    of_words = [np.bincount(owner[flag[spoken]], minlength=len(texts)) for flag in flags.T]
    of_texts = [
        (
            "?" in text or "？" in text or "؟" in text,
            text.rstrip().endswith(QUESTION_MARKS),
            len(_NAME.findall(text)) + text.count('"') // 2,
            len(text) <= _LONGEST_CORRECTION and looks_like_correction(text),
            len(text) <= _LONGEST_STANCE and states_a_stance(text),
        )
        for text in texts
    ]
    return np.asarray(np.minimum(np.column_stack([*of_words, np.array(of_texts, int).reshape(-1, 5)]), 255), np.uint8)


def _flags(word: str) -> tuple[bool, ...]:
    has_substance = word not in SMALL_TALK and term(word) is not None
    return has_substance, word in FIRST_PERSON, word in TIME_WORDS, word in _QUANTITIES or word.isdigit()
