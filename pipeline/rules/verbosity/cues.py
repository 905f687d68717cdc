"""The phrases that ask for a length of reply. Each function reads one sentence, in lower case."""

import re

from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.verbosity import languages
from prebrief.pipeline.rules.verbosity.languages import phrases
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


_TERSE = phrases(
    rf"in (?:just |only )?(?:one|1|a single|a few|a) (?:words?|line|sentence)(?! (?:doc|of|with|that|processor))"
    rf"|(?:one|1|single)[- ](?:word|line|sentence)(?: {_REPLY}| only| max|{_ENDS})|{_OPENS}yes or no"
    r"|yes/no(?! questions)"
    r"|tl;? ?dr(?!: )"
    rf"|(?:just|only) (?:give me |tell me |say |answer )?(?:the (?:answer|number|command|code|name|result){_ENDS}"
    rf"|yes or no)|(?:answer|number|code|command) only{_ENDS}|(?:{_BE}|{_KEEP}) {_VERY}terse|terse(?: {_REPLY}|ly)"
    rf"|(?:{_BE}|{_KEEP}) (?:very|really|super|extremely) {_SHORT}|as (?:short|brief|few words) as (?:possible|you can)"
    rf"|{_OPENS}(?:no|without(?: any)?) explanations?{_ENDS}"
)
_SHORTER = phrases(
    rf"(?:{_BE}|{_KEEP}) {_VERY}{_SHORT}|{_OPENS}(?:briefly|concisely|succinctly)|{_TELL} (?:\w+ ){{0,4}}(?:briefly"
    rf"|concisely|succinctly)|(?:briefly|concisely){_ENDS}|{_SHORT} {_REPLY}(?! questions?)"
    rf"|{_OPENS}in (?:short|brief|a nutshell)"
    rf"|{_OPENS}(?:shorter|less detail|fewer words|no (?:fluff|waffle|essays?)|too (?:long|wordy|verbose)){_ENDS}"
    rf"|(?:be|being) less {_LONG}|{_REPLY} (?:(?:to be|should be) )?{_VERY}(?:short(?:er)?|brief|concise)"
    rf"|{_REPLY} (?:are|is|was|were) (?:\w+ )?too (?:long|{_LONG})|(?:get|straight) to the point|cut to the chase"
    r"|(?:don't|do not|stop|no) rambl(?:e|ing)"
    r"|(?:skip|spare me) the (?:details?|explanations?)|(?:just|me) the (?:gist|highlights|basics|key points)"
    r"|in (?:a couple of|a few) (?:sentences|lines)"
)
_DETAILED = phrases(
    rf"in (?:(?:more|great|greater|full|much|some|as much) )?(?:detail|depth)|(?:{_BE}|{_KEEP}) {_VERY}{_LONG}"
    rf"|(?:{_LONG}|long(?:er)?|full|complete) (?:{_REPLY}|breakdown|guide|walkthrough|analysis|comparison|instructions)"
    rf"|{_LONG} (?:review|description|account|report|look|plan for)"
    rf"|step[- ]by[- ]step|walk me through|{_OPENS}(?:elaborate|expand on|go deeper|more details?)|deep[- ]dive"
    rf"|(?:go(?:ing)? into|me|want|need|with|include|add) (?:(?:more|all the|full|much|every|lots of|a lot of) details?"
    rf"|detail)|{_TELL} (?:\w+ ){{0,4}}(?:thoroughly|fully|at length)|(?:tell me|explain) everything"
    rf"|{_REPLY} (?:are|is|was|were) (?:\w+ )?too (?:short|brief|terse)|{_REPLY} (?:to be|should be) {_VERY}{_LONG}"
)
_LEVELS: tuple[tuple[Verbosity, re.Pattern[str]], ...] = (
    ("terse", _TERSE),
    ("concise", _SHORTER),
    ("detailed", _DETAILED),
)
_OTHER_LEVELS: tuple[tuple[Verbosity, re.Pattern[str]], ...] = (
    ("terse", languages.TERSE),
    ("concise", languages.SHORTER),
    ("detailed", languages.DETAILED),
)
_OPPOSITE: dict[Verbosity, Verbosity] = {"terse": "moderate", "concise": "detailed", "detailed": "concise"}
_DENIED = re.compile(
    r"(?:\b(?:don'?t|do not|not|no need|needn't|never|stop|without|no more|no|avoid|hate|enough)"
    r"(?: (?:to|for|have|need|want|give|go|me|you|a|an|the|any|such|with|it|this|that|too|so|explain|like|always))*"
    r" )$"
)
# "I'll keep it short" and "she explained it in detail" tell of something, and ask for nothing.
_TOLD = re.compile(
    r"\b(?:i(?:'ll| will| shall| am going to|'m going to)|let me|(?:i|we|he|she|they) (?:\w+ )?(?:\w+[^e]ed|wrote|read"
    r"|gave|got|said|told|sent|went|spoke|met|had)|he|she)\b[^,;:]{0,40}$"
)
_LASTING = phrases(
    r"from (?:now|here) on|going forward|(?:in|for) (?:the )?future|henceforth|by default|as a rule|every time"
    rf"|for the rest of|(?<!you )(?<!are )(?<!'re )always|in general|all (?:of )?your {_REPLY}"
    r"|keep (?:your |the )?(?:answers|replies|responses)|i (?:\w+ )?(?:prefer|like|want) (?:\w+ ){1,3}(?:answers"
    r"|replies|responses|explanations)|stop being|your (?:answers|replies|responses) are"
)
_ONCE = re.compile(r"\b(?:this time|this once|for this one|for now)\b")
_ENDING = phrases(
    rf"(?:back to|return to|resume) (?:your |the )?(?:normal|usual|regular|default)[- ](?:length|style|{_REPLY})"
    rf"|(?:^|you can |please )go back to normal{_ENDS}|(?:answer|reply|respond) (?:normally|as usual)"
    rf"|(?:normal|regular|usual)[- ](?:length )?{_REPLY} (?:again|from now on|(?:is|are) fine)"
    rf"|(?:no need to|(?:don't|do not|no longer) (?:need|have) to) (?:be|keep \w+(?: \w+)?) {_VERY}(?:{_SHORT}|{_LONG})"
    rf" (?:any ?more|from now on)|(?:can stop|no longer (?:need|have) to) (?:be|being|keep(?:ing)? it) {_VERY}"
    rf"(?:{_SHORT}|{_LONG})|forget (?:what i said )?about (?:being|keeping it) (?:{_SHORT}|{_LONG})",
)
_LASTING_WORDS = sentences.word_list("""
now here forward future henceforth default rule every rest always general answers replies responses explanations stop
normal normally usual regular anymore more longer forget are
""")
# Every English cue has one of these words.
_LENGTH_WORDS = sentences.word_list("""
short shorter brief briefer briefly concise concisely succinct succinctly quick point terse tersely word words line
lines sentence sentences yes dr tldr answer answers reply replies respond response responses explanation explanations
detail details detailed depth thorough thoroughly comprehensive verbose wordy winded exhaustive elaborate step fluff
waffle essay essays gist normal usual regular default length only number command code name result nutshell long longer
chase highlights basics points full fully complete walk expand deeper deep everything ramble rambling
""")
_DEPTH = phrases(
    r"why(?! not\W*$)|how (?:come|to|(?:do|does|did|can|could|should|would|will|might|is|are|was|were)"
    r"(?! (?:you|u|things|it going|your \w+|everything|life)(?: doing| today| going| do)?\W*$))|how \w+ works?"
    r"|compare|comparison|differences? between|differs?|the difference|versus|vs|pros and cons|trade-?offs?"
    r"|(?:^|(?<=you )|(?<=please ))explain|which is better"
)
_NOT_ASKING = re.compile(r"\b(?:that'?s|that is|this is|which is|i know|i see) (?:why|how)\b")


