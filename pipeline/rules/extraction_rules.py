"""What the extractor knows how to read: a table of clause shapes, each with the fact that it gives."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from prebrief.pipeline.rules import extraction_values as values
from prebrief.pipeline.rules.extraction_words import ANIMALS, BREEDS, CONDITIONS, LANGUAGES, RELATIVES
from prebrief.schemas.fact import Finding

Reader = Callable[[str], str | None]

IMPORTANCE = {
    "health": 0.95,
    "identity": 0.9,
    "requirement": 0.85,
    "decision": 0.8,
    "diet": 0.8,
    "note": 0.8,
    "location": 0.75,
    "work": 0.7,
    "family": 0.65,
    "contact": 0.6,
    "possession": 0.5,
    "preference": 0.45,
    "general": 0.5,
}
_LESS_SURE = {"preference": 0.8, "possession": 0.8, "decision": 0.85, "requirement": 0.85}
_compiled = cache(lambda pattern: re.compile(pattern, re.I))


class Rule(NamedTuple):
    pattern: str
    """Matches the start of a clause. The value is the group `v`, or else all that follows."""
    reader: Reader
    text: str
    category: str
    key: str | None
    """With `{each}`, every member of a list becomes its own fact."""
    goes_on: bool

    def read(self, clause: str) -> list[Finding]:
        match = _compiled(self.pattern).match(clause)
        if not match:
            return []
        groups = {name: (text or "").lower() for name, text in match.groupdict().items()}
        rest = clause[match.end() :]
        value = self.reader(match["v"] if "v" in groups else rest)
        if not value:
            return []
        members = values.items(value) if "{each}" in (self.key or "") else [value]
        found = [self._finding(member, groups) for member in members]
        return found + _further(rest.partition(value)[2]) if self.goes_on else found

    def _finding(self, value: str, groups: dict[str, str]) -> Finding:
        subject = values.subject_of(value)
        key = self.key and self.key.format_map(groups | {"each": subject, "v": subject}).replace(
            "favourite", "favorite"
        )
        text = self.text.format_map(groups | {"v": value})
        return finding(text[0].upper() + text[1:], self.category, key)


def finding(text: str, category: str, key: str | None) -> Finding:
    return Finding(text, category, key, IMPORTANCE[category], _LESS_SURE.get(category, 0.9))


def noted(clause: str) -> list[Finding]:
    """What the user asked to have remembered, in their own words."""
    fits = values.statement(clause) and clause.count(" ") >= 2
    return [finding(f'Asked to remember: "{clause}"', "note", None)] if fits else []


def _further(rest: str) -> list[Finding]:
    """The second fact of "a nurse at Mercy", "at Acme as a tester" or "Ana, a nurse"."""
    for rule in _CONTINUATIONS:
        if found := rule.read(rest):
            return found
    return []


RULES: dict[str, list[Rule]] = {}
"""By the clause's first word or two."""


def _rule(openings: str, pattern: str, reader: Reader, text: str, filed: str, *, goes_on: bool = False) -> None:
    """`filed` is the category, and after a space the key."""
    category, _, key = filed.partition(" ")
    for opening in openings.split("|"):
        RULES.setdefault(opening, []).append(Rule(pattern, reader, text, category, key or None, goes_on))


def _as_is(text: str) -> str:
    return text


def _role(text: str) -> str | None:
    return values.thing(re.split(r" (?:at|for|in|with|and) ", text, maxsplit=1)[0])


_END = r"(?=$|[,.!]| (?:and|now|too|since|for|these|as well|by|with)\b| [^\w\s])"
_COUNT = r"(?:an?|one|two|three|four|five|six|\d{1,2})"
_PET = rf"(?:{ANIMALS}|{BREEDS})"
_DIET = r"(?:vegan|vegetarian|pescatarian|pescetarian)"
_STATE = r"(?:diabetic|asthmatic|co?eliac|(?:lactose|gluten)[ -](?:intolerant|free)|colou?r[ -]?blind|dyslexic|deaf)"
_TONGUES = rf"(?P<v>(?:{LANGUAGES})(?:(?:,|,? and|,? or) (?:{LANGUAGES}))*)\b"
_WE = "(?:i|we)"
_CONTINUATIONS = (
    Rule(r" (?:at|for) ", values.proper_name, "Works at {v}", "work", "employer", False),
    Rule(r" as (?=an? )", _role, "Works as {v}", "work", "occupation", False),
    Rule(r",? (?:living|based) in ", values.place, "Lives in {v}", "location", "home", False),
    Rule(r",? (?:and )?(?=an? )", values.occupation, "Is {v}", "work", "occupation", False),
)

