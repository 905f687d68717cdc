"""What the extractor knows how to read: clause shapes, each with the fact that it gives. The first that fits wins."""

from prebrief.pipeline.rules.facts.rule import Rule
from prebrief.pipeline.rules.facts.values import (
    as_is,
    employer,
    figure,
    given_name,
    kind_of_thing,
    name,
    occupation,
    place,
    proper_name,
    role,
    statement,
    thing,
    things,
)
from prebrief.pipeline.rules.facts.words import ANIMALS, BREEDS, CONDITIONS, LANGUAGES, RELATIVES

_END = r"(?=$|[,.!]| (?:and|now|too|since|for|these|as well|by|with|today|yesterday|last|this)\b| [^\w\s])"
_COUNT = "(a|an|one|two|three|four|five|six|1|2|3|4|5|6)"
_DIET = "(?P<v>vegan|vegetarian|pescatarian|pescetarian)"
_STATE = "diabetic|asthmatic|celiac|coeliac|lactose intolerant|gluten intolerant|gluten-free|colorblind|colour blind"
_TONGUES = rf"(?P<v>(?:{LANGUAGES})(?:(?:,|,? and|,? or) (?:{LANGUAGES}))*)\b"
_AGE = r"(?P<v>[1-9]\d)(?![,.]\d| (?:for|by|with)\b)"
_STAYED = r"(?!.*\b(?:then|for (?:a|the|\w+) (?:year|month|week|summer|while)s?)\b|\w+ \d)"
_I_AM = "(i am|we are)"
_I_HAVE = "(i|we) (have |)"

_AT = Rule(" (at|for) ", proper_name, "Works at {v}", "work employer")
_AS = Rule(" as ", role, "Works as {v}", "work occupation", "(?=an? )")
_IN = Rule("(,|) (living|based) in ", place, "Lives in {v}", "location home")
_A = Rule(", ", occupation, "Is {v}", "work occupation", "(?=an? )", (_AT, _IN))

_IDENTITY = (
    Rule("my (full |first |)name is ", name, "Name is {v}", "identity name", "", (_A,)),
    Rule("(you can |)call me ", name, "Goes by {v}", "identity nickname"),
    Rule("i go by ", proper_name, "Goes by {v}", "identity nickname"),
    Rule("my pronouns are ", as_is, "Pronouns are {v}", "identity pronouns", r"(?P<v>\w+/\w+)"),
    Rule("i (am|turned) ", as_is, "Is {v} years old", "identity age", rf"{_AGE}(?: years? old\b|{_END})", (_A,)),
    Rule("my birthday is (on |)", figure, "Birthday is {v}", "identity birthday", "(?!to|next|this|coming|on|in )"),
    Rule("i was born (?P<on>in|on) ", figure, "Was born {on} {v}", "identity born", r"(?=\d|\w+ \d)"),
    Rule("i was born (and raised |)in ", place, "Was born in {v}", "identity birthplace"),
    Rule("i (am|come) (originally |)from ", place, "Is from {v}", "identity origin"),
    Rule("i grew up in ", place, "Grew up in {v}", "identity childhood"),
    Rule("i (speak fluent|speak|only speak|am fluent in) ", as_is, "Speaks {v}", "identity speaks:{each}", _TONGUES),
    Rule("i do not speak ", as_is, "Does not speak {v}", "identity speaks:{each}", _TONGUES),
    Rule("my (native|first) language is ", as_is, "First language is {v}", "identity language", _TONGUES),
    Rule("my (?P<what>shoe size|shirt size|dress size|blood type) is ", thing, "{what} is {v}", "general {what}"),
    Rule("i am ", given_name, "Name is {v}", "identity name", "", (_A,)),
)

# A key such as "home!oslo" denies one value: it ends the fact under "home" only if that fact names Oslo.
_HOME = (
    Rule(
        f"(i live|we live|{_I_AM} (living|based)|(i|we) have been living) in ", place, "Lives in {v}", "location home"
    ),
    Rule(
        "(i|we) have lived in ", place, "Lives in {v}", "location home", r"(?=.* (?:for|since|all) )(?!.* (?:once|ago))"
    ),
    Rule(f"{_I_HAVE}(moved|relocated) (back |house |)to ", place, "Lives in {v}", "location home", _STAYED),
    Rule(f"{_I_HAVE}(moved|relocated) from ", place, "Lives in {v}", "location home", r"[\w ]{2,30}? to "),
    Rule("i (no longer|do not) live in ", place, "Does not live in {v}", "location home!{v}"),
    Rule("i used to live in ", place, "Used to live in {v}", "location home!{v}"),
    Rule("i live (?P<v>alone|on my own)", as_is, "Lives alone", "family household", r"\b"),
    Rule("i live with ", thing, "Lives with {v}", "family household", "(?=my (?!choice|mistake|decision|regret))"),
    Rule("my (timezone|time zone) is ", figure, "Time zone is {v}", "location timezone"),
    Rule(
        "my (new |home |shipping |)address is (now |)",
        as_is,
        "Address is {v}",
        "contact address",
        r"(?P<v>\d[^@]{5,99})$",
    ),
    Rule("my (new |)email (address |)is (now |)", as_is, "Email is {v}", "contact email", r"(?P<v>[\w.+-]+@[\w.-]+\w)"),
    Rule(
        "my (new |)(phone number|mobile number|cell number|phone|mobile|number) is (now |)",
        as_is,
        "Phone number is {v}",
        "contact phone",
        r"(?P<v>\+?\d[\d -]{5,18}\d)",
    ),
)

