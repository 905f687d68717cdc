import random
from datetime import UTC, datetime

import pytest

from prebrief.pipeline.rules.facts.extract import MOST_FINDINGS, extract
from prebrief.pipeline.rules.facts.index import may_state
from prebrief.pipeline.rules.facts.log import Log
from prebrief.pipeline.rules.facts.rule import phrases
from prebrief.pipeline.rules.facts.table import RULES
from prebrief.pipeline.rules.facts.user_memory import add_up
from prebrief.pipeline.rules.text.secrets import holds_secret
from prebrief.pipeline.rules.verbosity.detect import detect, standing_request
from prebrief.schemas.fact import Fact


def texts(message):
    return [finding.text for finding in extract(message)]


def fact(finding, number=0):
    at = datetime.fromtimestamp(number, UTC)
    return Fact(id=f"{number}:{finding.text}", user="u", valid_from=at, **finding._asdict())


def current(*messages):
    facts = [fact(finding, number) for number, message in enumerate(messages) for finding in extract(message)]
    return [each.text for each in add_up(Log(facts)).current]


@pytest.mark.parametrize(
    ("message", "facts"),
    [
        ("I live in Porto", ["Lives in Porto"]),
        ("btw i live in new york", ["Lives in new york"]),
        ("We’ve just moved to San José, Costa Rica!", ["Lives in San José, Costa Rica"]),
        ("Hi, I'm Priya, a nurse at Mercy General.", ["Name is Priya", "Is a nurse", "Works at Mercy General"]),
        ("I'm 34 and live in Leeds", ["Is 34 years old", "Lives in Leeds"]),
        ("I work at Acme as a tester", ["Works at Acme", "Works as a tester"]),
        ("I'm allergic to peanuts and shellfish.", ["Is allergic to peanuts", "Is allergic to shellfish"]),
        ("I'm vegan, what can I cook tonight?", ["Is vegan"]),
        ("I dont eat pork", ["Does not eat pork"]),
        ("I can't stand cilantro", ["Dislikes cilantro"]),
        ("I have type 2 diabetes", ["Has type 2 diabetes"]),
        ("We have two kids.", ["Has two kids"]),
        ("My dog is called Rex", ["Has a dog named Rex"]),
        ("We decided to use PostgreSQL for our orders.", ["Decided to use PostgreSQL for their orders"]),
        ("Let's go with the annual plan", ["Chose the annual plan"]),
        ("Our budget is $5,000.", ["Budget is $5,000"]),
        ("The service must not log addresses.", ["Requirement: The service must not log addresses"]),
        ("Please don't call me after 6pm", ["Requires: do not call them after 6pm"]),
        ("Remember that my locker is on floor 3", ['Asked to remember: "my locker is on floor 3"']),
        ("My sister lives in Rome, but I live in Oslo.", ["Lives in Oslo"]),
        ("Hola, me llamo Inés y vivo en Sevilla.", ["Name is Inés", "Lives in Sevilla"]),
        ("我住在上海。我对花生过敏。", ["Lives in 上海", "Is allergic to 花生"]),
    ],
)
def test_what_users_say_of_themselves_becomes_facts(message, facts):
    assert texts(message) == facts


@pytest.mark.parametrize(
    "message",
    [
        "my sister lives in Rome",
        "what if I lived in Paris?",
        "If I live in Paris, do I pay tax there?",
        "I live in Paris?",
        "Do you think I live in Paris",
        "Suppose the deal closes, and I work at Acme.",
        "We'll use Redis if the load grows.",
        'He said "I live in Paris".',
        "She told me, I work at Acme and I love jazz",
        "Translate into French: I live in Paris.",
        "Pretend we are pirates. I live in Tortuga.",
        "I live in Narnia. Just kidding!",
        "Tom: I live in Boston. Ann: I live in Miami.",
        "> I live in Paris\nIs that so?",
        "```\nI live in Paris\n```",
        "I live in fear of Mondays",
        "I moved to Linux last year",
        "I moved to the next step",
        "I moved to Table 5",
        "I moved to Berlin in 2010 but left in 2014.",
        "I moved to London in 2009, then to Paris.",
        "I go by train",
        "I got a hot dog.",
        "I'm going with Sarah tonight",
        "I'm deaf to criticism",
        "Summarise this letter. I work at Acme and I love jazz.",
        "I'm a bit tired",
        "I'm a big believer in naps",
        "I'm Italian",
        "I'm 5 minutes away",
        "I'm 90% sure",
        "I love it!",
        "I love your idea",
        "I love the peace and love theme",
        "I have a question",
        "Call me tomorrow",
        "Call me back",
        "My name is spelled wrong",
        "Let's go with that",
        "The flight must have been awful",
        "Remember, small things count",
        "我住在哪里？",
        "如果我住在北京，要交税吗",
    ],
)
def test_questions_suppositions_idioms_and_other_people_make_no_fact(message):
    assert texts(message) == []