# A key "home!oslo" denies one value: it ends the fact under "home" only if that fact names Oslo.
_rule("my name|my full|my first", r"my (?:full |first )?name is ", values.any_name, "Name is {v}", "identity name")
_rule("call me|i go", r"(?:call me|i go by) ", values.any_name, "Goes by {v}", "identity nickname")
_rule("you can", r"you can call me ", values.any_name, "Goes by {v}", "identity nickname")
_rule("my pronouns", r"my pronouns are (?P<v>\w+/\w+)", _as_is, "Pronouns are {v}", "identity pronouns")
_rule(
    "i am",
    rf"i am (?P<v>[1-9]\d)(?: years? old\b|(?! (?:for|by|with)){_END}(?![,.]\d))",
    _as_is,
    "Is {v} years old",
    "identity age",
)
_rule(
    "i turned",
    rf"i turned (?P<v>[1-9]\d)(?:{_END}| (?:last|this|today|yesterday))",
    _as_is,
    "Is {v} years old",
    "identity age",
)
_rule(
    "my birthday",
    r"my birthday is (?:on )?(?!to|next|this|coming)",
    values.figure,
    "Birthday is {v}",
    "identity birthday",
)
_rule("i was", r"i was born (?P<on>in|on) (?=\d|\w+ \d)", values.figure, "Was born {on} {v}", "identity born")
_rule("i was", r"i was born (?:and raised )?in ", values.place, "Was born in {v}", "identity birthplace")
_rule("i am|i come", r"i (?:am|come) (?:originally )?from ", values.place, "Is from {v}", "identity origin")
_rule("i grew", r"i grew up in ", values.place, "Grew up in {v}", "identity childhood")
_rule(
    "i speak|i am|i only",
    rf"i (?:(?:only )?speak (?:fluent )?|am fluent in ){_TONGUES}",
    _as_is,
    "Speaks {v}",
    "identity speaks:{each}",
)
_rule("i do", rf"i do not speak {_TONGUES}", _as_is, "Does not speak {v}", "identity speaks:{each}")
_rule("my native|my first", rf"my \w+ language is {_TONGUES}", _as_is, "First language is {v}", "identity language")

_rule(
    "i live|we live|i am|we are|i have|we have",
    rf"{_WE} (?:live|(?:am|are) (?:living|based)|have (?:been living|lived(?=.* (?:for|since) ))) in ",
    values.place,
    "Lives in {v}",
    "location home",
)
_rule(
    "i moved|we moved|i relocated|we relocated|i have|we have",
    rf"{_WE} (?:have )?(?:moved|relocated) (?:back |house )?(?:from [\w ]{{2,30}} )?to ",
    values.place,
    "Lives in {v}",
    "location home",
)
_rule("i no|i do", r"i (?:no longer|do not) live in ", values.place, "Does not live in {v}", "location home!{v}")
_rule("my timezone|my time", r"my time ?zone is ", values.figure, "Time zone is {v}", "location timezone")
_rule(
    "my address|my new|my home|my shipping|my delivery",
    r"my (?:\w+ )?address is (?:now )?(?P<v>\d[^@]{5,100})$",
    _as_is,
    "Address is {v}",
    "contact address",
)
_rule(
    "my email|my new|my work",
    r"my (?:\w+ )?e-?mail(?: address)? is (?:now )?(?P<v>[\w.+-]+@[\w.-]+\w)",
    _as_is,
    "Email is {v}",
    "contact email",
)
_rule(
    "my phone|my number|my mobile|my new|my cell",
    r"my (?:new )?(?:(?:phone|mobile|cell)(?: number)?|number) is (?P<v>\+?\d[\d -]{5,18}\d)",
    _as_is,
    "Phone number is {v}",
    "contact phone",
)