# A piece of work has a length of its own, which neither a habit nor an earlier request knows.
_WORK = phrases(
    r"(?:write|draft|compose|create|generate|make|prepare|produce|design|build|develop|give|need|want|tell)"
    r"(?: (?!(?:of|for|about|on|from|to|in|the)\b)[\w'-]+){0,5} (?:essay|story|article|letter|e-?mail|report|poem|song"
    r"|script|program|function|class|code|plan|itinerary|recipe|guide|tutorial|post|speech|proposal|chapter|contract"
    r"|table|list|outline|paper|dialogue|quiz|lesson)s?|(?:write|spell|list|print) (?:\w+ )?out|(?:list|name) (?:all"
    r"|every)|(?:the )(?:whole|entire|full|complete) \w+|rewrite|translate|proofread|implement|refactor"
)
_WRITES = re.compile(rf"{_OPENS}(?:write|draft|compose|list|continue|go on)\b")
_OF_A_PART = re.compile(r"^make|summary|overview|recap|rundown|version|explanation|messages|code|to be")
_EACH = re.compile(r"\b(?:each|every|per|apiece|cada|chaque|jede[nmrs]?|ogni)\b(?! time| answer| reply)|每|それぞれ")
_NUMBERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "ten": 10, "twenty": 20, "fifty": 50}
_WORDS_IN = {"word": 1, "palab": 1, "palav": 1, "mot": 1, "wört": 1, "parol": 1, "слов": 1, "字": 0.6, "文字": 0.4}
_WORDS_IN |= {"sentence": 20, "frase": 20, "phrase": 20, "sätze": 20, "line": 12, "paragraph": 80, "page": 400}
_SIZE = re.compile(
    r"(?:\b(?P<lead>in|within|under|most|than|to|max|maximum|least|about|around|write|an?|en|em|de|из) )?"
    rf"(?:just |only |exactly )?(?:\d+[-–])?(?P<count>(?<![\d,.])\d{{1,3}}(?:,?\d{{3}})?|\b(?:{'|'.join(_NUMBERS)}))"
    rf"[- ]?(?P<unit>{'|'.join(_WORDS_IN)})(?P<limit>s? (?:or (?:less|fewer)|max)|以[内內])?"
)
_ASKS = re.compile(
    rf"\b(?:{_TELL}|write|draft|give|keep|limit|sum|need|want|use|what|why|how|please|expl\w+|resum\w+|résum\w+"
    r"|r[eé]s?pond\w+|erklär\w+|antwort\w+)\b|回答|说|解释|介绍|答え|説明"
)


