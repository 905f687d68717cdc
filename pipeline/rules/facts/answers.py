"""A short answer as the statement that it makes: "Which city do you live in?" and "Porto" say "I live in Porto"."""

import re
from collections.abc import Sequence

from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.event import Message

LONGEST_ANSWER = 5
"""Words."""

_QUESTIONS = [
    (
        re.compile(
            rf"(?:^|[,:;] |^(?:and|so|now) )(?:{question})(?: (?:now|again|currently|these days|at the moment))?\?$"
        ),
        said,
    )
    for question, said in (
        (r"what(?:'s| is| are) your (?P<what>[\w' -]{2,30}?)", "My {what} is {answer}."),
        (
            r"(?:may|can|could) i (?:have|get|ask|take) your (?P<what>[\w -]{2,30}?)(?:, please)?",
            "My {what} is {answer}.",
        ),
        (r"where do you (?:currently )?live|where are you (?:based|located)", "I live in {answer}."),
        (
            r"(?:in )?(?:which|what) (?:city|town|country|state) (?:do you live|are you based)(?: in)?",
            "I live in {answer}.",
        ),
        (r"where do you work", "I work at {answer}."),
        (r"where are you from", "I am from {answer}."),
        (r"how old are you", "I am {answer} years old."),
        (r"what (?:should|can|shall) i call you", "My name is {answer}."),
        (r"(?:do you have )?any (?:\w+ )?allergies", "I am allergic to {answer}."),
        (
            r"(?:which|what|who)(?: \w+){0,2}? do you (?P<what>(?!think|want|mean|need|like)\w+(?: at| for| in)?)",
            "I {what} {answer}.",
        ),
        (r"what are you (?P<what>\w+(?: to)?)", "I am {what} {answer}."),
    )
]
_LEAD = re.compile(r"^(?:(?:yes|yeah|well|oh|um|sure|just|only|in|at|for|from|to|it's|it is)\b[, ]+)+", re.I)
_EVADES = re.compile(
    r"\b(?:no|not|none|nope|nah|never|nothing|nowhere|yes|yeah|ok|okay|why|what|guess|skip|pass|secret|private|rather"
    r"|maybe|idk|dunno|sorry|thanks|hi|hello|later|stop|cancel|help|i|you|my|it)\b|n't|[?？]",
    re.I,
)


def question_in(before: Sequence[Message]) -> str:
    """What the assistant has just asked."""
    last = before[-1] if before else None
    said = sentences.sentences(sentences.ends(last.text))[-3:] if last and last.role == "assistant" else []
    return sentences.clipped(" ".join(filter(sentences.is_question, said)), 400)


def may_answer(text: str) -> bool:
    return len(text) < 80 and text.count(" ") < LONGEST_ANSWER and not _EVADES.search(_LEAD.sub("", text.strip()))


def statement(question: str, text: str) -> str:
    """Empty unless it is one question, and about the user."""
    answer = _LEAD.sub("", sentences.plain(text).strip()).rstrip(".!").removesuffix(" years old")
    if question.count("?") == 1 and may_answer(text):
        for pattern, said in _QUESTIONS:
            if match := pattern.search(sentences.plain(question).lower()):
                return said.format(answer=answer, **match.groupdict())
    return ""
