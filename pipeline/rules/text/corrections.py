"""Whether a message looks as if it corrects or withdraws something said earlier."""

import re

from prebrief.pipeline.rules.text import sentences

_CUES = re.compile(
    r"^\W*(?:no|nope|nah|wait|não|non|nein|nee|nie|нет|hayır)\b(?! (?:problem|worries|thanks|idea))|^\*\w|^\S+\*$"
    r"|, not \w|\b(?=\w)(?:"
    # English
    r"actually|sorry|oops|whoops|typo|correction|meant|i mean|mistake\w*|misspoke|misread|mixed up|wrong|incorrect"
    r"|my bad|instead|rather|make (?:that|it)|(?:scratch|scrap|strike|ignore|disregard|forget) (?:that|it|what|the|my)"
    r"|never ?mind|on second thoughts?|take (?:that|it) back|changed?|update[d:]|no longer|any ?more|after all"
    r"|turn(?:s|ed) out|not (?:true|really|right|quite|me)|should (?:be|have been|read)|kidding|joking|jk|lied"
    r"|cancel\w*|called off|is off|postponed|rescheduled|fell through|again now|used to"
    # Spanish, Portuguese, French, Italian
    r"|perd[oó]n\w*|perdão|disculpa|desculp\w+|pardon|désolée?|scus[ai]\w*|qu(?:ise|ería|is) d[ei][cz][ie]r"
    r"|voulais dire|volevo dire|intendevo|equivoqu\w+|enganei|errei|trompée?|sbagliat\w+|erreur|corre[cç]\w*[oóã][no]"
    r"|correzione|en realidad|na verdade|afinal|aliás|en fait|finalement|plutôt|in realtà|anzi|invece|mejor dicho"
    r"|en vez|em vez|ya no|já não|não mais|n(?:e |')\w+ plus|non \w+ più|cambi\w+|mud(?:ei|ou|ança)|chang[ée]\w*"
    r"|an+ul+\w+|desmarc\w+|olvida|esquece"
    # German, Dutch, Nordic, Polish, Turkish, Indonesian, Vietnamese
    r"|entschuldig\w+|meinte|eigentlich|doch|korrektur|tippfehler|falsch|vertan|stattdessen|(?:nicht"
    r"|kein\w*(?: \w+)?) mehr|abgesagt|storniert|verschoben|geändert|bedoel\w*|eigenlijk|niet meer|geannuleerd"
    r"|afgezegd|förlåt|menade|mente|inställ\w+|przepraszam|jednak|pomyłka|już nie|odwoła\w+|aslında|yanlış|iptal|artık"
    r"|vazgeçtim|maaf|maksud\w*|batal\w*|nhầm|xin lỗi|hủy"
    # Russian, Ukrainian
    r"|извини\w*|прости\w*|вибач\w*|ошиб\w+|опечатк\w|имела? в виду|на самом деле|точнее|вернее|(?:больше|уже) не"
    r"|отмен\w+|передумал\w*|перен[её]с\w*|скасов\w+)\b"
)
# Apart, since a pattern that need not start at a word is tried at every character.
_UNSPACED_CUES = re.compile(
    r"[说說写寫打搞记記弄][错錯]|不[对對]|更正|其[实實]|应该是|抱歉"
    r"|对不起|不好意思|不再|取消|改[成为為到了主]|算了|不是.{1,12}是|不\w{1,6}了|間違|訂正|やっぱり|実は|ではなく"
    r"|じゃなく|ごめん|すみません|キャンセル|中止|変更|やめ|아니[라고요,]|잘못|정정|사실은?|죄송|미안|취소|변경"
    r"|더 이상|ขอโทษ|ผิด|ยกเลิก|ที่จริง|เปลี่ยน|آسف|أقصد|خطأ|إلغاء|ألغي|गलत|माफ़?|रद्द|दरअसल"
)


def looks_like_correction(text: str) -> bool:
    """Generous, since a message that passes is only shown beside what it may correct."""
    said = sentences.own_words(sentences.ends(text)).lower().strip()
    return bool(_CUES.search(said) or (not said.isascii() and _UNSPACED_CUES.search(said)))
