"""Words that say nothing of a message's subject: grammar, and the small change of chat."""

_GRAMMAR = """
a about above across after again against ago all almost along already also although always am among an and another any
anyone anything anyway are aren around as at away back be because been before behind being below between both but by
can cannot cant could couldn d did didn didnt do does doesn doesnt doing don done dont down during each either else
enough especially even ever every everyone everything few for from further had hadn has hasn have haven having he her
here hers herself him himself his how however i if im in into is isn it its itself ive just least less ll m many may
maybe me might mine more most much must my myself neither never next no nor not nothing now of off often on once one
ones only onto or other others our ours ourselves out over own per perhaps quite rather re s same several shall she
should shouldn since so some someone something sometimes soon still such t than that thats the their theirs them
themselves then there these they this those though through till to together too toward towards two under until up upon
us ve very via was wasn we were weren what whatever when whenever where whether which while who whole whom whose why
will with within without won would wouldn yes yet you your yours yourself
"""

_CHAT = """
able absolutely actually agree agreed ah alright amazing appreciate appreciated ask asked aw awesome aww bad beautiful
best bet better big bit bring brings btw bye came care chat check cheers come comes coming congrats congratulations
continue cool course day days definitely easy enjoy enjoyed enjoying evening exactly excited exciting fantastic feel
feeling feels felt find fine first found fun gave get gets getting give gives giving glad go goes going gone gonna good
goodbye got gotta great guess ha haha happen happened happy hard hear heard hello help helped helpful helping helps hey
hi hmm hope idea important incredible indeed interesting k keep keeping keeps kind kinda knew know last lately later
let lets like liked little lol long look looked looking looks lot lots love loved lovely luck made make makes making
mean means morning need needed needs new nice night nope noted oh ok okay people perfect please pls pretty problem put
real really recently right said saw say says see seeing seem seems seen sense share shared sharing sorry sound sounds
special start started stay stuff super sure take takes taking talk talking tell thank thanks thing things think
thinking thought thx time times today told took totally tough tried true truly try trying ty understand understood use
used using wait wanna want wanted wants way ways week welcome well went wonderful woohoo worries wow ya yay yeah yep
yesterday yup http https www com
"""

_OTHER_LANGUAGES = """
al como con de del el ella en es esta está este gracias hola la las lo los más mi muy para pero por que qué se sí su un
una vale y yo ao da das dos ele em eu mais não obrigada obrigado olá os sim um uma você au avec bonjour ce cette dans
des du est et il je le les mais merci nous oui pas pour qui sur une vous aber auch auf bitte danke dem den der die ein
eine für hallo ich ist ja mit nein nicht sie sind und von wir zu che ciao di grazie non sono да и в на не что это как
я мы вы по но спасибо привет 谢谢 謝謝 明白 可以 知道 네 감사합니다
"""

COMMON_WORDS = frozenset((_GRAMMAR + _CHAT + _OTHER_LANGUAGES).split())
COMMON_HAN = "的了是我你他她它们在和也都就吗呢吧啊很这那个有不请把被与及私"