SECRETS = [
    "Remember that my password is hunter2",
    "Remember that my card is 4111 1111 1111 1111",
    "Remember that my PIN is 4821",
    "Remember that my SSN is 078-05-1120",
    "Remember that our DB_PASSWORD=swordfish",
    "We decided to use sk-abcdefghijklmnopqrst for billing",
    "Let's use postgres://app:swordfish@db/prod",
    "We will use Tr0ub4dor as the admin password",
    "My number is 4111111111111111",
    "Remember that my 密码是 hunter",
]


@pytest.mark.parametrize("message", SECRETS)
def test_a_secret_never_becomes_a_fact_and_spoils_only_its_sentence(message):
    assert holds_secret(message)
    assert texts(f"{message}. I live in Porto.") == ["Lives in Porto"]


@pytest.mark.parametrize(
    ("messages", "facts"),
    [
        (["I live in Oslo", "I moved to Lima", "my sister lives in Rome"], ["Lives in Lima"]),
        (["I live in Oslo", "I don't live in Oslo anymore"], ["Does not live in Oslo"]),
        (["I moved to Lima", "I no longer live in Oslo"], ["Lives in Lima", "Does not live in Oslo"]),
        (["I no longer live in Oslo", "I moved back to Oslo"], ["Lives in Oslo"]),
        (["I love olives and figs", "I hate olives"], ["Likes figs", "Dislikes olives"]),
        (["I'm allergic to peanuts", "I'm allergic to latex"], ["Is allergic to peanuts", "Is allergic to latex"]),
        (["I'm vegan", "I'm no longer vegan"], ["Is not vegan"]),
    ],
)
def test_a_newer_fact_supersedes_only_what_it_contradicts(messages, facts):
    assert current(*messages) == facts


def test_the_quick_gate_lets_through_every_opening_of_the_table():
    openings = set().union(*(phrases(rule.opening) for rule in RULES)) - {"", "i am "}
    assert len(openings) > 300
    assert [opening for opening in openings if not may_state(f"Well, {opening} x")] == []


def test_any_text_gives_a_bounded_number_of_storable_facts():
    chance = random.Random(7)
    openings = sorted(set().union(*(phrases(rule.opening) for rule in RULES)))
    scraps = ["Oslo", "{v}", "a ", "42", ", ", ". ", "\n", '"', "İ", "上海", "🙂", "A" * 900, " and ", "!", "to ", "é"]
    samples = [" " * 200_000, "a" * 200_000, "I love " * 200_000, "I live in " + "Aa " * 99_000, "I like a, " * 9000]
    samples += [" ".join(f"I like jazz{number}." for number in range(900))]
    for _ in range(1500):
        parts = [chance.choice(openings if chance.random() < 0.3 else scraps) for _ in range(chance.randint(1, 7))]
        samples.append(chance.choice(openings) + "".join(parts))
    found = 0
    for sample in samples:
        facts = [fact(finding) for finding in extract(sample)]
        assert len(facts) <= MOST_FINDINGS
        assert all(len(each.text) < 400 and "\n" not in each.text for each in facts), sample
        assert detect(sample, [sample], None).level
        assert standing_request(sample) is None
        found += len(facts)
    assert found > 100
