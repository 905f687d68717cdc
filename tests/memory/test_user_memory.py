"""What the model is shown, through the client."""

import json
import re

import pytest

from tests.support.logs import events, small_talk
from tests.support.servers import eventually

DECISION = "We decided to use PostgreSQL for the orders, because the reports need joins."
HEAP = "The box is old, by the way, and gives the JVM a 256 MB heap."


def chat(turns, **placed):
    """A turn is a user's message and its reply."""
    texts = [text for turn in range(1, turns + 1) for text in (placed.get(f"at{turn}"), None)]
    return [text or small_talk(seq) for seq, text in enumerate(texts)]


def next_context(client, texts, question, budget=2000):
    *history, asked = events(*texts, question)
    client.import_history(history)
    return client.preview(asked, budget=budget)


def shown(context):
    return json.dumps(context.request, ensure_ascii=False)


def summary_of(context):
    return "".join(re.findall(r'<section name="summary">\n(.*?)</section>', context.system, re.S))


def assert_no_gap(context, history):
    end = int(re.findall(r"^\[#(?:\d+-)?(\d+)", summary_of(context), re.M)[-1])
    assert "\n[#1-" in summary_of(context)
    assert context.messages[0]["content"].endswith(history[end])


@pytest.mark.parametrize("turn", [55, 2000])
def test_a_decision_at_turn_ten_is_there_for_a_related_question(make_client, turn):
    texts = chat(turn - 1, at10=DECISION)
    context = next_context(make_client(extractor="none"), texts, "Which database did we pick for the orders?")
    assert context.was_truncated
    assert any(re.search(r"preserved \d+.* archived \d", row.reason) for row in context.receipt)
    assert DECISION in summary_of(context)
    assert_no_gap(context, texts)


def test_an_old_decision_comes_back_when_newer_ones_have_filled_the_summary(make_client):
    later = {f"at{turn}": f"We decided to use vendor {turn} for the catering." for turn in range(20, 400, 3)}
    texts = chat(400, at10=DECISION, **later)
    context = next_context(make_client(extractor="none"), texts, "Which database did we pick for the orders?")
    assert DECISION not in summary_of(context)
    assert DECISION in context.messages[-1]["content"]


@pytest.mark.parametrize("turn", [55, 2000])
def test_a_passing_remark_on_the_heap_returns_when_memory_use_comes_up(client, turn):
    context = next_context(client, chat(turn - 1, at5=HEAP), "Is memory use going to be a problem?")
    assert "256 MB" in shown(context)


def test_follow_ups_after_a_roll_have_the_summary_once_and_each_other(client):
    texts = chat(80, at10=DECISION)
    contexts = list(client.run(events(*texts), budget=2000, inline=True))
    rolls = [turn for turn in range(12, 78) if summary_of(contexts[turn]) != summary_of(contexts[turn - 1])]
    assert 2 <= len(rolls) <= 8
    for roll in rolls:
        for later in (roll + 1, roll + 2):
            assert summary_of(contexts[later]) == summary_of(contexts[roll]) != ""
            assert shown(contexts[later]).count("[#1-") == 1
            assert all(text in shown(contexts[later]) for text in texts[2 * roll : 2 * later + 1])
            assert_no_gap(contexts[later], texts)


def test_five_hundred_short_messages_have_a_summary_as_soon_as_one_leaves(client):
    contexts = list(client.run(events(*[f"one two three four {n}" for n in range(500)]), budget=1000, inline=True))
    assert {(context.was_truncated, bool(summary_of(context))) for context in contexts} == {
        (False, False),
        (True, True),
    }


def test_the_question_that_crosses_the_threshold_is_there_in_full(client):
    question = " ".join(map(small_talk, range(900, 925))) + " Which was the busiest?"
    *history, asked = events(*chat(30), question)
    client.import_history(history)
    assert not client.preview(asked | {"text": "hi"}, budget=2000).was_truncated
    context = client.preview(asked, budget=2000)
    assert context.was_truncated
    assert context.messages[-1]["content"].endswith(question)


def test_the_summary_advances_past_a_message_three_times_the_budget(client):
    texts = chat(60, at2=" ".join(map(small_talk, range(400))), at10=DECISION)
    context = next_context(client, texts, "And then?")
    assert DECISION in summary_of(context)
    assert_no_gap(context, texts)


def test_a_request_outlasts_forty_long_tool_rounds(client):
    entries = [*chat(5), "Find out why invoice 4471 was charged twice."]
    for number in range(40):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        entries.append({"text": "", "role": "assistant", "tool_calls": [call]})
        entries.append({"text": f"row {number}\n" * 300, "role": "tool", "tool_call_id": f"c{number}"})
    contexts = list(client.run(events(*entries), budget=2000, inline=True))[5:]
    assert len(contexts) == 41
    assert all("why invoice 4471 was charged twice" in shown(context) for context in contexts)


