"""Where a fact's value ends, and whether it is one. Each reader gives the value, or None to refuse it."""

import re

from prebrief.pipeline.rules.facts.words import NOT_NAMES, NOT_PLACES, OCCUPATIONS, PRODUCTS, VAGUE
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.stop_words import COMMON_WORDS

_LONGEST = 240
_TAIL = re.compile(
    r"(?:,? (?:now|nowadays|these days|any ?more|too|as well|a lot|so much|very much|at all|though|lol|haha|btw|please"
    r"|thanks|thank you|from now on|going forward|instead|then|by the way|actually|again|for good|for now))+$",
    re.I,
)
_AFTER_THING = re.compile(
    r"[.,!?](?:\s|$)|[^\w\s'&/+#.,%$€£@:-]| (?:when|while|where|who|that|since|because|as|last|this|every|after"
    r"|before|until|especially|ever|right now|i|it's|they're)\b",
    re.I,
)
_POINTS = re.compile(
    rf"\b(?:it|that|this|these|those|them|they|you|your|yours|u|ur|he|she|him|her|his|their|there|here|what|how|one"
    rf"|ones|such)\b|{sentences.QUOTATION}",
    re.I,
)
_DANGLES = re.compile(r" (?:to|of|in|on|at|with|for|about|and|or|the|an?|into|from|by)$")
_DETERMINED = re.compile(r"(?:the|a|an|my|our|all|some|any|being|having|when|where|why|to be)\b", re.I)
_LINKS = frozenset({"of", "de", "del", "da", "do", "la", "upon", "am", "van", "von", "the", "&", "al", "bin"})
_WORD = re.compile(r"[^\W\d_][\w'&.-]*|&")
_OWN = {"my": "their", "our": "their", "me": "them", "us": "them", "myself": "themselves", "mine": "theirs"}
_OWN_WORD = re.compile(rf"\b(?:{'|'.join(_OWN)})\b(?![-/])")
_AFTER_ROLE = re.compile(r" (?:at|for|in|with|from|on|by|and|based|living|working|studying|looking|trying)\b")
_DESCRIBES = re.compile(r"\w{2}(?:ish|ese|ian|can|ean|ban|yan|ic|ist|ing|ed)$")
_LEARNED_ROLE = re.compile(r"\w{3,}(?:ologist|ician|iatrist|therapist|grapher)")


def as_is(text: str) -> str:
    return text


def thing(text: str) -> str | None:
    """A short noun phrase that means something outside its conversation."""
    value = _TAIL.sub("", _AFTER_THING.split(text[:_LONGEST], 1)[0].strip())
    if (
        not value
        or len(value) > 100
        or value.count(" ") > 8
        or _POINTS.search(value)
        or _DANGLES.search(value)
        or not _says_something(value)
    ):
        return None
    return _in_third_person(value)


def things(text: str) -> str | None:
    """One thing, or a list of them."""
    listed = re.match(r"(?:[\w-]+(?: [\w-]+)?, ){1,6}(?:[\w-]+(?: [\w-]+)? )?(?:and|or) [\w-]+(?: [\w-]+)?$", text)
    return text if listed and not _POINTS.search(text) else thing(text)


def kind_of_thing(text: str) -> str | None:
    """Such as "jazz" or "hiking". "The photo" and "your idea" are remarks on the moment."""
    value = None if _DETERMINED.match(text) else things(text)
    if value is None or value.count(" ") > 6:
        return None
    first = value.removeprefix("to ").split()[0].lower()
    return None if first in VAGUE or first in COMMON_WORDS else value


def statement(text: str) -> str | None:
    """The rest of a clause, if it can be understood alone."""
    if len(text) > _LONGEST:
        return None
    value = _TAIL.sub("", text.strip())
    pointing = _POINTS.search(" ".join(value.split()[:3]))
    if pointing or sentences.QUOTATION in value or not _says_something(value):
        return None
    return _in_third_person(value)


