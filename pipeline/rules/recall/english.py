"""The word lists of recall, most of them English. Other languages are matched without them."""


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = listed("""
    a about above after again against all also am an and any are as at be because been before being below between both
    but by can cannot could did do does doing done down during each either else even ever few for from further had has
    have having he her here hers herself him himself his how however i if in into is it its itself just let me might
    more most much must my myself no nor not now of off on once only onto or other our ours ourselves out over own quite
    rather really s same shall she should so some such t than that the their theirs them themselves then there these
    they this those though through to too u under until up upon ur us very via was we were what when where whether which
    while who whom whose why will with within would yet you your yours yourself im ive dont didnt thats
""")

SMALL_TALK = listed("""
    ok okay k kk thanks thank thx ty cheers please pls yes yeah yep yup nope nah sure fine good great nice cool awesome
    amazing wonderful perfect excellent lovely wow oh ah aw aww hm hmm haha hahaha lol hi hello hey bye goodbye morning
    night evening got get gotcha sounds sound makes sense alright right sorry welcome see later soon lot lots well
    appreciate appreciated understood noted helps helped helpful totally definitely absolutely exactly glad hear going
    gracias vale hola merci salut bonjour danke hallo obrigado obrigada grazie ciao спасибо привет хорошо
    好 好的 谢 谢谢 嗯 你好 あり りが がと とう はい
""")
"""A message made only of these asks for nothing."""

QUESTION_FRAME = listed("""
    kind kinds type types sort many mention mentioned mentions say said says tell told remind remember recall ago
    earlier previous previously conversation chat discussed discuss talked wondering please according likely
    describe described regarding something anything thing things total currently current different times
    suggest suggestion suggestions recommend recommendations advice tips ideas think know
""")
"""Words with which one asks, and which the answer need not hold."""

FIRST_PERSON = listed(
    "i i'm i've i'd i'll im ive me my mine myself we we're we've we'd we'll our ours us 我 私 僕 나 저 내 제 ฉั ผม"
)
POINTERS = listed("it it's that that's this those these they them one ones he she him there former latter other")

MONTHS = tuple("january february march april may june july august september october november december".split())  # noqa: SIM905
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NUMBERS = {
    word: value
    for value, word in enumerate(
        ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"), 1
    )
}
TIME_WORDS = (frozenset(MONTHS + WEEKDAYS) - {"may"}) | listed("""
    yesterday today tonight tomorrow ago last next recently week weeks weekend month months year years since
    summer winter spring autumn 今天 昨天 明天 今晚 刚 最近 上周 周末 今日 昨日 明日 先週 오늘 어제 내일
""")

_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
    choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten get:got,gotten
    give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hold:held keep:kept know:knew,known lead:led
    learn:learnt leave:left lend:lent lose:lost make:made man:men meet:met mouse:mice pay:paid ride:rode,ridden run:ran
    say:said see:saw,seen sell:sold send:sent shoot:shot sing:sang,sung sit:sat sleep:slept speak:spoke,spoken
    spend:spent stand:stood steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought
    throw:threw,thrown tooth:teeth wake:woke wear:wore,worn win:won woman:women write:wrote,written
    mother:mom,mum,moms father:dad favorite:favourite,fav,fave,favourites color:colour,colours picture:pic,pics
    decide:decision,decisions
"""
BASE_FORMS = {
    form: base for entry in _IRREGULAR.split() for base, forms in [entry.split(":")] for form in forms.split(",")
}
"""What a stemmer cannot know."""
