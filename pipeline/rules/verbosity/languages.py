"""The cues for a length of reply in languages other than English. Scripts without spaces come second in each."""

import re


def phrases(spaced: str, unspaced: str = "(?!)") -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{spaced})(?![\w-])|{unspaced}")


TERSE = phrases(
    r"en una (?:sola )?(?:palabra|frase|línea)|em uma (?:só )?(?:palavra|frase)|en un (?:seul )?mot|en une (?:seule )?"
    r"phrase|in einem (?:wort|satz)|mit einem wort|in una (?:sola )?(?:parola|frase|riga)|in één (?:woord|zin)"
    r"|одним (?:словом|предложением)|в двух словах|jednym (?:słowem|zdaniem)|tek (?:kelime|cümle)(?:yle|de)"
    r"|sí o no|sim ou não|oui ou non|ja oder nein|да или нет",
    r"[用以]一句[话話]|一句[话話](?:回答|总结|總結|概括|说|解释)|用一个[字词]|一言で|一文で|한\s?(?:마디|문장"
    r"|단어)으?로",
)
SHORTER = phrases(
    r"(?:s[eé]|sea|seja|sii|sia|sois|soyez) (?:m[aá]s |mais |più |plus |muy )?(?:breve|bref|brève|concis[oae]?)"
    r"|brevemente|in breve|en bref|(?:de|en) (?:forma|manera) (?:breve|concisa|resumida)|resumidamente"
    r"|e[nm] po[cu]+as palab?v?ras|(?:respuestas?|respostas?|rispost[ae]|réponses?) (?:m[aá]s |mais |più |plus )?"
    r"(?:cortas?|curtas?|brev[ei]s?|courtes?|brèves?)|brièvement|en quelques mots|fais court"
    r"|fass(?:e|en)? (?:dich|sie sich) (?:bitte )?kurz|kurze antwort(?:en)?|kurz und (?:knapp|bündig)"
    r"|(?:antworte|erklär|erkläre|antworten sie)(?: \w+){0,4} (?:kurz|kürzer|knapp)|houd? het kort|kort antwoord"
    r"|antwoord kort|in het kort|svara kort|kortfattat|кратко|вкратце|покороче|коротко|стисло|krótko|zwięźle|kısaca"
    r"|kısa (?:tut|cevap)|secara singkat|jawab singkat|ngắn gọn|باختصار|בקצרה",
    r"(?:简短|簡短|简洁|简要|簡要|简单|簡單)地?(?:回答|回复|[说說讲講]|介[绍紹]|解[释釋]|概括|总结)|(?:简短|簡短"
    r"|简洁)(?:一?[点點些]|\W*$)"
    r"|长话短说|簡潔に|手短に|(?:短く|簡単に)(?:答|説明|教え|まとめ|お願い)|간단히|간단하게 (?:답|설명|말)|짧게 (?:답"
    r"|대답|설명|말|요약|해)"
    r"|간결하게|สั้น ?ๆ|संक्षेप में",
)
DETAILED = phrases(
    r"(?:en|con) (?:más |todo |mucho )?detalle|detalladamente|paso a paso|(?:em|com) (?:mais )?detalhes?|detalhadamente"
    r"|passo a passo|en détails?|étape par étape|ausführlich(?:er)?|im detail|detailliert|schritt für schritt"
    r"|(?:respuestas?|respostas?|rispost[ae]|réponses?|explica\w+|spiegazione) (?:m[aá]s |mais |più |plus )?"
    r"(?:detalladas?|detalhadas?|dettagliat[ae]|détaillées?)|ausführliche (?:antwort|erklärung)\w*"
    r"|(?:in|nel) dettaglio|dettagliatamente|passo (?:dopo )?passo|uitgebreid uit|stap voor stap|steg för steg"
    r"|(?:по)?подробн(?:о|ее)|пошагово|детально|докладно|szczegółowo|krok po kroku|(?:ayrıntılı|detaylı) (?:olarak"
    r"|anlat\w*|açıkla\w*)|adım adım|secara (?:rinci|detail)|(?:giải thích|trả lời) chi tiết|بالتفصيل|בפירוט",
    r"(?:详细|詳細)(?:地|的)?(?:[说說讲講]|解|介[绍紹]|描述|回答|一?[点點]|一些|分析)|一步一步|詳細に"
    r"|詳しく(?:教え|説明|解説|お願い|答|書|知りたい|\W*$)|자세(?:히|하게)|상세(?:히|하게)|อย่างละเอียด|विस्तार से",
)
LASTING = phrases(
    r"a partir de (?:ahora|agora)|de ahora en adelante|de agora em diante|siempre|sempre|d'ora in (?:poi|avanti)"
    r"|désormais|dorénavant|à partir de maintenant|toujours|ab (?:jetzt|sofort)|von nun an|in zukunft|immer|voortaan"
    r"|vanaf nu|всегда|впредь|отныне|od teraz|zawsze|bundan sonra|mulai sekarang|từ giờ|من الآن"
    r"|(?:prefiero|prefiro|préfère|preferisco|bevorzuge) (?:\w+ ){0,2}(?:respuestas|respostas|réponses|risposte"
    r"|antworten)",
    "以后|以後|从现在|從現在|今后|今後|これから|앞으로|ต่อไปนี้|अब से",
)
ENDING = phrases(
    r"(?:respuestas|respostas|risposte|réponses) norma(?:les|is|li)|responde(?:r)? normalmente|réponds normalement"
    r"|(?:antworte )wieder normal|wieder normal antworten|отвечай как обычно",
    "恢复正常(?:回答|长度)|普通に答えて|평소처럼 (?:답|대답)",
)
DEPTH = phrases(
    r"por qué|por que|cómo(?! est[áa]s)|pourquoi|comment (?:faire|fonctionne)|warum|wieso|wie funktioniert|perché"
    r"|почему|зачем|expl[ií](?:ca|que)\w*|erklär\w*|spiega\w*|объясни\w*",
    "为什么|為什麼|为何|如何|怎么(?!样)|区别|比较一下|对比|解释|なぜ|どうして|どうやって|違い|왜|어떻게|차이",
)
WORK = phrases(
    r"escr[ií]be\w*|redacta|escrev[ae]|[ée]cri(?:s|vez)|rédigez?|schreib(?:e|en)?|verfasse|scrivi\w*|schrijf|napisz"
    r"|напиши(?:те)?|tradu(?:ce|za?|is|ci)|übersetze|переведи",
    r"[写寫]一?[篇个個封首份段]|翻[译譯訳]|書いて|作成して|써\s?(?:줘|주세요)|작성해|번역해",
)
DENIED = re.compile(
    r"(?:\b(?:não|pas|sin|sem|sans|senza|non|nicht|ohne|keine?|niet|не|без|nie|no (?:hace|es|me|lo|quiero|necesito))"
    r"(?: [\w']+){0,3} |(?:不要|不用|别|不必|无需)[那么太]*)$"
)
DENIED_AFTER = re.compile(r"\w{0,4}(?:なくて|ないで)|[\w ]{0,6}(?:지 마|필요 ?없)")
