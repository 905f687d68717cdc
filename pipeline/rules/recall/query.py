"""Reading the new message: what it looks for, and how much it wants from the past."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from prebrief.pipeline.rules.recall import english
from prebrief.pipeline.rules.recall.periods import Period, named_periods
from prebrief.pipeline.rules.recall.segment import Author
from prebrief.pipeline.rules.recall.stances import wants_advice
from prebrief.pipeline.rules.recall.terms import Term, bounded, fold, term, terms, words
from prebrief.pipeline.rules.recall.traits import QUESTION_MARKS

READ_CHARACTERS = 4000
MAX_TERMS = 128
FRAME_WEIGHT = 0.25
BACKGROUND_WEIGHT = 0.7
FOLLOW_UP_WEIGHTS = (0.5, 0.5, 0.25, 0.25)
"""Of the messages before a follow-up, nearest first."""

SENTENCE_END = re.compile(r"(?<=[.!?؟])(?<!\b\w\.)(?<!\b(?:dr|mr|ms|st|vs)\.)\s+|(?<=[。！？])|\n+")
_OPENS_ASKING = re.compile(
    r"\W*(?:(?:and|so|but|ok|okay|hey|hi|please|also|in|on|at|for|to|from|with)\W+)*"
    r"(?:(?:what|when|where|which|who|whose|why|how)(?:'?s)?\b(?! an? )"
    r"|(?:do|does|did|is|are|was|were|can|could|should|would|will|have|has) (?:i|we|you|my|our|the|there)\b"
    r"|(?:does|did|has|is|would) (?!an? |some|be |love|like)|i(?:'m| am| was)? (?:just )?wonder|i (?:need|want) to know"
    r"|(?:tell|list|show|give|find|name|summari[sz]e|recap|explain|describe|suggest|recommend|write|draft|plan|help|put"
    r"|make|send|print|compile)\b)|.*(?:什么|什麼|哪|多少|几[个次天点]|怎么|吗|嗎|谁|ですか|ますか|っけ|教えて|[까나]요|습니까|뭐|어디|언제"
    r"|อะไร|ไหน|ไหม|เมื่อไ|เท่าไ|ใคร)"
)
_LOOKS_BACK = re.compile(
    r"\b(?:remind me|(?:you|u) (?:remember|recall)|remember (?:when|what|that|the|my|how)|last time"
    r"|(?:i|you|we)(?:'ve| have| had)? (?:\w+ly )?"
    r"(?:said|told|mentioned|discussed|talked|decided|agreed|recommended|suggested)"
    r"|(?:previous|earlier|last) (?:conversation|chat|discussion)|as (?:discussed|agreed)|did (?:i|we))\b"
    r"|记得|之前|上次|覚えて"
)
_OWN_AFFAIRS = re.compile(
    r"\b(?:i|my|our|advice|tips|suggest\w*|recommend\w*|(?:any|some) ideas|do you think)\b|[我私僕]"
)
_ADDRESSEE = re.compile(r"(?<!can )(?<!could )\b(?:you|your|yours|u|ur|ya)\b")
_COUNTED_IN = re.compile(r"(?<=\bhow many )(?:day|week|month|year)s\b")
_CONTINUES = re.compile(r"\W*(?:and|but|so|also|then|what about|how about|what else)\b")
_YOUR_WORDS = re.compile(
    r"\byou(?:'ve| have| had)? (?:\w+ly )?(?:said|told|gave|wrote|made|\w{3,}ed)\b|\bdid you\b|\byour \w+"
    r"|\b(?:previous|earlier|last) (?:\w+ )?(?:conversation|chat|discussion)\b|\bwe (?:discussed|talked)\b"
)
_WANTS_TIME = re.compile(
    r"\bwhen (?:did|was|is|will|were|does|do|are)\b|\bhow long\b|\b(?:wh\w+|many) (?:year|month|da[yt]|week)"
)
_WANTS_NUMBER = re.compile(r"\bhow (?:many|much|long|old|often|big|far)\b")
_WANTS_NAME = re.compile(r"\b(?:where|who|which|names?|called|titled?)\b")
_WANTS_ALL = re.compile(
    r"\b(?:whole|entire|everything|all of|it all|so far|summari[sz]e|sum up|recap|the (?:full|complete|final))\b"
    r"|全部|完整|总结|まとめ|전체"
)


@dataclass(frozen=True)
class Query:
    text: str
    """With the messages before it, if it is a follow-up."""
    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    need: float
    """1 for a question or a reference to the past, 0 for a plain statement."""
    periods: tuple[Period, ...]
    now: float
    asker: Author | None
    about_asker: bool
    about_assistant: bool
    wants_time: bool
    wants_number: bool
    wants_name: bool
    wants_advice: bool
    wants_all: bool

    @property
    def is_empty(self) -> bool:
        return not self.terms and not (self.periods and self.need)


def read_query(
    text: str,
    now: datetime,
    *,
    before: Callable[[], Sequence[str]] = tuple,
    asker: Author | None = None,
    is_search: bool = False,
) -> Query:
    """`now` is in the user's zone, and `before` gives the texts that precede the message, oldest first."""
    text = bounded(text, READ_CHARACTERS)
    folded = fold(text)
    periods, undated = named_periods(folded, now)
    spoken = words(folded)
    weights, need = _weigh_sentences(_COUNTED_IN.sub("", undated))
    looks_back = is_search or bool(_LOOKS_BACK.search(folded))
    need = 1.0 if looks_back else need
    is_first_person = not english.FIRST_PERSON.isdisjoint(spoken)

    means_every_word = is_search or (need == 1 and is_first_person)  # "Who helped me?"
    if not means_every_word and all(found.word in english.SMALL_TALK for found in weights):
        weights = {}
    if need and _is_follow_up(folded, spoken, len(weights)):
        earlier = [bounded(previous, READ_CHARACTERS) for previous in before()[-len(FOLLOW_UP_WEIGHTS) :]]
        for previous, weight in zip(reversed(earlier), FOLLOW_UP_WEIGHTS, strict=False):
            borrowed = [found for found in dict.fromkeys(terms(previous)) if found.word not in english.SMALL_TALK]
            for found in borrowed[: MAX_TERMS // 4]:
                # A long answer lends many words, so each counts for less.
                weights.setdefault(found, weight * min(1.0, 8 / len(borrowed)) ** 0.5)
        text = "\n".join([*earlier, text])

    kept = _one_for_each_stem(weights)
    about_assistant = bool(_YOUR_WORDS.search(folded))
    return Query(
        text=text,
        terms=tuple(kept),
        weights=tuple(kept.values()),
        need=need,
        periods=tuple(periods[:8]),
        now=now.timestamp(),
        asker=asker,
        about_asker=is_first_person and not about_assistant,
        about_assistant=about_assistant,
        wants_time=bool(_WANTS_TIME.search(folded)),
        wants_number=bool(_WANTS_NUMBER.search(folded)),
        wants_name=bool(_WANTS_NAME.search(folded)),
        wants_advice=bool(need) and not looks_back and wants_advice(folded),
        wants_all=bool(need and _WANTS_ALL.search(folded)),
    )


def _weigh_sentences(folded: str) -> tuple[dict[Term, float], float]:
    """Each term's weight, and the need: roughly the share of the message that asks something."""
    sentences = [(sentence, terms(sentence)) for sentence in SENTENCE_END.split(folded) if sentence.strip()]
    weights: dict[Term, float] = {}
    asked = total = 0.0
    asks_for_help = False
    for sentence, found in sentences:
        asks = any(mark in sentence for mark in QUESTION_MARKS) or bool(_OPENS_ASKING.match(sentence))
        # However much background comes first, a question about one's own affairs is a question.
        asks_for_help |= asks and bool(_OWN_AFFAIRS.search(sentence) or _is_impersonal(sentence))
        size = 0.1 + sum(each.word not in english.SMALL_TALK for each in found)
        asked, total = asked + asks * size, total + size
        for each in found:
            weight = FRAME_WEIGHT if each.word in english.QUESTION_FRAME else 1.0 if asks else BACKGROUND_WEIGHT
            weights[each] = max(weight, weights.get(each, 0.0))
    return weights, 1.0 if asks_for_help else min(1.0, 1.25 * asked / max(total, 0.1))


def _is_impersonal(question: str) -> bool:
    """Unlike "How about you?" and "Anything new?", which only keep a chat going."""
    return len(words(question)) > 5 and not _ADDRESSEE.search(question)


def _is_follow_up(folded: str, spoken: list[str], own_terms: int) -> bool:
    if not own_terms and "you" in spoken:
        return False  # "How are you?"
    points_back = bool(_CONTINUES.match(folded)) or not english.POINTERS.isdisjoint(spoken)
    return own_terms == 0 or (points_back and own_terms <= 3 and len(spoken) <= 10)


def _one_for_each_stem(weights: dict[Term, float]) -> dict[Term, float]:
    best: dict[int, Term] = {}
    for found in sorted(weights, key=lambda found: -weights[found]):
        best.setdefault(found.stem, found)
    kept = set(list(best.values())[:MAX_TERMS])
    return {found: weight for found, weight in weights.items() if found in kept}


def name_terms(speaker: str) -> set[int]:
    """The stems by which a query can name a speaker."""
    return {found.stem for found in map(term, words(speaker)) if found and not found.word.isdigit()}
