"""The phrases that ask for a length of reply. Each function reads one sentence, in lower case."""

import re

from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.context import Verbosity

_VERY = r"(?:(?:very|really|super|more|extra|much|a bit|a little|as|so|too|nice and|pretty|that) ){0,2}"
_REPLY = r"(?:answers?|repl(?:y|ies)|responses?|explanations?|versions?|summary|overview|messages|rundown|recap)"
_KEEP = rf"(?:keep(?:ing)?|make) (?:it|this|that|them|things|everything|(?:all )?(?:your |the )?{_REPLY})"
_BE = r"(?:(?<!will )(?<!'ll )(?<!might )(?<!may )(?<!would )(?<!to )be|(?:you|need|try|have) to be|being|stay)"
_SHORT = r"(?:short(?:er)?|brief(?:er)?|concise|succinct|quick|to the point)"
_MEASURED = re.compile(r"concise|succinct|sentences|lines|summary|overview|rundown|recap|less |简洁|簡潔")
_LONG = r"(?:detailed|thorough|comprehensive|in[- ]depth|verbose|wordy|long-winded|exhaustive|elaborate)"
_TELL = r"(?:explain|describe|answer|reply|respond|tell|say|summari[sz]e|outline|list|compare|put it|go over)"
_OPENS = r"(?:^|(?<=[,:;(] )|(?<=\()|(?<=please )|(?<=you )|(?<=and )|(?<=but )|(?<=just ))"
_ENDS = r"(?=\W*$|,? (?:please|pls)|[,:;])"


def _phrases(spaced: str, unspaced: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{spaced})(?![\w-])|{unspaced}")


