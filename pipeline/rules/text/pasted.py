"""Tell what someone says from what they paste into their message: an email, a manual, another prompt."""

import re

from prebrief.pipeline.rules.text import sentences

_FENCED = re.compile(r'"""[\s\S]*?(?:"""|\Z)|~~~[\s\S]*?(?:~~~|\Z)|<([a-z_]{3,20})>[\s\S]*?</\1>')
_QUOTED = re.compile(r'"[^"]*"|“[^“”]*”|„[^„“”]*[“”]|«[^«»]*»|「[^「」]*」|『[^『』]*』')
_LONGEST_NAME, _LONGEST_REMARK, _SHORTEST_DOCUMENT = 40, 240, 300
_PAUSE = re.compile(r"[:：][ \t]*\n|\n|:\s|：|[.?!]\s|[。？！]")

_TEXTS = (
    r"e-?mails?|mail|messages?|letters?|texts?|articles?|paragraphs?|passages?|sentences?|documents?|docs?|pages?"
    r"|posts?|reviews?|comments?|tweets?|prompts?|instructions|manual|handbook|guidelines|policy|contract|lease|terms"
    r"|clause|notice|memo|readme|ticket|transcript|logs?|error|output|excerpt|snippet|assignment|homework|rubric|essay"
    r"|draft|spec|form|ad|posting|label|dialogue|conversation|story|report|recipe"
)
_POINTS_AT_TEXT = re.compile(
    rf"\b(?:(?:this|these|following|given|attached|here(?:'s| is| are)|below is)(?: [\w']+){{0,3}}? (?:{_TEXTS})"
    r"|(?<!\w )(?:fwd?|subject)(?=:)|past(?:e|ed|ing)|cop(?:ied|ying)|forward(?:ed|ing)|(?:got|received|found) this"
    rf"|sent (?:me |us )?(?:this|these)|(?:{_TEXTS}) (?:below|above)|the above"
    r"|(?:summari[sz]e|translate|proofread|rewrite|rephrase|paraphrase|classify|edit|review|check|read|explain"
    r"|simplify|reply to|respond to|look at|make of|think of|dr(?: of)?) (?:this|these|the following)(?=\W*$| (?:in"
    r"|into"
    r"|to|for|please)\b)|what does (?:this|that|it)(?: all)? mean)\b"
)
# Before a colon, less is needed.
_NAMES_A_SOURCE = re.compile(
    rf"\b(?:(?:{_TEXTS})(?: from .{{1,40}})?\W*$|sa(?:id|ys)|wr(?:ote|ites)|reads|states|sent|replied|texted|told me"
    r"|^from|summari[sz]e|translate|proofread|rewrite|rephrase|paraphrase|classify|grammar"
    r"|(?<!remember )(?<!note )this:"
    r"|tradu\w+|resum\w+|résum\w+|riassum\w+|corri[gj]\w+|übersetz\w+|zusammen|vertaal|переведи\w*|correo|courriel"
    r"|mensa[jg]em?|messaggio|nachricht|text[oe]|testo|instru[cç]\w+es|anleitung|письмо|текст|инструкци\w+|escribió"
    r"|dice|diz|escreveu|écrit|dit|schrieb|schreibt|scritto|пишет|написала?)(?!\w)"
    r"|翻[译譯訳]|总结|總結|润色|邮件|郵件|这段|這段|写道|说[:：]|说明书|要約|メール|文章|번역|요약|메일"
)
_CLAIMS_IT = re.compile(
    r"\b(?:(?:my|our)(?: \w+)? (?:requirements?|constraints?|rules|decisions?|plan|needs|preferences|conditions"
    r"|instructions|situation|questions?|spec|answers?)|(?:i|we)(?:'ve| have)? (?:decided|agreed|said)"
    r"|(?:i|we) (?:need|want|require)(?: is| the following| \w+ things)?(?=\W*$)"
    r"|(?:rules|instructions) for you|remember|in mind|from now on|change of plans?)\b"
    r"|^\W*(?:(?:here are|the|some|a|few|one|two|three|hard|main|key|new|quick|ground|project|final|more) )*"
    r"(?:requirements?|constraints?|rules|decisions?|update|correction|notes?|plan|context|background"
    r"|questions?|things|to-?do|requisitos|exigences|contraintes|anforderungen|требования)\W*$|要求[:：]|要件"
)
_OPENS_A_DOCUMENT = re.compile(
    r"\W*(?:(?:from|subject|to|system)\s?:|(?:forwarded|original) message|begin forwarded|dear (?!assistant)\w+"
    r"|you are (?:an?|the) \w+)"
)
_SPEAKS = re.compile(r"\b(?:i|my|me|we|our|let's|yo|mi|eu|meu|je|mon|ich|mein\w*|wir|я|мы)\b|[我私僕]|저는|제가")
_ADDRESSES_US = re.compile(
    r"[?？]\W*$|^\W*(?:(?:please|and|also|but|so|ok|anyway|just|now)\b\W*)*(?:i\b|my\b|let's|we(?:'ve| have)? decided"
    r"|we'll|keep (?:it|your)|be\b|briefly|in (?:one|a|two|three|detail)|tl;?dr|explain|summari[sz]e|answer|tell me"
    r"|give me|walk me)"
)
_GREETS = re.compile(r"\W*(?:hi|hello|hey|dear|from:|subject:)(?!\w)")
_SIGNS_OFF = re.compile(r"\b(?:regards|sincerely|thanks|thank you|best|cheers)\b[,!.]?\s+\w[\w .]{0,30}\n")


