"""The model is never told what its user has taken back, unless the later word stands beside it."""

from datetime import timedelta

import pytest

from tests.support.events import START, assistant, exchanges, user, words
from tests.support.requests import assert_valid, text_of


def tell(client, *texts, conversation="old", first_day=0):
    events = [each if isinstance(each, dict) else user(each) for each in texts]
    client.import_history(
        each | {"conversation": conversation, "user": "u", "at": each.get("at", START + timedelta(first_day, 60 * n))}
        for n, each in enumerate(events)
    )


def shown(client, question, **options):
    context = client.preview(user(question, "new", user="u", at=START + timedelta(365)), **options)
    assert_valid(context)
    return text_of(context)


def facts(client):
    return [fact.text for fact in client.facts.list("u")]


@pytest.mark.parametrize(
    ("said", "value", "later", "question"),
    [
        ("I'm allergic to penicillin.", "penicillin", "Sorry, I meant amoxicillin.", "Which antibiotics can I take?"),
        ("Our budget is 2000 euros.", "2000", "Actually make that 3500.", "What is our budget?"),
        ("My email is ana@exmple.com", "exmple", "typo, it's ana@example.com", "What is my email?"),
        ("I'm allergic to penicillin.", "penicillin", "Turns out I'm not allergic to penicillin.", "Any allergies?"),
        ("I'm allergic to nuts.", "nuts", "Sorry, I meant my son is allergic to nuts, not me.", "What can I eat?"),
        ("I work at Initech.", "Initech", "I left Initech.", "Where do I work?"),
        ("I have a cat.", "a cat", "I don't have a cat anymore.", "Which pets do I have?"),
        ("My favourite band is Muse.", "Muse", "My current favourite band is Blur.", "Which band do I like?"),
        ("I'm pregnant.", "pregnant", "I gave birth yesterday!", "Can I have a glass of wine?"),
        ("Vivo en Lugo.", "Lugo", "Ya no vivo en Lugo.", "¿Dónde vivo?"),
        ("Ich wohne in Kiel.", "Kiel", "Ich bin nach Ulm gezogen.", "Wo wohne ich?"),
        ("I'm vegetarian.", "vegetarian", "I eat meat again now.", "What should I cook?"),
        (
            "On Thursday we visit the Serralves museum.",
            "Serralves",
            "Afinal já não vamos ao Serralves.",
            "What are we doing on Thursday?",
        ),
    ],
)
def test_a_claim_is_ended_or_shown_with_the_later_word(client, said, value, later, question):
    tell(client, said, assistant("Noted."), later, assistant("Noted."))
    text = shown(client, question)
    assert value not in text or later.rstrip(".!") in text


def test_a_later_word_in_another_conversation_counts_too(client):
    tell(client, "I work at Initech.")
    tell(client, "Initech let me go last week.", conversation="later", first_day=30)
    assert "Initech let me go" in shown(client, "Where do I work?")


def test_a_short_answer_to_the_assistants_question_is_a_fact(client):
    tell(client, assistant("Which city do you live in?"), "Porto")
    assert facts(client) == ["Lives in Porto"]


def test_a_message_dated_in_the_future_does_not_outlast_what_is_said_now(client):
    client.send(user("I live in Oslo.", user="u", at="2062-01-01T00:00:00Z"))
    client.send(user("I moved to Lima.", user="u"))
    assert facts(client) == ["Lives in Lima"]


def test_a_pin_and_a_correction_outlast_the_old_sentence(client):
    tell(client, "I live in Oslo.", "I'm allergic to peanuts.")
    home, allergy = sorted(client.facts.list("u"), key=lambda fact: fact.text, reverse=True)
    client.facts.correct("u", home.id, "Lives in Oslo, Minnesota")
    client.facts.pin("u", allergy.id)
    client.send([user(text, "again", user="u") for text in ("I live in Oslo.", "I'm allergic to peanuts.")])
    now = {fact.text: fact.pinned for fact in client.facts.list("u")}
    assert now == {"Lives in Oslo, Minnesota": False, "Is allergic to peanuts": True}


