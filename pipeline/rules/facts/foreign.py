"""Name, home and allergies in some other languages. Only a sentence that opens with the statement counts."""

import re

from prebrief.pipeline.rules.facts import values as values
from prebrief.pipeline.rules.facts.rule import finding
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.secrets import holds_secret
from prebrief.schemas.fact import Finding

_HINTS = frozenset(b"llamo vivo mud nome nombre chamo moro appelle habite ich mein chiamo abito soy sou suis".split())
_FIRST_PERSON = re.compile("我|私|住んで|зовут|живу")
_OPENS = r"(?:^|^\w{2,8}[,!，] ?| (?:y|e|et|und) (?=vivo|moro|j'habite|ich)|，(?=我))"
_CJK = r"(?P<cjk>[^\W\d_的了吗呢什哪你他她]{1,8}?)"
_DENIED = re.compile("[不没沒未无無非别別]|以前|曾经|可能|好像")
_STOP = "(?=[，。！]|$)"
_DOUBT = re.compile(r"\b(?:si|se|wenn|falls|если)\b|如果|要是|假如|もし|说", re.I)
_SHAPES = (
    (
        r"(?:me llamo|mi nombre es|(?:o )?meu nome é|(?:eu )?me chamo|je m'appelle|ich hei(?:ß|ss)e|mein name ist"
        rf"|mi chiamo|меня зовут) |(?:我的名字[是叫]|我叫(?=\w{{2,3}}{_STOP})|私の名前は){_CJK}(?:です)?{_STOP}",
        ("Name is {}", "identity", "name"),
    ),
    (
        r"(?:(?:yo )?vivo en|me mudé a|(?:eu )?moro (?:em|no|na)|j'habite (?:à|en|au)|ich (?:wohne|lebe) in|abito a"
        rf"|я живу в) |我(?:现在)?(?:住在|搬到了?){_CJK}了?{_STOP}",
        ("Lives in {}", "location", "home"),
    ),
    (r"私は(?P<cjk>\w{1,8})に住んでいます", ("Lives in {}", "location", "home")),
    (
        r"(?:soy alérgic[oa] al?|sou alérgic[oa] a|je suis allergique (?:aux?|à)|ich bin allergisch gegen)"
        rf" (?:l[aeo]s? )?(?P<word>\w+)(?=[.,!]|$)|我对{_CJK}过敏(?![吗嗎])",
        ("Is allergic to {}", "health", "allergy:{}"),
    ),
)


def foreign_findings(text: str) -> list[Finding]:
    if _HINTS.isdisjoint(sentences.spaced(text).split()) and (text.isascii() or not _FIRST_PERSON.search(text)):
        return []
    found = []
    for sentence in sentences.sentences(sentences.own_words(text)):
        if sentences.is_question(sentence) or _DOUBT.search(sentence) or holds_secret(sentence):
            continue
        for shape, (wording, category, key) in _SHAPES:
            if match := re.search(f"{_OPENS}(?:{shape})", sentence, re.I):
                value = match[match.lastgroup] if match.lastgroup else values.proper_name(sentence[match.end() :])
                if value and not _DENIED.search(value):
                    found.append(finding(wording.format(value), category, key.format(sentences.subject_of(value))))
    return found