_WORKS = "i (work|am working|started working|have been working|got a job|got a new job|started a new job)"
_BUSINESS = r"(?=an? (?:[\w-]+ ){0,3}(?:business|company|shop|store|bakery|caf[eé]|restaurant|agency|studio|farm)\b)"
_WORK = (
    Rule(f"{_WORKS} as ", role, "Works as {v}", "work occupation", "(?=an? )", (_AT,)),
    Rule("i work for (?P<v>myself)", as_is, "Is self-employed", "work employer"),
    Rule(f"{_WORKS} (at|for) ", employer, "Works at {v}", "work employer", "", (_AS,)),
    Rule("i work (?P<v>remotely|from home|nights|night shifts|part-time)", as_is, "Works {v}", "work works:{v}", r"\b"),
    Rule("i work in ", kind_of_thing, "Works in {v}", "work field", "(?!silence|peace|bed|bursts|batches)"),
    Rule("i (no longer work|do not work) (at|for) ", employer, "Does not work at {v}", "work employer!{v}"),
    Rule("i (used to work|left my job|quit my job) at ", employer, "No longer works at {v}", "work employer!{v}"),
    Rule("i am (?=(a|an|the) )", occupation, "Is {v}", "work occupation", "", (_AT, _IN)),
    Rule("i am (?P<v>retired|self-employed|unemployed)", as_is, "Is {v}", "work occupation", _END),
    Rule("i (study|am studying|am majoring in) ", kind_of_thing, "Studies {v}", "work studies"),
    Rule("i graduated from ", proper_name, "Graduated from {v}", "work graduated:{v}"),
    Rule("i teach ", kind_of_thing, "Teaches {v}", "work teaches"),
    Rule("i (?P<verb>run|own) ", thing, "{verb}s {v}", "work business", _BUSINESS),
    Rule("i am learning ", kind_of_thing, "Is learning {v}", "general learning:{v}", "(?!to )"),
    Rule("i am (?P<verb>training|saving) for ", thing, "Is {verb} for {v}", "general {verb}"),
    Rule("my goal is ", statement, "Goal is {v}", "general", "(?=to )"),
)

_ALLERGIC = "i am (severely |seriously |very |highly |mildly |deathly |)allergic to "
_PLAINLY = r"\b(?! to | with (?!my|our|twins|a ))"
_MEDICINE = r"(?!online|routine|everyone|someone|anyone|control|certain)(?=\w{3,}(?:in|ol|pril|ine|ide|pam|one)\b)"
_HEALTH = (
    Rule(
        _ALLERGIC, things, "Is allergic to {v}", "health allergy:{each}", "(?!morning|monday|work|meeting|people|bad )"
    ),
    Rule("i am (not|no longer) allergic to ", things, "Is not allergic to {v}", "health allergy:{each}"),
    Rule(
        "i have (a|an) (severe |mild |serious |bad |)",
        thing,
        "Is allergic to {v}",
        "health allergy:{each}",
        r"(?P<v>\w+(?: \w+)?) allergy",
    ),
    Rule(f"i am (a |)(?P<v>{_STATE}|dyslexic|deaf|pregnant|left-handed)", as_is, "Is {v}", "health is:{v}", _PLAINLY),
    Rule(
        f"i (have|was diagnosed with|have been diagnosed with|suffer from) (?P<v>{CONDITIONS})",
        as_is,
        "Has {v}",
        "health has:{v}",
        r"\b(?! about)",
    ),
    Rule("i take ", kind_of_thing, "Takes {v}", "health takes:{v}", _MEDICINE),
    Rule(f"i (am|have been|went|became) (a |)(strict |){_DIET}", as_is, "Is {v}", "diet diet", _END),
    Rule(f"i (am not|am no longer|used to be) (a |){_DIET}", as_is, "Is not {v}", "diet diet!{v}", r"\b"),
    Rule(
        "i (do not|never|cannot|no longer) (?P<verb>eat|drink) ",
        kind_of_thing,
        "Does not {verb} {v}",
        "diet {verb}s:{each}",
    ),
    Rule(
        "i (do not|never) (?P<v>drink|smoke|drive)", as_is, "Does not {v}", "general does:{v}", f"(?:{_END}| any ?more)"
    ),
    Rule("i (quit|stopped|gave up) ", thing, "Stopped {v}", "diet stopped:{v}", "(?=smoking|drinking|eating)"),
)