def figure(text: str) -> str | None:
    """An amount, a date or an address, as it was written."""
    value = _TAIL.sub("", re.split(r", (?!\d)", text, maxsplit=1)[0])
    exact = re.search(r"[\d@/]|day\b|\b[A-Z]|\b(?:hundred|thousand|million)\b", value)
    return value if exact and len(value) <= 80 and sentences.QUOTATION not in value else None


def proper_name(text: str) -> str | None:
    """The capitalised words that open the text."""
    taken: list[str] = []
    for word in text.split()[:7]:
        match = _WORD.match(word[:40])
        if not match or word == "I" or not (word[0].isupper() or (taken and word in _LINKS)):
            break
        if match[0].endswith("'s") and not taken:
            return None
        taken.append(match[0])
        if match.end() < len(word):
            break
    while taken and taken[-1] in _LINKS:
        taken.pop()
    value = " ".join(taken).rstrip(".")
    return value if value and (value.lower() not in COMMON_WORDS or value in ("US", "Will", "May", "Hope")) else None


def name(text: str) -> str | None:
    """A name in a place where little else can stand, so that it may be in lower case."""
    if value := proper_name(text):
        return None if value.lower() in NOT_NAMES else value
    words = _TAIL.sub("", re.split(r"[,.!]| (?:and|with|since|for|last|in|as|at)\b", text, maxsplit=1)[0]).split()
    plain = all(word.isalpha() and (word == "new" or word not in COMMON_WORDS) for word in words)
    named = 1 <= len(words) <= 2 and plain and not NOT_NAMES.intersection(words) and words != ["new"]
    return " ".join(words) if named and not words[0].endswith(("ed", "ing")) else None


def given_name(text: str) -> str | None:
    """After "I am", where a capital may as well begin a nationality, a faith or a shout."""
    value = proper_name(text)
    if not value or not value.istitle() or value.count(" ") > 1 or text[len(value) :][:1] not in ("", ",", "!", "."):
        return None
    words = value.lower().split()
    return None if _DESCRIBES.search(words[0]) or (COMMON_WORDS | NOT_NAMES).intersection(words) else value


def place(text: str) -> str | None:
    text = re.sub(r"^(?:(?:an?|the) [a-z -]{1,30} (?:in|near|outside|of)|downtown|central|the(?= [A-Z])) ", "", text)
    value = name(text)
    if value is None or not (NOT_PLACES | PRODUCTS).isdisjoint(value.lower().split()):
        return None
    region = text.startswith(f"{value}, ") and proper_name(text[len(value) + 2 :])
    return f"{value}, {region}" if region else value


def employer(text: str) -> str | None:
    if re.match(r"(?:an?|the) ", text):
        value = thing(text)
        return value and (None if NOT_PLACES.intersection(value.split()[1:2]) else value)
    value = name(text)
    return None if value is None or value.lower() in NOT_PLACES else value


def role(text: str) -> str | None:
    return thing(_AFTER_ROLE.split(text, maxsplit=1)[0])


def occupation(text: str) -> str | None:
    """Such as "a night nurse", from "a night nurse at Mercy"."""
    value = _TAIL.sub("", _AFTER_ROLE.split(_AFTER_THING.split(text, 1)[0], 1)[0].strip())
    words = value.lower().split()
    if not 1 <= len(words) <= 5 or {"not", "no", "terrible", "bad", "of", "to", "your"}.intersection(words):
        return None
    return value if words[-1] in OCCUPATIONS or _LEARNED_ROLE.fullmatch(words[-1]) else None


def items(value: str) -> list[str]:
    """The members of a list of single things, so that each can be superseded alone."""
    parts = re.split(r",? (?:and|or) |, ", value)
    return parts if all(part.count(" ") <= 1 and _says_something(part) for part in parts) else [value]


def _says_something(value: str) -> bool:
    return bool(sentences.content_words(value) - VAGUE) or any(word[0].isupper() for word in value.split())


def _in_third_person(value: str) -> str:
    return _OWN_WORD.sub(lambda word: _OWN[word[0]], value)