_TERSE = _phrases(
    rf"in (?:just |only )?(?:one|1|a single|a few|a) (?:words?|line|sentence)(?! (?:doc|of|with|that|processor))"
    rf"|(?:one|1|single)[- ](?:word|line|sentence)(?: {_REPLY}| only| max|{_ENDS})|{_OPENS}yes or no|yes/no|tl;? ?dr"
    rf"|(?:just|only) (?:give me |tell me |say |answer )?(?:the (?:answer|number|command|code|name|result){_ENDS}"
    rf"|yes or no)|(?:answer|number|code|command) only|(?:{_BE}|{_KEEP}) {_VERY}terse|terse(?: {_REPLY}|ly)"
    rf"|(?:{_BE}|{_KEEP}) (?:very|really|super|extremely) {_SHORT}|as (?:short|brief|few words) as (?:possible|you can)"
    rf"|{_OPENS}(?:no|without(?: any)?) explanations?{_ENDS}"
    r"|en una (?:palabra|frase)|en un mot|en une phrase|in einem (?:wort|satz)|одним словом",
    "一句话|一个字|一言で|한마디로",
)
_SHORTER = _phrases(
    rf"(?:{_BE}|{_KEEP}) {_VERY}{_SHORT}|{_OPENS}(?:briefly|concisely|succinctly)|{_TELL} (?:\w+ ){{0,4}}(?:briefly"
    rf"|concisely|succinctly)|(?:briefly|concisely){_ENDS}|{_SHORT} {_REPLY}|{_OPENS}in (?:short|brief|a nutshell)"
    rf"|{_OPENS}(?:shorter|less detail|fewer words|no (?:fluff|waffle|essays?)|too (?:long|wordy|verbose)){_ENDS}"
    rf"|(?:be|being) less {_LONG}|{_REPLY} (?:(?:to be|should be) )?{_VERY}(?:short(?:er)?|brief|concise)"
    rf"|{_REPLY} (?:are|is|was|were) (?:\w+ )?too (?:long|{_LONG})|(?:get|straight) to the point|cut to the chase"
    r"|(?:don't|do not|stop|no) rambl(?:e|ing)"
    r"|(?:skip|spare me) the (?:details?|explanations?)|(?:just|me) the (?:gist|highlights|basics|key points)"
    r"|in (?:two|three|2|3|a couple of|a few) (?:sentences|lines)|sé breve|brevemente|respuestas? (?:cortas?|breves?)"
    r"|seja breve|sois bref|soyez bref|brièvement|fass dich kurz|kurze antwort(?:en)?|kurz und knapp|кратко|коротко",
    "简短|简洁|簡短|简单(?:说|讲|点|回答)|简要|簡潔に|手短に|短く|간단히|짧게|간결하게",
)
_DETAILED = _phrases(
    rf"in (?:(?:more|great|greater|full|much|some|as much) )?(?:detail|depth)|(?:{_BE}|{_KEEP}) {_VERY}{_LONG}"
    rf"|(?:{_LONG}|long(?:er)?|full|complete) (?:{_REPLY}|breakdown|guide|walkthrough|analysis|comparison|instructions)"
    rf"|{_LONG} (?:review|description|account|report|look|plan for)"
    rf"|step[- ]by[- ]step|walk me through|{_OPENS}(?:elaborate|expand on|go deeper|more details?)|deep[- ]dive"
    rf"|(?:go(?:ing)? into|me|want|need|with|include|add) (?:(?:more|all the|full|much|every|lots of|a lot of) details?"
    rf"|detail)|{_TELL} (?:\w+ ){{0,4}}(?:thoroughly|fully|at length)|(?:tell me|explain) everything"
    rf"|{_REPLY} (?:are|is|was|were) (?:\w+ )?too (?:short|brief|terse)|{_REPLY} (?:to be|should be) {_VERY}{_LONG}"
    r"|en detalle|detalladamente|paso a paso|em detalhes?|passo a passo|en détail|étape par étape|ausführlich"
    r"|schritt für schritt|подробно|подробнее",
    "详细(?:地|的)?(?:说|讲|解|介绍|描述|回答|一?点|一些|分析)|詳細に|詳しく|一步一步|자세히|상세히",
)
_LEVELS: tuple[tuple[Verbosity, re.Pattern[str]], ...] = (
    ("terse", _TERSE),
    ("concise", _SHORTER),
    ("detailed", _DETAILED),
)
_OPPOSITE: dict[Verbosity, Verbosity] = {"terse": "moderate", "concise": "detailed", "detailed": "concise"}
_DENIED = re.compile(
    r"(?:\b(?:don'?t|do not|not|no need|needn't|never|stop|without|no more|no|avoid|hate|enough)"
    r"(?: (?:to|for|have|need|want|give|go|me|you|a|an|the|any|such|with|it|this|that|too|so|explain|like|always))*"
    r" |(?:不要|不用|别|不必|无需)[那么太]*)$"
)
# "I'll keep it short" and "she explained it in detail" tell of something, and ask for nothing.
_TOLD = re.compile(
    r"\b(?:i(?:'ll| will| shall| am going to|'m going to)|let me|(?:i|we|he|she|they) (?:\w+ )?(?:\w+[^e]ed|wrote|read"
    r"|gave|got|said|told|sent|went|spoke|met|had)|he|she)\b[^,;:]{0,40}$"
)
_LASTING = _phrases(
    r"from (?:now|here) on|going forward|(?:in|for) (?:the )?future|henceforth|by default|as a rule|every time"
    rf"|for the rest of|(?<!you )(?<!are )(?<!'re )always|in general|all (?:of )?your {_REPLY}"
    r"|keep (?:your |the )?(?:answers|replies|responses)|i (?:\w+ )?(?:prefer|like|want) (?:\w+ ){1,3}(?:answers"
    r"|replies|responses|explanations)|stop being|a partir de (?:ahora|agora)|de ahora en adelante|siempre|désormais"
    r"|dorénavant|toujours|ab jetzt|von nun an|immer|всегда|впредь",
    "以后|以後|从现在|今后|今後|これから|앞으로",
)
_ONCE = re.compile(r"\b(?:this time|this once|for this one|for now)\b")
_ENDING = _phrases(
    rf"(?:back to|return to|resume) (?:your |the )?(?:normal|usual|regular|default)[- ](?:length|style|{_REPLY})"
    rf"|(?:^|you can |please )go back to normal{_ENDS}|(?:answer|reply|respond) (?:normally|as usual)"
    rf"|(?:normal|regular|usual)[- ](?:length )?{_REPLY} (?:again|from now on|(?:is|are) fine)"
    rf"|(?:no need to|(?:don't|do not|no longer) (?:need|have) to) (?:be|keep \w+(?: \w+)?) {_VERY}(?:{_SHORT}|{_LONG})"
    rf" (?:any ?more|from now on)|(?:can stop|no longer (?:need|have) to) (?:be|being|keep(?:ing)? it) {_VERY}"
    rf"(?:{_SHORT}|{_LONG})|forget (?:what i said )?about (?:being|keeping it) (?:{_SHORT}|{_LONG})",
    "恢复正常(?:回答|长度)",
)
_LASTING_WORDS = sentences.word_list("""
now here forward future henceforth default rule every rest always general answers replies responses explanations stop
normal normally usual regular anymore more longer forget partir adelante siempre toujours jetzt nun immer
""")
# Every cue that is written in ASCII has one of these words.
_LENGTH_WORDS = sentences.word_list("""
short shorter brief briefer briefly concise concisely succinct succinctly quick point terse tersely word words line
lines sentence sentences yes dr tldr answer answers reply replies respond response responses explanation explanations
detail details detailed depth thorough thoroughly comprehensive verbose wordy winded exhaustive elaborate step fluff
waffle essay essays gist normal usual regular default length only number command code name result nutshell long longer
chase highlights basics points full fully complete walk expand deeper deep everything ramble rambling breve breves
brevemente corta cortas detalle detalladamente detalhe detalhes paso passo bref kurz kurze satz wort palabra frase mot
phrase
""")
_DEPTH = _phrases(
    r"why(?! not\W*$)|how (?:come|to|(?:do|does|did|can|could|should|would|will|might|is|are|was|were)"
    r"(?! (?:you|u|things|it going|your \w+|everything|life)(?: doing| today| going| do)?\W*$))|how \w+ works?"
    r"|compare|comparison|differences? between|differs?|the difference|versus|vs|pros and cons|trade-?offs?"
    r"|(?:^|(?<=you )|(?<=please ))explain|which is better|por qué|por que|cómo(?! est[áa]s)|pourquoi"
    r"|comment (?:faire|fonctionne)|warum|wieso|wie funktioniert|почему|зачем",
    "为什么|為什麼|为何|如何|怎么(?!样)|区别|比较一下|对比|なぜ|どうして|どうやって|違い|왜|어떻게|차이",
)
_NOT_ASKING = re.compile(r"\b(?:that'?s|that is|this is|which is|i know|i see) (?:why|how)\b")