_RELATIVE = rf"(?P<v>{_COUNT} (?:[\w-]+ ){{0,2}}(?P<who>{RELATIVES})s?(?:{_END}| (?:named|called|aged|who)).*)"
_PET = rf"(?!.*hot dog)(?P<v>{_COUNT} (?:[\w-]+ ){{0,3}}(?:{ANIMALS}|{BREEDS})s?(?:{_END}| (?:named|called|at home)).*)"
_HOUSEHOLD = (
    Rule("i (am|got) (?P<v>married|single|divorced|engaged|widowed)", as_is, "Is {v}", "family marital", _END),
    Rule(f"(i|we) have (got |)(?={_COUNT} )", thing, "Has {v}", "family has:{who}", _RELATIVE),
    Rule(f"(i|we) (have got|have|own|adopted|got) (?={_COUNT} )", thing, "Has {v}", "family has:{v}", _PET),
    Rule(
        "my (?P<who>wife|husband|partner|son|daughter|dog|cat)('s name is| is called| is named) ",
        name,
        "Has a {who} named {v}",
        "family {who}:{v}",
    ),
    Rule("i drive ", thing, "Drives {v}", "possession car", "(?=an? (?!lot|hard))"),
    Rule("i (?P<verb>own|ride) ", thing, "{verb}s {v}", "possession owns:{v}", "(?=an? )"),
    Rule(
        f"(i use|we use|{_I_AM} using) ", thing, "Uses {v}", "possession uses:{v}", "(?=(?:an? )?(?-i:(?:i|mac)?[A-Z]))"
    ),
)

_DISLIKES = "i (hate|dislike|(do not|do not really|no longer) (like|enjoy)|cannot stand|am not a (big |)fan of) "
_FAVOURITE = r"(?P<what>(?!thing|part|one|memory|moment)\w+(?: \w+)?) (?:is|are) "
_TASTES = (
    Rule("my (favorite|favourite) ", thing, "Favourite {what} is {v}", "preference favourite:{what}", _FAVOURITE),
    Rule("i prefer ", statement, "Prefers {v}", "preference prefers:{v}", "(?!not |the )"),
    Rule("i (love|like|enjoy|adore|am a (big |huge |)fan of) ", kind_of_thing, "Likes {v}", "preference likes:{each}"),
    Rule(_DISLIKES, kind_of_thing, "Dislikes {v}", "preference likes:{each}", "(?!to )"),
    Rule("i play (the |)", kind_of_thing, "Plays {v}", "preference plays:{each}", "(?!dumb|devil)"),
)

_ORDERS = "use|send|call|reply|answer|respond|include|write|mention|contact|email|book|suggest|recommend|show|schedule"
_LIMIT = r"(?: for (?:\w+ ){0,2}\w+)?) is (?:now )?"
_DUTIES = "run|work|support|stay|use|fit|load|handle|respond|comply"
_OBLIGED = (
    r"(?=(?:the|our|all|every|everything)\b(?: [\w-]+){0,3} (?:must (?:not|never)|(?:must|has to|needs to) "
    rf"(?:{_DUTIES}|be (?:(?!tired|bored|excited|thrilled)\w+ed|under|in|at|less|below|kept|done|written|ready"
    r"|compatible)))\b)"
)
_SETTLED = (
    Rule(f"{_I_HAVE}(decided|agreed) ", statement, "Decided {v}", "decision", "(?=to |on |not |against )"),
    Rule(
        f"({_I_HAVE}(chose|chosen|settled on|opted for)|we went with|(let us|we will|i will) (go|stick) with"
        f"|{_I_AM} (going|sticking) with) ",
        statement,
        "Chose {v}",
        "decision",
        r"(?!to |up |my |our |friends|\w+ly$|\w+ (?:to|tonight|tomorrow|today|yesterday|on \w+day)\b)",
    ),
    Rule("(let us|we will|we are going to) (use|be using|adopt) ", statement, "Decided to use {v}", "decision"),
    Rule(
        f"((let us|we will) switch|{_I_AM} switching|{_I_HAVE}switched) ",
        statement,
        "Switched {v}",
        "decision",
        "(?=to |from .* to )",
    ),
    Rule("(my|our|the) (?=(budget|deadline))", figure, "{what} is {v}", "requirement {what}", rf"(?P<what>\w+{_LIMIT}"),
    Rule(f"(?P<how>always|never) (?=({_ORDERS}) )", statement, "Requires: {how} {v}", "requirement"),
    Rule("do not (ever |)(?=(call|email|text|contact) me)", statement, "Requires: do not {v}", "requirement"),
    Rule(
        "we (?=(cannot|must not|must) (use|store|exceed|spend|support) )", statement, "Requirement: {v}", "requirement"
    ),
    Rule("(i|we) require ", statement, "Requires {v}", "requirement"),
    Rule("", statement, "Requirement: {v}", "requirement", _OBLIGED),
)

RULES = (*_IDENTITY, *_HOME, *_WORK, *_HEALTH, *_HOUSEHOLD, *_TASTES, *_SETTLED)
UNOPENED = (
    f"((must|has to|needs to) (not|never|be|{_DUTIES})|remember (that|i|my|we|our)|(mind|forget) that|from now on)"
)
"""Phrases that may mark a fact without opening its clause."""
