import logging

import pytest

from prebrief import InputError, SettingsError, TurnError
from tests.support.events import assistant, call, exchanges, result, user, words
from tests.support.model_server import Failure, Reply
from tests.support.nodes import let_the_dispatcher_look
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually


@pytest.fixture
def live(make_client, database_url):
    return lambda **settings: make_client(database_url=database_url, **settings)


def said(context):
    return [(message["content"] or "").rpartition("</context>\n")[2] for message in context.messages]


def next_context(client):
    return next(client.contexts(timeout=30))


def test_with_no_model_a_turn_closes_at_its_context_and_is_logged_without_its_text(live, caplog):
    client = live()
    with caplog.at_level(logging.INFO, "prebrief"), client.workers():
        (sent,) = client.send(user("A walrus ate my saddle"))
        context = client.wait_for_context(sent)
        assert client.wait_for_reply(sent) is None
    assert set(client.turn_status(context.turn).timeline) >= {"facts", "history", "summary", "verbosity", "join"}
    assert f"tokens={context.tokens}" in caplog.text and "walrus" not in caplog.text


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_our_worker_records_the_reply_and_its_usage(live, model, api):
    client = live(reply="llm", llm=model.settings(api))
    with client.workers():
        (sent,) = client.send(user("Hello", id="u1"))
        assert client.wait_for_reply(sent).text == "Noted."
    assert list(client.export())[1]["reply_to"] == "u1"
    assert client.turn_status(next(client.turns()).turn).usage.input_tokens > 0


def test_a_burst_makes_one_turn_and_one_reply(live, model):
    client = live(reply="llm", llm=model.settings(), bursts={"quiet_seconds": 2})
    with client.workers():
        for text in ("hi", "about my order", "number 4471"):
            (sent,) = client.send(user(text, id=text))
            let_the_dispatcher_look(client)
        client.wait_for_reply(sent)
    assert [each.event_ids for each in client.turns()] == [["hi", "about my order", "number 4471"]]
    assert len(model.calls) == 1 and model.calls[0].last_text.endswith("hi\n\nabout my order\n\nnumber 4471")


def test_a_burst_that_never_goes_quiet_gets_its_turn_at_the_longest_wait(live):
    client = live(bursts={"quiet_seconds": 3600, "longest_seconds": 0.3})
    with client.workers(queues=["assemble"]):
        assert client.wait_for_context(*client.send(user("hi", id="a"))).event_ids == ["a"]


def test_messages_that_arrive_while_the_model_writes_read_after_its_reply(live):
    client = live(reply="external")
    with client.workers(queues=["assemble"]):
        client.send(user("u1"))
        first = next_context(client)
        client.send(user("u2"))
        client.send(user("u3"))
        stored = client.reply(first, "a1")
        again = client.send(assistant("a1, worded anew", reply_to=first.event_ids[-1]))[0]
        assert (again.status, again.id) == ("repeat", stored.id) == ("repeat", client.reply(first, "other").id)
        assert said(next_context(client)) == ["u1", "a1", "u2\n\nu3"]
    assert [each["text"] for each in client.export()] == ["u1", "u2", "u3", "a1"]


def test_an_unanswered_turn_is_delivered_again_until_it_is_acknowledged(live):
    client = live(reply="external", worker={"lease_seconds": 1})
    with client.workers(queues=["assemble"]):
        client.send(user("u1"))
        first = next_context(client)
        assert next_context(client) == first
        client.acknowledge(first)
    assert client.turn_status(first.turn).state == "closed" and client.status().open_turns == 0


def test_user_messages_wait_while_calls_are_open_and_each_round_is_a_turn(live):
    client = live(reply="external")
    with client.workers(queues=["assemble"]):
        client.send(user("Look."))
        first = next_context(client)
        client.reply(first, None, tool_calls=[call("a"), call("b")])
        client.send([user("Hurry!"), result("a", "one", id="ra")])
        let_the_dispatcher_look(client)
        assert client.status().open_turns == 0 and len(list(client.turns())) == 1
        client.send(result("b", "two", id="rb"))
        second = next_context(client)
        assert second.event_ids == ["ra", "rb"] and second.messages[0] == first.messages[0]
        assert "Hurry" not in text_of(second)
        client.reply(second, "Both found.")
        assert said(next_context(client)) == ["Look.", "", "one", "two", "Both found.", "Hurry!"]
    assert client.replay.verify().matched == 3


def test_at_the_time_out_a_placeholder_closes_the_calls(live):
    client = live(reply="external", worker={"tool_timeout_seconds": 0.3})
    with client.workers(queues=["assemble"]):
        client.send(user("Look."))
        client.reply(next_context(client), None, tool_calls=[call("a")])
        client.send(user("Hello?"))
        context = next_context(client)
        client.acknowledge(context)
        client.send([result("a", "too late"), user("Still there?")])
        assert_valid(next_context(client))
    assert_valid(context)
    assert "no result" in context.messages[2]["content"] and said(context)[-1] == "Hello?"