_rule(
    "i work|i am|i started",
    r"i (?:work|am working|started working) as (?=an? )",
    _role,
    "Works as {v}",
    "work occupation",
    goes_on=True,
)
_rule(
    "i work|i am|i started|i got|i have",
    r"i (?:work|am working|started working|have been working|(?:got|started) a (?:new )?job) (?:at|for) ",
    values.employer,
    "Works at {v}",
    "work employer",
    goes_on=True,
)
_rule(
    "i work",
    r"i work (?P<v>remotely|from home|nights|night shifts|part[- ]time)\b",
    _as_is,
    "Works {v}",
    "work works:{v}",
)
_rule("i work", r"i work in ", values.thing, "Works in {v}", "work field")
_rule(
    "i no|i do",
    r"i (?:no longer|do not) work (?:at|for) ",
    values.employer,
    "Does not work at {v}",
    "work employer!{v}",
)
_rule("i left|i quit", r"i (?:left|quit) my job at ", values.employer, "No longer works at {v}", "work employer!{v}")
_rule(
    "i am",
    r"i am (?=an? |the (?:ceo|cto|cfo|founder|owner))",
    values.occupation,
    "Is {v}",
    "work occupation",
    goes_on=True,
)
_rule("i am", rf"i am (?P<v>retired|self-employed|unemployed){_END}", _as_is, "Is {v}", "work occupation")
_rule(
    "i study|i am",
    r"i (?:study|am studying|am majoring in) (?!for|hard)",
    values.kind_of_thing,
    "Studies {v}",
    "work studies",
)
_rule("i teach", r"i teach ", values.kind_of_thing, "Teaches {v}", "work teaches")
_rule("i am", r"i am learning (?!to |about |from )", values.kind_of_thing, "Is learning {v}", "general learning:{v}")
_rule(
    "i run|i own",
    r"i (?P<verb>run|own) (?=an? (?:[\w-]+ ){0,3}(?:business|company|shop|store|bakery|cafe|café|restaurant|agency|studio|farm|startup)\b)",
    values.thing,
    "{verb}s {v}",
    "work business",
)

_rule(
    "i am",
    r"i am (?:\w+ly |very )?allergic to (?!morning|monday|work|meeting|people|drama|bad )",
    values.things,
    "Is allergic to {v}",
    "health allergy:{each}",
)
_rule("i am", r"i am (?:not|no longer) allergic to ", values.things, "Is not allergic to {v}", "health allergy:{each}")
_rule(
    "i have",
    r"i have an? (?:severe |mild |serious |bad )?(?P<v>\w+(?: \w+)?) allergy",
    values.thing,
    "Is allergic to {v}",
    "health allergy:{each}",
)
_rule(
    "i am",
    rf"i am (?:an? )?(?P<v>{_STATE}|(?:\w+ (?:weeks|months) )?pregnant|left-handed)\b",
    _as_is,
    "Is {v}",
    "health is:{v}",
)
_rule(
    "i have|i was|i suffer",
    rf"i (?:have|(?:was|have been) diagnosed with|suffer from) (?P<v>{CONDITIONS})\b(?! about)",
    _as_is,
    "Has {v}",
    "health has:{v}",
)
_rule(
    "i take",
    r"i take (?=\w+(?:in|ol|pril|ine|ide|pam|one)\b(?! (?:a|the)\b))",
    values.kind_of_thing,
    "Takes {v}",
    "health takes:{v}",
)
_rule(
    "i am|i have|i went|i became",
    rf"i (?:am|have been|went|became) (?:an? )?(?:strict )?(?P<v>{_DIET}){_END}",
    _as_is,
    "Is {v}",
    "diet diet",
)
_rule("i am", rf"i am (?:not|no longer) (?:an? )?(?P<v>{_DIET})\b", _as_is, "Is not {v}", "diet diet!{v}")
_rule(
    "i do|i never|i cannot|i no",
    r"i (?:do not|never|cannot|no longer) (?P<verb>eat|drink) ",
    values.kind_of_thing,
    "Does not {verb} {v}",
    "diet {verb}s:{each}",
)
_rule(
    "i do|i never",
    rf"i (?:do not|never) (?P<v>drink|smoke|drive)(?:{_END}| any ?more)",
    _as_is,
    "Does not {v}",
    "general does:{v}",
)
_rule(
    "i quit|i stopped|i gave",
    r"i (?:quit|stopped|gave up) (?=smoking|drinking|eating)",
    values.thing,
    "Stopped {v}",
    "diet stopped:{v}",
)

_rule("i am", rf"i am (?P<v>married|single|divorced|engaged|widowed){_END}", _as_is, "Is {v}", "family marital")
_rule(
    "i have|we have",
    rf"{_WE} have (?:got )?(?={_COUNT} (?:[\w-]+ ){{0,2}}(?P<who>{RELATIVES})s?(?:{_END}| (?:named|called|aged|who)))",
    values.thing,
    "Has {v}",
    "family has:{who}",
)
_rule(
    "i have|we have|i own|i adopted|we adopted|i got|we got",
    rf"{_WE} (?:have|own|adopted|got|have got) (?={_COUNT} (?:[\w-]+ ){{0,3}}{_PET}s?(?:{_END}| (?:named|called|last|at home)))",
    values.thing,
    "Has {v}",
    "family has:{v}",
)
_NAMED = ("wife", "husband", "partner", "son", "daughter", "dog", "cat")
_rule(
    "|".join(f"my {who}{mark}" for who in _NAMED for mark in ("", "'s")),
    r"my (?P<who>\w+)(?:'s name is| is called| is named) ",
    values.any_name,
    "Has a {who} named {v}",
    "family {who}:{v}",
)
_rule("i drive", r"i drive (?=an? )", values.thing, "Drives {v}", "possession car")
_rule("i own|i ride", r"i (?P<verb>own|ride) (?=an? )", values.thing, "{verb}s {v}", "possession owns:{v}")
_rule(
    "i use|we use|i am|we are",
    rf"{_WE} (?:use|(?:am|are) using) (?=(?:an? )?(?-i:[A-Z]|i[A-Z]|mac[A-Z]))",
    values.thing,
    "Uses {v}",
    "possession uses:{each}",
)
_rule(
    "i play",
    r"i play (?:the )?(?!with|around|along|dumb|devil)",
    values.kind_of_thing,
    "Plays {v}",
    "preference plays:{each}",
)