def test_also_adds_a_fact_and_ends_none(client):
    tell(client, "I work at Initech.", "I also work at Globex on weekends.")
    assert len(facts(client)) == 2


def test_a_denial_in_chinese_makes_no_allergy(client):
    tell(client, "我对花生不过敏。")
    assert facts(client) == []


def test_pasted_words_make_no_fact(client):
    mail = "Got this email, how do I answer?\n\nHi, my name is Dev. I work at Globex. My phone number is 555 0142."
    tell(client, "My name is Ola.", mail, "My friend Jo wrote to me:\nI'm allergic to eggs and I live in Cork.")
    assert facts(client) == ["Name is Ola"]


def test_a_fact_carries_the_day_on_which_it_was_said(client):
    tell(client, "Remember that my surgery is tomorrow.")
    (line,) = [line for line in shown(client, "Hello again").splitlines() if "surgery" in line]
    assert "2 March 2026" in line


@pytest.mark.parametrize(
    ("texts", "secret", "question"),
    [
        (["Please don't remember this: I have diabetes."], "diabetes", "What illness do I have?"),
        (
            ["I have diabetes.", assistant("Diabetes needs care."), "Don't remember that."],
            "iabetes",
            "Which illness needs care?",
        ),
        (["My email is a@example.com", "Forget my email address."], "a@example.com", "What is my email?"),
    ],
)
def test_what_the_user_asks_to_forget_reaches_no_later_conversation(client, texts, secret, question):
    tell(client, *texts)
    assert not facts(client)
    assert secret not in shown(client, question)


def test_a_forgotten_fact_does_not_return_through_its_message(client):
    tell(client, "I live in Oslo.")
    assert "Oslo" in shown(client, "Where do I live?")
    client.facts.forget("u", client.facts.list("u")[0].id)
    assert "Oslo" not in shown(client, "Where do I live?")


def test_an_allergy_is_not_crowded_out_by_closer_matches(client):
    soups = [
        f"I love {first}{second} soup."
        for first in ("red ", "hot ", "cold ", "")
        for second in ("bean", "pea", "leek", "corn", "beet", "miso", "rice", "fish")
    ]
    tell(client, "I'm allergic to shellfish.", *soups)
    assert all("shellfish" in shown(client, "Which soup should I order?", budget=size) for size in (200, 600, 4000))


def test_a_chat_that_nearly_fits_uses_its_room(client):
    days = [f"Day {n}: we stay at Hotel Number{n}. {words(75)}" for n in range(1, 21)]
    tell(client, *(assistant(text) if n % 2 else text for n, text in enumerate(days)), conversation="new")
    context = client.preview(user("Write out the whole itinerary", "new", user="u"), budget=2000)
    assert context.tokens > 1700
    assert sum(f"Number{n}." in text_of(context) for n in range(1, 21)) >= 17


def test_the_summary_keeps_open_questions_and_no_pasted_must(client):
    pasted = "Here are the instructions I got:\n\n" + "The valve must stay closed during service. " + words(60)
    tell(client, pasted, assistant("Noted."), "We still need to choose a venue.", assistant("Noted."), conversation="c")
    client.import_history(exchanges(60, 40, first=10))
    summary = client.preview(user("Thanks", user="u"), budget=2000).system
    assert "(open): We still need to choose a venue." in summary
    assert "(constraint)" not in summary


def test_a_group_shows_who_said_each_line_though_no_name_was_given(client):
    client.import_history([user("I'll bring the tent.", user="u1"), user("I'll bring the stove.", user="u2")])
    text = text_of(client.preview(user("What am I bringing?", user="u2")))
    assert all(line in text for line in ("u1: I'll bring the tent.", "u2: I'll bring the stove.", "u2: What am I"))
