"""Everyday kinds of thing, with examples of each. A question names the kind ("Which instruments…?") where the message
named the thing, and word vectors put the two far apart. The examples also stand for things like them. Model-written.
"""

from functools import cache

from prebrief.pipeline.rules.recall.terms import Term, terms

_KINDS = """
sport athletic: football soccer basketball tennis golf baseball hockey volleyball swimming running cycling skiing
    surfing boxing climbing rugby cricket
exercise workout fitness: gym yoga running jogging pilates weights lifting cardio swimming cycling stretching boxing
    marathon
martial: karate judo taekwondo kickboxing boxing jitsu wrestling aikido
hobby activity pastime interest leisure: painting reading hiking camping cooking baking gardening swimming running
    dancing photography knitting gaming fishing writing yoga drawing crafts
outdoor outdoors: hiking camping fishing kayaking climbing picnic trail surfing skiing biking beach mountain lake
pet animal: dog cat puppy pup kitten rabbit hamster parrot fish turtle snake lizard horse bird
food meal dish recipe cuisine snack: pasta pizza soup salad chicken curry rice sandwich cake bread steak tacos sushi
    stew cookies noodles
dessert sweets: cake pie cookies brownies tart pudding chocolate cream muffins cupcakes
fruit: apple banana orange lemon lime mango peach grapes strawberries blueberries cherry melon
vegetable crop: tomato carrot potato spinach lettuce cucumber pepper onion broccoli beans
drink beverage: coffee tea beer wine juice cocktail soda whiskey smoothie latte
instrument: guitar piano violin drums flute cello saxophone trumpet clarinet ukulele keyboard
music musician band artist singer: song album concert jazz rock pop rap classical playlist
book author literature: novel read series chapter trilogy memoir biography
movie film: watched cinema trilogy documentary comedy thriller sequel
tv television: show series episode season netflix watched
game: chess poker cards puzzle console xbox playstation nintendo rpg
genre: fantasy fiction romance comedy drama horror thriller mystery action jazz rock pop
art artwork craft: painting drawing sketch sculpture pottery mural portrait canvas
family relative: mother father sister brother son daughter wife husband aunt uncle cousin grandma grandpa parents
    kids niece nephew
child kid: son daughter baby toddler kids children youngest
sibling: brother sister twin
parent: mother father
grandparent grandmother grandfather: grandma grandpa granny nana
relationship partner spouse marital: wife husband girlfriend boyfriend married single dating engaged divorced
    breakup fiance
job career occupation profession employer: work hired company office promotion manager engineer teacher nurse
    internship
education degree school: university college graduated bachelor master phd major studied course class
country abroad nationality: france italy spain germany japan china india canada mexico brazil england ireland
    australia thailand sweden
city: london paris tokyo york chicago rome berlin boston seattle francisco angeles barcelona miami toronto
state: california texas florida oregon washington colorado michigan alaska hawaii arizona ohio
place location destination: park beach city museum cafe restaurant mountains lake downtown trip visited
travel trip vacation holiday: flight hotel visited abroad tour getaway roadtrip
event: party festival concert conference wedding parade fair competition tournament workshop fundraiser ceremony
    exhibition meetup
vehicle car: truck sedan suv motorcycle van toyota honda ford tesla bmw
transport transportation commute: bus train car bike subway taxi flight ferry
clothing clothes outfit wear: shirt dress jacket jeans shoes boots sweater coat hoodie pants sneakers
jewelry jewellery accessory: necklace ring earrings bracelet watch pendant
furniture: sofa couch table chair desk bed bookshelf dresser mattress
appliance: oven fridge microwave dishwasher toaster blender washer dryer kettle
device gadget electronics: phone laptop tablet computer headphones camera speaker console monitor smartwatch
plant flower: rose orchid fern succulent basil tulip lily cactus seedlings
health illness medical ailment: pain sick doctor hospital surgery diagnosed injury infection allergy diabetes flu
    asthma
injury: hurt broke sprained twisted fracture ankle knee wrist
doctor physician: dr dentist dermatologist surgeon therapist specialist cardiologist
diet dietary allergy: vegan vegetarian gluten dairy lactose keto allergic intolerant nuts
emotion feeling mood: happy sad angry anxious excited proud scared grateful lonely nervous
stress destress relax unwind: calm relaxing therapy escape peace meditation relief
buy purchase: ordered got paid shopping picked
money cost price expense spend: paid dollars euros budget fee bought
gift: gave present birthday received
color: red blue green yellow black white purple pink orange grey brown
language: english spanish french german chinese japanese italian python java javascript rust
religion religious faith: church mosque temple pray god synagogue
home live residence: apartment house moved flat rent neighborhood
database: postgres postgresql mysql sqlite mongodb redis oracle dynamodb
memory ram: heap mb gb leak oom allocation
cloud hosting: aws azure gcp server kubernetes
deadline: due friday launch ship
"""


def examples_of(term: Term) -> tuple[Term, ...]:
    return _examples().get(term.stem, ())


@cache
def _examples() -> dict[int, tuple[Term, ...]]:
    lines = (line.split(":") for line in _KINDS.replace("\n ", " ").strip().splitlines())
    return {name.stem: tuple(terms(examples)) for names, examples in lines for name in terms(names)}
