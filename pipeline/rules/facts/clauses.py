"""The clauses that a user asserts, in a plain form: no questions, suppositions or other people's words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from prebrief.pipeline.rules.text import sentences


class Clause(NamedTuple):
    text: str
    to_remember: bool
    """The user asked for it to be remembered."""
    lasting: bool
    """Its sentence says "from now on"."""


FILLERS = "also|actually|really|just|currently|still|now|recently|finally|absolutely|totally|already|all|both|truly"
_SHORT_FORMS = {
    "i'm": "I am",
    "im": "I am",
    "i've": "I have",
    "ive": "I have",
    "i'll": "I will",
    "i'd": "I would",
    "we're": "we are",
    "we've": "we have",
    "we'll": "we will",
    "let's": "let us",
    "lets": "let us",
    "don't": "do not",
    "dont": "do not",
    "can't": "cannot",
    "cant": "cannot",
    "mustn't": "must not",
    "name's": "name is",
    "birthday's": "birthday is",
}
_FILLER = re.compile(rf"^((?:i|we)(?: am| are| have| will)?)(?: (?:{FILLERS}))+(?= )", re.I)
_LEAD_IN = re.compile(
    r"(?:\W+|(?:and|but|so|oh|ok|okay|well|yes|yeah|yep|no|nope|hi|hey|hello|also|actually|btw|fyi|by the way|anyway"
    r"|please|sorry|thanks|honestly|personally|now|plus|since|because|as(?= i\b)|for the record|for context|note that"
    r"|just so you know|from now on|going forward|in (?:the )?future|these days|last (?:week|month|year)|correction"
    r"|update|((?:remember|keep in mind|bear in mind|do not forget) that|remember(?=[:,]| (?:i|my|we|our) )))\b)*",
    re.I,
)
_VERBS = "am|live|work|have|speak|love|like|hate|prefer|use|own|drive|study|teach|moved|do not|cannot"
_JOINT = re.compile(
    r"[;:]\s|\s[-–]\s|\s?—\s?|\s?\(|\)|,? (?:but|so(?! much| far)|because|though|although|which)\s"
    rf"|(?:,? and|,| since| as) (?=(?:i|my|we|our|the|it|let|please|now i|never|always|call me|{_VERBS})\b)"
    r"|,(?: and)? (?=(?:what|which|where|when|who|why|how|can|could|would|should|is|are|do|does|any|will)\b)",
    re.I,
)
_NO_SUBJECT = re.compile(rf"(?:{_VERBS}) ", re.I)
_SUPPOSES = re.compile(
    r"\b(?:if|unless|whether|suppose|supposing|assum(?:e|ing)|imagine|wish|maybe|perhaps|probably|possibly|might"
    r"|hypothetical\w*|someday|one day|in (?:my|a|the) (?:dream|game|story|novel)|dream(?:t|ed)|not sure"
    r"|yeah,? right|then changed)\b",
    re.I,
)
_REPORTS = re.compile(
    r"\b(?:sa(?:id|ys?)|told|tells|wr(?:ote|ites)|thinks?|thought|claim(?:s|ed)?|asked|reads|goes|texted|believes?"
    r"|not true|lied|(?:for|an) example|example(?=:|$)|e\.g|back (?:then|in)|when i was|as a (?:kid|child))\b",
    re.I,
)
_MAKE_BELIEVE = re.compile(
    r"\b(?:pretend|role-?play\w*|role play|act as|in character|translat(?:e|ion)|proofread|rephrase|rewrite|kidding|jk"
    r"|joking|(?:fix|check|correct) (?:the|my) grammar|how (?:do|would) (?:you|i) say|let'?s say|lyrics"
    r"|(?:summari[sz]e|classify|reply to|respond to|answer|grade) (?:this|these|the following)|forwarded message"
    r"|(?:this|an?|the following) (?:e-?mail|message|letter|review|text|post) from"
    r"|(?:write|draft|continue) (?:me )?(?:an?|the|this) (?:\w+ )?(?:story|poem|song|dialogue|monologue|script))\b"
    r"|(?:^|[.!?] )(?:imagine|suppose|hypothetically)\b|\b(?:said|says|wrote|writes|from \w+(?: \w+)?):\s|\s/s\b"
    r"|\.\.\. ?not\b|翻译|假装|假设|开玩笑",
    re.I,
)
_UNDONE = re.compile(r"\bbut (?:then |later |i |we )*(?:left|changed (?:my|our) mind)|, I (?:think|guess)\W*$")
_TRANSCRIPT = re.compile(
    r"(?:^|[.!?\]] |\n)(?!Update|Correction|Note|Context|Background|Also|Edit|Reminder|Remember|Btw|Decision)"
    r"[A-Z][a-z]+(?: [A-Z][a-z]+)?: (?:I|My|We)\b"
)
_QUESTION = re.compile(
    r"(?:what|which|where|when|who|why|how|can|could|would|should|is|are|do|does|did|any|will|got)\b", re.I
)


def is_make_believe(text: str) -> bool:
    """Then no "I" in the message can be trusted to be the user."""
    return bool(_MAKE_BELIEVE.search(text) or (":" in text and _TRANSCRIPT.search(text)))


def asserted_clauses(sentence: str) -> Iterator[Clause]:
    sentence = " ".join([_SHORT_FORMS.get(word.lower(), word) for word in sentence.split()])
    parts = _JOINT.split(sentence)
    if _UNDONE.search(sentence):
        return
    if sentences.is_question(sentence):
        # "I'm vegan, what can I cook?" states something first. "I live in Paris?" does not.
        parts = parts[: next((at for at, part in enumerate(parts) if _QUESTION.match(part)), 0)]
    of_self = remember = False
    for part in parts:
        if _SUPPOSES.search(part):
            return
        lead_in = _LEAD_IN.match(part)
        assert lead_in is not None
        remember = remember or bool(lead_in[1])
        text = part[lead_in.end() :].rstrip(" .!…,")
        if of_self and _NO_SUBJECT.match(text):
            text = f"I {text}"
        # In "I love the peace and love theme", the second "love" is no verb.
        of_self = text[:2] in ("I ", "i ") and not text.startswith(("love the", "like the"), 2)
        if _REPORTS.search(text):
            return
        if text:
            yield Clause(_FILLER.sub(r"\1", text), remember, "from now on" in sentence.lower())
            remember = False