def requested(sentence: str, *, is_work: bool = False) -> set[Verbosity]:
    """Every length that it asks of the whole reply. Beside a piece of work, "a short summary" is only a part."""
    has_english = not sentences.words(sentence).isdisjoint(_LENGTH_WORDS)
    found: set[Verbosity] = set()
    refused: set[Verbosity] = set()
    for level, pattern in _LEVELS + _OTHER_LEVELS if has_english else _OTHER_LEVELS:
        for match in pattern.finditer(sentence):
            before = sentence[max(0, match.start() - 60) : match.start()]
            if _TOLD.search(before) or (is_work and level != "detailed" and _OF_A_PART.search(match[0])):
                continue
            if (
                _DENIED.search(before)
                or languages.DENIED.search(before)
                or languages.DENIED_AFTER.match(sentence, match.end())
            ):
                refused.add(_OPPOSITE[level])
            else:
                found.add("terse" if level == "concise" and not _MEASURED.search(match[0]) else level)
    if size := _size(sentence):
        found = {size}
    # A sentence for each of forty things is no short reply.
    return {"moderate"} if found - {"detailed"} and _EACH.search(sentence) else found or refused


def _size(sentence: str) -> Verbosity | None:
    for size in _SIZE.finditer(sentence):
        is_asked = _ASKS.search(sentence) or languages.WORK.search(sentence) or len(sentence) < len(size[0]) + 12
        is_of_the_reply = size["lead"] or size["limit"] or size["unit"].endswith("字")
        if is_asked and is_of_the_reply and not _TOLD.search(sentence[: size.start()]):
            words = (_NUMBERS.get(size["count"]) or int(size["count"].replace(",", ""))) * _WORDS_IN[size["unit"]]
            if words >= 300 and not size["limit"] and size["lead"] not in ("within", "under", "most", "than", "max"):
                return "detailed"
            is_a_floor = size["lead"] == "least" or sentence.endswith("more ", 0, size.start())
            is_a_floor = is_a_floor and not sentence.endswith("no more ", 0, size.start())
            return "moderate" if words > 60 or is_a_floor else "concise" if words > 20 else "terse"
    return None


def may_last(text: str) -> bool:
    """A quick test of a whole message, which spares most of them the patterns."""
    words, lowered = sentences.words(text), sentences.plain(text).lower()
    in_english = not _LENGTH_WORDS.isdisjoint(words) and not _LASTING_WORDS.isdisjoint(words)
    return in_english or bool(languages.LASTING.search(lowered) or languages.ENDING.search(lowered))


def is_lasting(sentence: str) -> bool:
    return bool(_LASTING.search(sentence) or languages.LASTING.search(sentence)) and not _ONCE.search(sentence)


def ends_standing(sentence: str) -> bool:
    return may_last(sentence) and bool(_ENDING.search(sentence) or languages.ENDING.search(sentence))


def asks_for_depth(sentence: str) -> bool:
    return bool(_DEPTH.search(sentence) or languages.DEPTH.search(sentence)) and not _NOT_ASKING.search(sentence)


def names_a_work(sentence: str) -> bool:
    return bool(_WORK.search(sentence))


def asks_for_writing(sentence: str) -> bool:
    return bool(_WORK.search(sentence) or _WRITES.search(sentence) or languages.WORK.search(sentence))
