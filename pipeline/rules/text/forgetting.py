"""Whether a user's message asks not to be remembered, and what it means by that."""

import re
from typing import Literal, NamedTuple

from prebrief.pipeline.rules.text import sentences

Scope = Literal["itself", "previous", "matter", "conversation", "everything"]


class Forget(NamedTuple):
    scope: Scope
    matter: str = ""
    """As the user named it, in lower case: "my address", "i work at acme"."""


# A request opens its clause, which keeps out "I don't remember that" and "don't forget that".
_OPENS = (
    r"(?:^|[,;:(，；：—]\s*|\s[-–]\s|\s(?=(?:but|so|please|and please) ))[¡¿]?(?:(?:please|pls|kindly|and|but|so|oh|ok"
    r"|okay|also|just|now|actually|wait|(?:can|could|would|will) you|i(?:'d| would)? (?:want|need|like|prefer"
    r"|rather) (?:that )?you(?: to)?|por favor|pero|y|mas|puedes|podrías|pode|s'il (?:te|vous) pla[iî]t|mais"
    r"|(?:peux-tu|pouvez-vous)|bitte|aber|und|per favore|ma|puoi|alsjeblieft|proszę|пожалуйста|но|и|lütfen)\b[ ,]*"
    r"|请你?|請你?|麻烦你?|但是?|你)*"
)
_KEEP = r"(?:remember|store|save|keep|record|memori[sz]e|note|log|retain)"
_ANY = r"(?P<what>[^,;:，；：]{1,120}?)"
_VERB_FIRST = (
    rf"(?:(?:don't|dont|do not|never|didn't|no need to|(?<=you )not|(?<=please )not|not to)(?: ever)? {_KEEP}"
    r"|stop remembering|forget(?! it\b)|(?<=please |can you)\s?forget|(?:delete|erase|remove|wipe|clear|drop)"
    r"(?=.* from (?:your )?memor| what (?:i|you know)| (?:the|your) memory of)"
    r"|olv[ií]d(?:a|e|ar|ate de)|no (?:recuerdes|guardes|memorices)|esque[cç](?:e|a|er)|não (?:se )?(?:lembre|guarde"
    r"|memorize|salve)|oubli(?:e|ez|er)|ne (?:retiens|retenez|mémorisez?|gardez?) pas|ne te souviens pas"
    r"|n'enregistrez? pas|vergiss|vergessen sie|dimentica(?:re|ti)?|non (?:ricordare|memorizzare|salvare)"
    r"|vergeet(?!.* niet\b)|zapomnij|nie (?:zapamiętuj|zapisuj)|забудь(?:те)?|не (?:запоминай|сохраняй)(?:те)?|انس"
    r"|لا (?:تتذكر|تحفظ)|hãy quên|lupakan|jangan (?:ingat|simpan))\b(?!.*\bnicht\b)|忘(?:掉|记|記|了(?!.{0,12}了))"
    r"|(?:别|別|不要|不用|不必)(?:记住|記住|记录|記錄|记下|保存)|ช่วยลืม|ลืม(?=เรื่อง|ที่)|อย่าจำ|ไม่ต้องจำ"
)
_SHAPES = [
    re.compile(_OPENS + shape)
    for shape in (
        rf"(?:{_VERB_FIRST})(?:,(?= (?:dass|wo|was|что|где|że) ))?\s*(?P<what>[^,;:，；：]{{0,120}})",
        rf"(?:merke? dir|speichere?|merken sie sich|onthoud|bewaar) {_ANY} (?:nicht|niet)\b",
        rf"把{_ANY}忘(?:掉|了|记)",
        rf"{_ANY}(?:[はをも]|のこと[はを])?(?:忘れて(?:ください|下さい|ほしい|くれ|ね)?|(?:覚え|記憶し|記録し|保存し)ないで\w*)$",
        rf"{_ANY}[은는을를]?\s*(?:잊어\s?(?:줘|주세요|버려|라)|(?:기억|저장)하지\s?(?:마|말아))",
        rf"{_ANY}(?: unut(?:un)?| hatırlama| kaydetme| भूल (?:जाओ|जाइए|जाएं)| याद मत रख\S*)$",
        rf"{_ANY}(?:别|別|不要|不用)(?:记住|記住|记录|記錄|记下来?|保存)$",
    )
]
_OFF_THE_RECORD = re.compile(
    r"(?:^|[,;(] ?|\b(?:(?:this|that|it)(?:'s| is| was| stays)|keep (?:this|that|it)) )(?:just |strictly )?"
    r"(?:off[ -]the[ -]record|between (?:us|you and me)(?=[,:]))(?=\s*(?:[,:;)—–-]|but\b|please\b|i\b|my\b|$))"
    r"|^(?:extraoficialmente|entre nosotros|entre nous|officieusement|unter uns(?: gesagt)?|не для протокола)[,:]"
    r"|オフレコ|ここだけの話|오프 ?더 ?레코드"
)
# Each language's request has one of these, so that most messages meet no pattern.
_HINT = re.compile(
    r"forget|rememb|memor|record|n(?:'t|t|ot|ever|eed to|ot to)(?: ever)? (?:store|save|keep|note|log|retain)"
    r"|what (?:i|you know)|between|olv[ií]d|recuerd|guard|esque[cç]|lembre|salv|oubli|ret[ie]|gard|mémor|souviens"
    r"|enregistr|verg[ie]|merk|speich|dimentic|ricord|onthoud|bewaar|zap[oai]|lupakan|jangan|unut|hatırlama|kaydetme"
    r"|quên|ofici|offici|entre no|unter uns|заб|запом|сохран|проток|[忘记記覚存잊]|기억|저장|레코드|オフレコ|ここだけ"
    r"|ลืม|จำ|انس|تتذكر|تحفظ|भूल|याद"
)
_TRIMMINGS = re.compile(
    r"^(?:about|bitte|de|do|da|o|про|об?|the memory of|your memory of) |(?: (?:please|pls|thanks|ok|okay|though|now"
    r"|again|too|either|anywhere|any ?more|for (?:later|good|next time|the future)|(?:in|to|from) (?:your )?memor(?:y"
    r"|ies)|por favor|bitte|wieder|s'il (?:te|vous) pla[iî]t|per favore|пожалуйста)|[吧了]|ด้วย|นะ)+$"
)
_JUST_SAID = re.compile(
    r"(?:(?:any of )?that(?: last \w+| part| bit)?|(?:everything |anything |all )?(?:that )?(?:what )?i (?:just |ever )"
    r"(?:said|told you|wrote|mentioned|shared)(?: that| this| it| anything)?|(?:what|(?:that )?)\s?i (?:said|told you"
    r"|wrote|mentioned)(?: that| this| it| anything| earlier| before| above)?|(?:my|the) (?:last|previous) (?:message"
    r"|one)|the above|eso|lo anterior|lo que (?:te )?(?:acabo de decir(?:te)?|dije|he dicho)"
    r"|(?:o )?que (?:eu )?(?:acabei de dizer|disse)|ce que (?:je viens de (?:te |vous )?dire|j'ai dit)"
    r"|was ich (?:dir )?(?:gerade|eben) gesagt habe|(?:quello|ciò) che ho (?:appena )?detto"
    r"|что я (?:только что )?сказала?|我?(?:刚才?|剛才?|刚刚)\w{0,5}|(?:今|さっき)(?:の話?|言った(?:こと)?)|それ"
    r"|방금.{0,8}|그[거건것])"
)
_POINTER = re.compile(
    r"(?:any of )?(?:this|it)(?: message| one| information| info| about me)?|the following|what (?:follows"
    r"|i'm about to \w+(?: you)?)|esto|d?is[st]o|ça|cela|ceci|das|dies|es|questo|dit|dat|tego|это(?:го)?"
    r"|[这這那][个個些条]?(?:件?事|消息)?|これ|この(?:話|こと)|이[거건것]|bunu|यह|इसे|هذا|ini|itu|(?:เรื่อง|อัน)นี้"
)
_CONVERSATION = re.compile(
    r"(?:(?:any|every)thing (?:from|in) |any of )?(?:this|our|esta|essa|cette|diese[ns]?|questa|этот|[这這][次段个]"
    r"|この|이) ?(?:whole |entire )?(?:conversation|chat|conversación|conversa|gespräch|unterhaltung|conversazione"
    r"|разговор|对话|對話|会話|대화)"
)
_EVERYTHING = re.compile(
    r"(?:everything|all|what) (?:(?:that )?you know )?about me|(?:everything|all) (?:that )?i(?:'ve"
    r"| have)? (?:ever )?told you(?: about me| about myself| so far)?|todo (?:lo que sabes )?(?:sobre|de) mí"
    r"|tudo (?:o que (?:você )?sabe )?sobre mim|tout (?:ce que tu sais )?(?:sur|de) moi|alles über mich|вс[её] обо мне"
    r"|关于我的一切"
)
# Only what is the user's own: "forget the sauce" and "don't save the file" are about the task.
_MATTER = re.compile(
    r"(?:(?:(?:what|everything|anything|all) (?:that )?(?:(?:i(?:'ve| have)?|you) (?:just )?(?:said|told you|mentioned"
    r"|know) )?about|(?:that )?i (?:ever )?(?:said|mentioned|told you)(?: about| that)?|lo que (?:te )?dije (?:sobre"
    r"|de)|lo de) (?P<told>.+)|the (?P<given>.+) (?:that )?i (?:just )?(?:gave|told|sent|mentioned|shared)\b.*"
    r"|(?:(?:the fact )?that |que |dass |che |dat |что |że )(?P<clause>(?:(?<!that )|(?=i\b|we\b|my |our )).+)"
    r"|(?P<own>(?:my|our|i|where (?:i|we)|who i|how (?:old|much) i|mis?|dónde|(?:[oa]s? )?(?:meu|minha)s?|onde|mon|ma"
    r"|mes|où|mein\w*|wo ich|(?:il |la |i |le )?mi[oae]|mijn|m[oó]j\w*|мо[йяиюёе]\w*|где я|benim|मेर\S+|내|제"
    r"|나의)\b.+|(?:关于)?(?:我|私|僕).+|.+(?:ของฉัน|ของผม| của tôi| saya)))"
)
_NOT_A_MEMORY = re.compile(
    r"\b(?:question|request|instructions?|prompt|changes|edits|files?|draft|work|progress|code|waiting)$"
)


