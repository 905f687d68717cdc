"""What a message is like, whatever the query: who it speaks of, and what sort of answer it could be."""

import re
from typing import Generic, NamedTuple, TypeVar

from prebrief.pipeline.rules.recall.english import BASE_FORMS, FIRST_PERSON, NUMBERS, TIME_WORDS

QUESTION_MARKS = "?？؟"

_NAME = re.compile(r"(?<=[a-z] )[A-Z][A-Za-z]|\"[A-Z]")
_DIGIT = re.compile(r"\d")
_QUANTITIES = frozenset(NUMBERS) - {"one"} | {"twice", "second", "third", "couple", "few", "dozen"}
_MOST = 255

Count = TypeVar("Count")


class Traits(NamedTuple, Generic[Count]):
    """Counts that each fit a byte: of one message, or as columns, of many."""

    first_person: Count
    questions: Count
    ends_asking: Count
    times: Count
    quantities: Count
    names: Count
    past: Count


def traits(text: str, words: list[str]) -> Traits[int]:
    counts = (
        sum(map(FIRST_PERSON.__contains__, words)),
        sum(map(text.count, QUESTION_MARKS)),
        text.rstrip().endswith(tuple(QUESTION_MARKS)),
        len(TIME_WORDS.intersection(words)),
        len(_QUANTITIES.intersection(words)) + bool(_DIGIT.search(text)),
        len(_NAME.findall(text)),
        sum(word in BASE_FORMS or word.endswith("ed") for word in words),
    )
    return Traits(*(min(int(count), _MOST) for count in counts))
