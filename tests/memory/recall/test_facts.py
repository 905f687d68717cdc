from datetime import timedelta
from typing import Any

from prebrief.pipeline.providers.facts import Facts
from prebrief.schemas.fact import Fact
from tests.memory.recall.chats import OPENED, Chat, chatter


def fact(text: str, importance: float = 0.5, day: int = 0, **fields: Any) -> Fact:
    return Fact(id=text, user="ana", text=text, importance=importance, valid_from=OPENED + timedelta(day), **fields)


def test_pinned_relevant_and_important_facts_precede_recalled_messages_and_the_rest_follow(chat: Chat) -> None:
    chat.say(["The vet said the dog needs a booster.", *chatter(30)])
    facts = [
        fact("Plays chess", day=1),
        fact("Likes jazz", day=2),
        fact("Drinks tea", 0.2),
        fact("Is allergic to peanuts", 0.9),
        fact("Has a puppy named Rex", 0.3),
        fact("Wants replies in French", 0.1, pinned=True),
    ]
    section = chat.section("What does my dog need?", facts=facts, count=1)
    assert [(item.text, item.tier) for item in section.items] == [
        ("Wants replies in French", 1),
        ("Is allergic to peanuts", 2),
        ("Has a puppy named Rex", 2),
        ("User: The vet said the dog needs a booster.", 2),
        ("Likes jazz", 3),
        ("Plays chess", 3),
    ]
    assert ("1 fact", "neither relevant nor important") in [(row.source, row.reason) for row in section.left_out]


def test_the_limit_on_facts_keeps_the_relevant_one_and_every_pinned_one(chat: Chat) -> None:
    facts = [fact(text, 0.9) for text in dict.fromkeys(chatter(50))]
    items = chat.section("Where do I live?", facts=[fact("Lives in Porto"), *facts]).items
    assert len(items) == 30 and "Lives in Porto" in [item.text for item in items]
    pinned = [each.model_copy(update={"pinned": True}) for each in facts]
    assert len(chat.section("Hello", facts=pinned).items) == len(pinned)


def test_a_message_is_not_recalled_if_its_fact_says_all_of_it(chat: Chat) -> None:
    chat.say(["I live in Porto.", "Lovely.", "I work at Acme, on the night shift.", *chatter(30)])
    facts = [
        fact("Lives in Porto", source_conversation="chat", source_event="m1"),
        fact("Works at Acme", source_conversation="chat", source_event="m3"),
    ]
    texts = [item.text for item in chat.section("Where do I live and work?", facts=facts).items]
    assert [text for text in texts if "Porto" in text] == ["Lives in Porto (said 3 March 2025)"]
    assert "User: I work at Acme, on the night shift." in texts


def test_a_fact_from_the_new_message_is_not_shown_beside_it(chat: Chat) -> None:
    here = fact("Lives in Porto", source_conversation="chat", source_event="m1")
    elsewhere = fact("Lives by the sea", source_conversation="other", source_event="m1")
    (item,) = chat.section("I live in Porto.", facts=[here, elsewhere]).items
    assert item.text.startswith(elsewhere.text)


def test_in_a_group_a_fact_says_whose_it_is(chat: Chat) -> None:
    turn = chat.turn("Where shall we eat?", facts=[fact("Is allergic to peanuts", 0.9)])
    turn.plan = turn.plan.model_copy(update={"is_group": True})
    assert Facts().build(turn).items[0].text == "ana: Is allergic to peanuts"
    turn.asked = [turn.asked[0]._replace(speaker="Ana Lima")]
    assert Facts().build(turn).items[0].text == "Ana Lima: Is allergic to peanuts"