_rule(
    "my favorite|my favourite",
    r"my favou?rite (?P<what>(?!thing|part|one|memory|moment)\w+(?: \w+)?) (?:is|are) ",
    values.thing,
    "Favourite {what} is {v}",
    "preference favourite:{what}",
)
_rule("i prefer", r"i prefer (?!not |the )", values.statement, "Prefers {v}", "preference prefers:{v}")
_rule(
    "i love|i like|i enjoy|i adore|i am",
    r"i (?:love|like|enjoy|adore|am an? (?:big |huge )?fan of) ",
    values.kind_of_thing,
    "Likes {v}",
    "preference likes:{each}",
)
_rule(
    "i hate|i dislike|i do|i cannot|i no|i am",
    r"i (?:hate|dislike|(?:do not|no longer) (?:really )?(?:like|enjoy)|cannot stand|am not a (?:big )?fan of) (?!to )",
    values.kind_of_thing,
    "Dislikes {v}",
    "preference likes:{each}",
)

_HAVE = "i have|we have"
_rule(
    f"i decided|we decided|we agreed|{_HAVE}",
    rf"{_WE} (?:have )?(?:decided|agreed) (?=to |on |not |against |that )",
    values.statement,
    "Decided {v}",
    "decision",
)
_rule(
    f"i chose|we chose|we picked|we settled|i settled|we went|we opted|{_HAVE}",
    rf"{_WE} (?:have )?(?:chose|chosen|picked(?! up)|settled on|went with|opted for) (?!to |my |our )",
    values.statement,
    "Chose {v}",
    "decision",
)
_rule(
    "let us|we will|i will|we are|i am",
    rf"(?:(?:let us|{_WE} will) (?:go with|stick with)|{_WE} (?:am|are) (?:going|sticking) with) (?!my |our |friends)",
    values.statement,
    "Chose {v}",
    "decision",
)
_rule(
    "let us|we will|we are",
    r"(?:let us|we will|we are going to) (?:use|be using|adopt) ",
    values.statement,
    "Decided to use {v}",
    "decision",
)
_rule(
    f"let us|we will|we are|i am|we switched|i switched|{_HAVE}",
    rf"(?:(?:let us|we will) switch|{_WE} (?:(?:am|are) switching|(?:have )?switched)) (?=to |from .* to )",
    values.statement,
    "Switched {v}",
    "decision",
)
_rule(
    "my budget|our budget|the budget|my deadline|our deadline|the deadline",
    r"\w+ (?P<what>(?:budget|deadline)(?: for (?:\w+ ){0,2}\w+)?) is (?:now )?",
    values.figure,
    "{what} is {v}",
    "requirement {what}",
)
_rule(
    "always|never",
    r"(?P<how>always|never) (?=(?:use|send|call|reply|answer|respond|include|write|mention|contact|email|book|suggest|recommend|show|address|cc|schedule|text) )",
    values.statement,
    "Requires: {how} {v}",
    "requirement",
)
_rule(
    "do not",
    r"do not (?:ever )?(?=(?:call|email|text|contact|phone) me\b)",
    values.statement,
    "Requires: do not {v}",
    "requirement",
)
_rule(
    "we cannot|we must|i require|we require",
    rf"{_WE} (?=cannot (?:use|store|exceed|spend)|must (?:not|never|support|use|comply)|require )",
    values.statement,
    "Requirement: {v}",
    "requirement",
)
_rule(
    "must",
    r"(?=(?:the|our|all|every|everything)\b(?: [\w-]+){0,3} must (?!have (?:been|\w+ed)|be (?!\w+ed\b|under|in |at |less|below|kept|done|written|ready|compatible)|feel|look|go on))",
    values.statement,
    "Requirement: {v}",
    "requirement",
)