def without_pasted(text: str) -> str:
    """Short quotations stay, since they are mostly names. Callers bound the text first, with `ends`."""
    text = sentences.without_code(sentences.without_quoted_lines(text))
    text = _QUOTED.sub(_if_a_name, _FENCED.sub("\n", text)).strip()
    lowered = sentences.plain(text).lower()
    if len(lowered) != len(text):
        lowered = "".join(letter.lower()[0] for letter in sentences.plain(text))
    start = _start_of_paste(lowered)
    if start is None:
        return text
    body, _, last = lowered[start:].rpartition("\n")
    # A letter runs on to its signature, and its own last line may well be a request.
    is_in_letter = _GREETS.match(body) and not _SIGNS_OFF.search(body + "\n")
    is_apart = body.strip() and (body.endswith("\n") or sentences.is_question(last) or not start)
    is_remark = is_apart and not is_in_letter and len(last) <= _LONGEST_REMARK and _ADDRESSES_US.search(last)
    return f"{text[:start].strip()}\n{text[-len(last) :] if is_remark else ''}".strip()


def _if_a_name(quoted: re.Match[str]) -> str:
    return quoted[0] if len(quoted[0]) <= _LONGEST_NAME and len(sentences.sentences(quoted[0][1:-1])) < 2 else "“…”"


def _start_of_paste(text: str) -> int | None:
    body, _, last = text.rpartition("\n")
    if _OPENS_A_DOCUMENT.match(text) and (body or len(text) > _SHORTEST_DOCUMENT):
        return 0
    is_pointed_back_at = bool(body and len(last) <= _LONGEST_REMARK and _POINTS_AT_TEXT.search(last))
    start, is_announced = 0, False
    for pause in _PAUSE.finditer(text):
        lead_in, start = text[max(start, pause.end() - _LONGEST_REMARK) : pause.end()].strip(), pause.end()
        if _CLAIMS_IT.search(lead_in):
            if pause[0][0] in ":：" and not is_pointed_back_at:
                return None
            continue
        is_announced = is_announced or bool(_POINTS_AT_TEXT.search(lead_in))
        if pause[0][0] in ":：":
            if "\n" in pause[0] or _POINTS_AT_TEXT.search(lead_in) or _NAMES_A_SOURCE.search(lead_in):
                return start
        elif is_announced and "\n" in pause[0] and text[start:].strip():
            return start
    if is_pointed_back_at:
        return 0
    # With no word of introduction, a document shows by its length, and by having no author in it.
    first, _, rest = body.partition("\n")
    if len(rest) > _SHORTEST_DOCUMENT and not _SPEAKS.search(rest):
        return len(first) if _SPEAKS.search(first) or _ADDRESSES_US.search(first) else 0
    return None