def requested(sentence: str) -> Verbosity | None:
    """The most exact request, and of a short and a long one, the later."""
    if sentences.in_ascii_letters(sentence) and sentences.words(sentence).isdisjoint(_LENGTH_WORDS):
        return None
    found: list[tuple[bool, int, Verbosity]] = []
    for level, pattern in _LEVELS:
        for match in pattern.finditer(sentence):
            before = sentence[max(0, match.start() - 60) : match.start()]
            if _TOLD.search(before):
                continue
            denied = bool(_DENIED.search(before))
            place = len(sentence) if level == "terse" else match.start()
            asked = "terse" if level == "concise" and not _MEASURED.search(match[0]) else level
            found.append((not denied, place, _OPPOSITE[level] if denied else asked))
    return max(found)[2] if found else None


def may_last(text: str) -> bool:
    """A quick test of a whole message, which spares most of them the patterns."""
    if not sentences.in_ascii_letters(text):
        return bool(_LASTING.search(sentences.plain(text).lower()) or _ENDING.search(sentences.plain(text).lower()))
    words = sentences.spaced(text).decode().split()
    return not _LENGTH_WORDS.isdisjoint(words) and not _LASTING_WORDS.isdisjoint(words)


def is_lasting(sentence: str) -> bool:
    return bool(_LASTING.search(sentence)) and not _ONCE.search(sentence)


def ends_standing(sentence: str) -> bool:
    return may_last(sentence) and bool(_ENDING.search(sentence))


def asks_for_depth(sentence: str) -> bool:
    return bool(_DEPTH.search(sentence)) and not _NOT_ASKING.search(sentence)
