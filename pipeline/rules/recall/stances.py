"""Likes, dislikes and limits. They bear on a request for advice even when it shares no word with them."""

import re

_I = (
    r"\b(?:i|we)(?:'m|'ve|'d|'re| am| are| have| would| get)?"
    r"(?: (?:\w+ly|much|just|also|always|still|do|very|so|been)){0,3} "
)
_STANCE = re.compile(
    rf"{_I}(?:prefer|dislike|hate|love|adore|enjoy|(?<!'d )(?<!would )like"
    r"|avoid|refuse|detest|despise|loathe|only|never"
    r"|always|follow an?|stick|rather|value|prioriti[sz]e|favou?r|believe|insist|require|struggle|suffer|stay away"
    r"|steer clear|(?:try|tend|choose|need|want) (?:not )?to (?:avoid|stay|keep|only)|learn (?:best|better)"
    r"|can(?:not|'t| only| not) (?!find|figure|remember|wait|believe|seem|get)|(?:do not|don't|won't|will not)"
    r" (?!know|think|understand|remember|see|get)|not (?:a|an|into|interested|keen|comfortable|willing|fond|open|big)"
    r"|(?:an? )?(?:\w+ )?(?:fan|vegan|vegetarian|pescatarian|allergic|intolerant|sensitive|afraid|scared|terrified"
    r"|averse|opposed|committed|diabetic|(?:sea|car)sick|uncomfortable)|on a \w+ (?:budget|diet)|no (?:interest|desire)"
    r"|find [^.?!]{1,80}(?:boring|annoying|too |un\w+|dis\w+|over\w+|stressful|tedious))"
    r"|\b(?:i|my)\b[^.?!]{0,40}\b(?:aversion|preferences?|allerg\w+|intoleran\w+|phobia|fear of|dislike|distaste"
    r"|favou?rite|sensitivit\w+|disabilit\w+)|\b(?:not|n't) (?:really )?(?:my thing|for me)\b|\b(?:makes?|gives?) me "
    r"(?:sick|anxious|nervous|nauseous|an? (?:rash|headache|migraine)|hives)"
    r"|\b(?:me (?:gustan?|encantan?)|odio|prefiero|no (?:soporto|como|bebo)|(?:não )?gosto d\w+|odeio|prefiro|adoro"
    r"|j'(?:aime|adore)|je (?:déteste|préfère|n'aime pas|ne supporte)|ich (?:mag|hasse|liebe|bevorzuge|vertrage)"
    r"|mi piace|preferisco|al+[eé]rgi\w+|люблю|ненавижу|предпочитаю)\b"
)
_UNSPACED_STANCE = re.compile(
    r"喜[欢歡]|讨厌|討厭|不[爱愛]?吃|不能[吃喝]|[过過]敏|受不了"
    r"|好きです|が好き|嫌い|苦手|アレルギー|좋아해|싫어|못 먹|알레르기|ชอบ|แพ้"
)
_WANTS_ADVICE = re.compile(
    r"\b(?:recommend\w*|suggest\w*|advi[cs]e|tips?|ideas?|options|should (?:i|we)|(?:shall|could|can) (?:i|we)"
    r"|best|good|great|looking for|help me|plan (?:a|my|our|me)|what to|where to|must-\w+|recom[ie]+nd\w+"
    r"|sug[ie]+r\w+|conseil\w*|empf[ie]\w+|consigli\w+|посоветуй\w*)\b|推[荐薦]|建[议議]|[吃买做]什么好|去哪|おすすめ|オススメ"
    r"|추천|แนะนำ"
)


def states_a_stance(text: str) -> bool:
    said = text.lower().replace("’", "'")
    return bool(_STANCE.search(said) or (not said.isascii() and _UNSPACED_STANCE.search(said)))


def wants_advice(folded: str) -> bool:
    return bool(_WANTS_ADVICE.search(folded))