@pytest.mark.parametrize(("idle", "hours", "is_new"), [(3.9, 4, False), (4.1, 4, True), (1.1, 1, True)])
def test_idle_hours_begin_a_session_that_links_to_the_last(make_client, idle, hours, is_new):
    client = make_client(session_hours=hours)
    context = next_context(client, chat(60, at10=DECISION), {"text": "I'm back.", "gap": idle * 3600})
    assert context.session.model_dump() == {
        "first_seq": 121 if is_new else 1,
        "is_new": is_new,
        "previous": 1 if is_new else None,
    }
    assert ("<session started=" in shown(context)) == is_new
    assert DECISION in shown(context)
    assert small_talk(119) in shown(context)


def facts_of(client, user="chat", **options):
    return [fact.text for fact in client.facts.list(user, **options)]


def test_lima_is_current_oslo_is_past_and_rome_is_not_the_users(client):
    oslo, _, lima, _, rome = events("I live in Oslo", "Nice.", "I moved to Lima", "Nice.", "my sister lives in Rome")
    client.send([lima, rome, oslo])
    past, current = client.facts.list("chat", history=True)
    assert (past.text, past.valid_to, past.source_event) == ("Lives in Oslo", current.valid_from, "m1")
    assert (current.text, current.valid_to, current.category) == ("Lives in Lima", None, "location")


def test_a_fact_is_stored_with_no_further_message_and_repetition_adds_none(client):
    client.send({"conversation": "chat", "text": "I live in Porto"})
    assert facts_of(client) == ["Lives in Porto"]
    client.send([{"conversation": "chat", "role": "assistant", "text": "I live in Paris. I love jazz."}] * 20)
    client.send({"conversation": "chat", "text": "what if I lived in Paris?"})
    assert facts_of(client, history=True) == ["Lives in Porto"]


def test_facts_follow_their_user_to_another_conversation_but_not_into_a_group(client):
    client.import_history(events("I'm allergic to walnuts.", conversation="private", user="ana"))
    client.import_history(events("Hello all.", conversation="group", user="ben"))
    client.import_history([{"conversation": "group", "user": "ana", "text": "I live in Porto."}])
    question = {"text": "What am I allergic to, and where do I live?", "user": "ana"}
    assert "allergic to walnuts" in shown(client.preview(question | {"conversation": "other"}))
    assert "walnuts" not in shown(client.preview(question | {"conversation": "other", "user": "ben"}))
    assert "walnuts" not in shown(client.preview(question | {"conversation": "group"}))
    assert "walnuts" not in client.handoff("group").text


def test_facts_can_be_pinned_corrected_and_forgotten(client):
    client.import_history(events("I love jazz.", user="ana"))
    asked = {"conversation": "other", "user": "ana", "text": "When does the shop close?"}
    assert "jazz" not in shown(client.preview(asked))
    fact = client.facts.pin("ana", client.facts.list("ana")[0].id)
    assert "Likes jazz" in shown(client.preview(asked))
    fact = client.facts.correct("ana", fact.id, "Likes bebop")
    assert re.findall("jazz|bebop", shown(client.preview(asked))) == ["bebop"]
    client.facts.forget("ana", fact.id)
    client.rebuild()
    assert facts_of(client, "ana") == []


def test_a_standing_request_lasts_until_it_is_ended_and_one_message_may_differ(client):
    asked = "Could you tell me about the opening hours of the harbour museum during the winter holidays?"
    said = [asked, "Keep it short from now on.", asked, "Explain in detail.", asked, "Back to normal answers.", asked]
    contexts = client.run(events(*({"text": text, "role": "user"} for text in said)), inline=True)
    levels = [context.verbosity for context in contexts]
    assert levels[:5] == ["moderate", "terse", "terse", "detailed", "terse"]
    assert levels[6] == "moderate"


def test_a_summariser_that_fails_then_says_nothing_loses_nothing_and_is_used_once_it_works(make_client, model):
    client = make_client(llm=model.settings(), policy={"budget": 2000, "summary_writer": "model"})
    texts = chat(45, at10=DECISION)
    *history, asked = events(*texts, "And then?")
    client.import_history(history)
    model.script(500, "empty")
    model.reply = lambda call: "The garden and the violin drew visitors."
    with client.workers():
        first = client.wait_for_context(client.send(asked)[0])
        later = {"conversation": "chat", "text": "Go on.", "at": asked["at"]}
        eventually(lambda: "drew visitors" in shown(client.preview(later)))
    assert DECISION in summary_of(first)
    assert_no_gap(first, texts)
    assert DECISION in summary_of(client.preview(later))
    assert len([each for each in client.export() if "role" in each]) == 91
    assert client.replay.verify().matched == 1


def test_a_model_finds_a_fact_in_the_background(make_client, model):
    client = make_client(llm=model.settings(extract_facts=True))
    model.reply = lambda call: '[{"text": "Keeps bees", "quote": "my bees", "category": "possession"}]'
    with client.workers():
        client.send({"conversation": "chat", "text": "All my bees made it through the winter."})
        (fact,) = eventually(lambda: client.facts.list("chat"))
    assert (fact.text, fact.origin, fact.confidence) == ("Keeps bees", "model", 0.7)