def asks_to_forget(text: str) -> Forget | None:
    """Quotations and code ask nothing. Whatever the scope, the message that asks is not to be remembered either."""
    text = sentences.plain(sentences.ends(text)).lower()
    if not _HINT.search(text):
        return None
    said = [each.rstrip(" .!?。！？…)") for each in sentences.sentences(sentences.own_words(text))]
    for at, sentence in enumerate(said):
        for match in filter(None, (_OFF_THE_RECORD.search(sentence), *(shape.search(sentence) for shape in _SHAPES))):
            what = _TRIMMINGS.sub("", match.groupdict().get("what", "this").strip())
            before, after = (
                " ".join([*said[:at], sentence[: match.start()]]),
                [sentence[match.end() :], *said[at + 1 :]],
            )
            if found := _meaning(what, before, " ".join(after)):
                return found
    return None


def _meaning(what: str, before: str, after: str) -> Forget | None:
    if _EVERYTHING.fullmatch(what):
        return Forget("everything")
    if _CONVERSATION.fullmatch(what):
        return Forget("conversation")
    points_back = bool(_JUST_SAID.fullmatch(what))
    if points_back or _POINTER.fullmatch(what):
        holds_it = _tells(before) or after.startswith((":", "：")) or (not points_back and _tells(after))
        return Forget("itself" if holds_it else "previous")
    named = _MATTER.fullmatch(what)
    if (
        named
        and named.lastgroup
        and not (named["own"] and what.startswith(("my ", "our ")) and _NOT_A_MEMORY.search(what))
    ):
        return Forget("matter", named[named.lastgroup])
    return None


def _tells(text: str) -> bool:
    """Unlike "Oops, that was private", which speaks of an earlier message."""
    remark = re.match(r"\W*(?:\w+\W+)?(?:that|this|it)(?:'s| is| was)\b|.*\bshouldn't have\b", text)
    return not remark and bool(sentences.content_words(text) - {"oops", "hmm", "um", "favor"})