def test_a_call_that_may_pass_is_retried_and_an_overflow_is_rebuilt_smaller(live, model):
    client = live(reply="llm", llm=model.settings(), policy={"budget": 3000})
    client.import_history(exchanges(40, 20))
    model.script(Failure(429, headers={"retry-after-ms": "10"}), "overflow", Reply("At last."))
    with client.workers():
        assert client.wait_for_reply(*client.send(user("And now?"))).text == "At last."
    first, second, third = (len(str(each.body)) for each in model.calls)
    assert first == second > third * 1.3
    assert client.replay.verify().matched == 1


def test_a_turn_that_cannot_succeed_is_a_dead_letter_and_its_conversation_goes_on(live, model):
    client = live(reply="llm", llm=model.settings())
    model.script("quota")
    with client.workers():
        (failed,) = client.send(user("first"))
        with pytest.raises(TurnError, match="429"):
            client.wait_for_reply(failed)
        client.wait_for_reply(*client.send(user("second")))
        (letter,) = client.dead_letters.list()
        client.dead_letters.retry(letter.id)
        assert client.wait_for_reply(failed).text == "Noted."
    retried = list(client.turns())[-1]
    assert retried.turn != letter.id and said(retried) == ["second", "Noted.", "first"]
    assert client.dead_letters.list() == [] and client.replay.verify().matched == 3


def test_a_dead_letter_is_retried_under_the_mended_settings_or_dropped(live):
    small = live(policy={"budget": 100, "persona": words(300)})
    with small.workers(queues=["assemble"]):
        sent = small.send([user("Hello", "a"), user("Hello", "b")])
        eventually(lambda: small.status().dead_letters == 2)
    letters = {letter.conversation: letter for letter in small.dead_letters.list()}
    assert "the budget is 100" in letters["a"].cause
    mended = live(policy={"budget": 1000, "persona": words(300)})
    mended.dead_letters.retry(letters["a"].id)
    mended.dead_letters.drop(letters["b"].id)
    with mended.workers(queues=["assemble"]):
        assert mended.wait_for_context(sent[0]).turn == letters["a"].id
    assert mended.status().dead_letters == 0


def broken_extractor(text):
    raise RuntimeError("out of order")


def test_an_extractor_that_always_raises_loses_no_message_and_shows(live):
    client = live(extractor=f"{__name__}:broken_extractor")
    with client.workers():
        context = client.wait_for_context(*client.send(user("I live in Porto")))
        (letter,) = eventually(client.dead_letters.list)
    assert context.degraded == ["extractor"] and "out of order" in letter.cause
    mended = live()
    mended.dead_letters.retry(letter.id)
    with mended.workers():
        assert "Porto" in eventually(lambda: mended.facts.list("c"))[0].text


def test_one_busy_tenant_does_not_starve_another(live):
    client = live(worker={"batch": 4})
    client.send([user("hi", f"c{number}") for number in range(40)])
    quiet = client.for_tenant("quiet")
    (sent,) = quiet.send(user("hi"))
    with client.workers(queues=["assemble"]):
        claimed = quiet.turn_status(quiet.wait_for_context(sent).turn).timeline["backlog"][1]
        eventually(lambda: len(list(client.turns())) == 40)
    assert sum(client.turn_status(each.turn).timeline["backlog"][1] < claimed for each in client.turns()) <= 4


def test_a_short_lived_command_claims_only_its_own_work(live):
    client = live()
    client.send(user("waiting", "other"))
    assert len(list(client.run(exchanges(2)))) == 2
    with client.workers(conversation="mine"):
        client.wait_for_context(*client.send(user("hi", "mine")))
    assert client.status().backlog == 1


def test_waiting_with_no_worker_says_so(client):
    with pytest.raises(TurnError, match="No worker is running"):
        client.wait_for_context(*client.send(user("hi")), timeout=0)
    with pytest.raises(SettingsError, match="external"):
        next(client.contexts())


def test_a_reply_to_the_middle_of_a_burst_is_refused_so_that_the_turn_is_answered_once(live):
    client = live(reply="external")
    client.send([user("hi", id="u1"), user("about my order", id="u2")])
    with client.workers():
        context = next_context(client)
        with pytest.raises(InputError, match="not the last of its turn"):
            client.send(assistant("Hello!", reply_to="u1"))
        client.reply(context, "Which order?")
    assert [event["text"] for event in client.export()] == ["hi", "about my order", "Which order?"]


def test_waiting_for_a_message_that_was_imported_says_that_no_turn_will_come(live):
    client = live()
    client.import_history([user("Hello", id="u1")])
    (repeat,) = client.send(user("Hello", id="u1"))
    with pytest.raises(TurnError, match="stored as history"):
        client.wait_for_context(repeat)
    client.send(user("Again", id="u2"))
    with pytest.raises(TurnError, match="No worker is running"):
        client.wait_for_context(*client.send(user("Again", id="u2")), timeout=0)
