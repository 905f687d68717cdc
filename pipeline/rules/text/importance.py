"""How much a message matters: what it settles, and how much of it is new. Nothing is discarded for a low score."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.pipeline.rules.text.stop_words import COMMON_WORDS
from prebrief.schemas.event import Message

Kind = Literal["decision", "constraint", "correction", "change", "open", "ordinary", "routine"]

LOOK_BACK = 10


class Weight(NamedTuple):
    score: float
    kind: Kind


class Reading(NamedTuple):
    """A weight with what was read to reach it, so that the summary need not read the message again."""

    weight: Weight
    terms: set[str]
    new_terms: set[str]
    cue: str
    """The sentence that made it a decision, constraint, correction, change or open question."""


class _Cue(NamedTuple):
    kind: Kind
    floor: float
    triggers: frozenset[str]
    """Every English match has one of these words, so most messages never meet the pattern."""
    pattern: re.Pattern[str]
    foreign: re.Pattern[str]


def _cue(kind: Kind, floor: float, triggers: str, english: str, foreign: str) -> _Cue:
    pattern = re.compile(rf"\b(?:{english})(?!\w)")
    return _Cue(kind, floor, frozenset(triggers.split()), pattern, re.compile(foreign))


_WE_WILL = r"(?:let'?s|let us|(?:we|i)(?:'ll| will| shall|(?:'re|'m| are| am) going to))"
_ADOPT = (
    r"(?:use|go with|go for(?! it| a (?:walk|run|hike|drink|swim|ride))|stick with|stick to|adopt|choose|pick"
    r"|settle on|standardi[sz]e on)"
)
_CUES = (
    _cue(
        "change",
        0.85,
        "mind plan plans direction scrap scratch second instead switch switching switched migrate migrating longer "
        "forget revert pivot pivoting ditch ditching abandon dropping cambio planänderung finalement",
        r"changed? (?:my|our) minds?|change (?:of|in) (?:plans?|direction)|new plan|plans? (?:has |have )?changed"
        r"|(?:scrap|scratch) (?:that|the|this)|on second thoughts?"
        r"|(?:^|(?<=, )|(?<=please )|(?<=let's ))forget (?:that|what i said|about \w+|the \w+)"
        rf"|(?:{_WE_WILL}|we(?:'re|'ve| are| have)?|i(?:'m|'ve| am| have)?|decided to) (?:now )?"
        r"(?:switch(?:ing|ed)?|migrat(?:e|ing)|revert|pivot(?:ing)?|ditch(?:ing)?|abandon|dropping)"
        rf"|(?:{_WE_WILL}|(?<!can )(?<!could )use|make it|go with|we(?:'re| are)) "
        rf"[^.!?]{{1,80}} instead|instead,? {_WE_WILL}"
        r"|^(?:actually,? |please )?switch (?:\w+ ){0,3}to|(?:we|i)(?:'re|'m| are| am| will)? no longer "
        r"(?:us|need|want|going|support|plan)\w*|cambio de plan(?:es)?|planänderung|finalement,? on",
        "改变主意|改主意|改用|改成|换成|やっぱり|方針を変|に変更|передумал",
    ),
    _cue(
        "decision",
        0.8,
        "decided decision settled agreed chose chosen opted picked let lets ll will shall going plan final approved "
        "decidimos decidido decidí entschieden décidé",
        r"(?:we|i|team|they)(?:'ve| have| has)? (?:\w+ )?(?:decided|settled on|agreed (?:on|to|that)|chosen"
        r"|chose(?! (?:to|them|it|this|that)\b)"
        r"|opted|approved)|we picked|^decided|(?:the|our|my|final) decision (?:is|was)|decision(?=:)"
        rf"|it(?:'s| is| was) (?:decided|settled|agreed)|{_WE_WILL} (?:just |definitely )?(?:{_ADOPT}|be using)"
        r"|(?:we(?:'re| are)|i(?:'m| am)) going with(?! (?:my|him|her|them|you|friends)\b)|the plan is"
        r"|final (?:answer|choice) is|we(?:'ll| will) (?:ship|launch|deploy|store|host|build|release)"
        r"|decidimos|hemos decidido|decidí|haben (?:uns )?entschieden|(?:avons|a|ai) décidé",
        "决定|決定|就用|选定|に決め|ことにし|결정했|мы решили|я решил",
    ),
    _cue(
        "correction",
        0.7,
        "correction meant wrong incorrect mistake typo misspoke actually clarify said not",
        r"correction(?=[:,])|i meant(?! to)|(?:that|this|it)(?:'s| is| was) (?:wrong|incorrect|a typo|not (?:right"
        r"|correct|what i))|my mistake|i (?:misspoke|was wrong)|to clarify|you(?:'ve)? got (?:\w+ ){1,2}wrong"
        r"|^(?:no|sorry|wait|oops),? (?:i said|actually)|^actually,? (?:it|the|my|our|that)\b[^.!?]{0,60}(?:\d\w*|not)"
        r"|^(?:no|sorry|wait|oops), [^.!?]{1,60}, not",
        "说错了|更正|不对[，,]|我的意思是|訂正|間違えました",
    ),
    _cue(
        "constraint",
        0.7,
        "must mustn never always deadline budget limit requirement required require requires constraint exceed "
        "allergic needs has cannot can circumstances most than ever",
        r"must(?:n't)?(?! (?:have|feel|say|admit|see|try|look|take|really|love|enjoy|miss|know|mean|bring|give|add so"
        r"|hurt|sound|seem|think|surely|get so|make (?:you|for))\b|'ve|-| be(?! (?:\w+ed|under|over|below|at|in"
        r"|on|less|kept|done|written|able|sent|ready|compatible|valid|unique)\b))(?<!\ba must)"
        r"|^(?:please |and |but )?(?:never|always|don't ever|do not ever) (?:use|send|call|store|log|share|reply|answer"
        r"|include|deploy|delete|run|write|mention|ask|contact|email|book|push|commit|suggest|recommend)"
        r"|(?:deadline|budget|limit|requirement|constraint)(?: for \w+(?: \w+)?)?(?: is|(?=:))|(?:is|are) required"
        r"|(?:we|i) require|(?:not|cannot|can't|never) exceed|(?:i'm|i am|is) (?:\w+ )?allergic|at most \W?\d\w*"
        r"|no (?:more|later) than|under no circumstances|(?:needs|has) to (?:run|support|work|stay|fit|be (?:under"
        r"|done|ready))|we (?:cannot|can't) (?:use|afford|change|store)",
        "必须|必須|不能超过|不得|预算是|截止|なければなら|должен быть",
    ),
    _cue(
        "open",
        0.6,
        "open still undecided tbd todo unresolved yet later back",
        r"open (?:question|point|issue)s?|(?:we|i) still (?:need|have) to|(?:is|are|remains?) (?:still )?(?:undecided"
        r"|unresolved|tbd)|still (?:open|to be \w+ed)|todo(?=:)|yet to (?:decide|choose|pick|agree)"
        r"|(?:decide|settle) (?:\w+ ){0,4}later|let'?s come back to",
        "待定|尚未确定|未定",
    ),
)
_TRIGGERS = frozenset().union(*(cue.triggers for cue in _CUES))
_UNSETTLED = re.compile(
    r"\b(?:if|maybe|perhaps|suppose|whether|might|once|wish|(?:not|never|haven't|hasn't) (?:yet )?"
    r"(?:decided|chosen|agreed|settled))\b|还没|如果|是否"
)
_PERSONAL = frozenset({"i", "my", "we", "our"})
# What an assistant says is a proposal until the user takes it up.
_ASSISTANT_SHARE = 0.75


def read_all(messages: Sequence[Message], before: Sequence[Message]) -> list[Reading]:
    window = deque(
        (sentences.content_words(sentences.ends(earlier.text)) for earlier in before[-LOOK_BACK:]), LOOK_BACK
    )
    readings = []
    for message in messages:
        readings.append(_read(message, window))
        window.append(readings[-1].terms)
    return readings


def _read(message: Message, window: deque[set[str]]) -> Reading:
    text = sentences.ends(message.text)
    words = sentences.words(text)
    terms = words - COMMON_WORDS
    new = terms.difference(*window)
    novelty = (len(new) / len(terms) + min(len(new), 10) / 10) / 2 if terms else 0.0
    if message.role == "tool" or not terms:
        return Reading(Weight(round(0.05 + 0.15 * novelty, 3), "routine"), terms, new, "")
    share = 1.0 if message.role == "user" else _ASSISTANT_SHARE
    if (found := _find_cue(text, words)) and message.role == "user":
        # A "must" in a pasted manual is not the user's constraint.
        found = _find_cue(without_pasted(text), words)
    if found:
        cue, sentence = found
        return Reading(Weight(round((cue.floor + 0.15 * novelty) * share, 3), cue.kind), terms, new, sentence)
    if len(new) * 10 <= len(terms):
        return Reading(Weight(round(0.05 + 0.15 * novelty, 3), "routine"), terms, new, "")
    figures = not "".join(new).isalpha()
    score = 0.2 + 0.3 * novelty + 0.08 * figures + 0.07 * (not words.isdisjoint(_PERSONAL))
    return Reading(Weight(round(score * share, 3), "ordinary"), terms, new, "")


def _find_cue(text: str, words: set[str]) -> tuple[_Cue, str] | None:
    foreign = not sentences.in_ascii_letters(text)
    if not foreign and words.isdisjoint(_TRIGGERS):
        return None
    said: list[tuple[str, str]] = []
    for cue in _CUES:
        english = not words.isdisjoint(cue.triggers)
        if not english and not (foreign and cue.foreign.search(text)):
            continue
        said = said or [
            (each, sentences.plain(each.lower())) for each in sentences.sentences(sentences.without_code(text))
        ]
        for sentence, lowered in said:
            match = (english and cue.pattern.search(lowered)) or (foreign and cue.foreign.search(lowered))
            if match and not sentences.is_question(lowered) and not _UNSETTLED.search(lowered, 0, match.end()):
                return cue, sentence
    return None
