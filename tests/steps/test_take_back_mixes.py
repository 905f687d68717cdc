"""Take-backs in the middle of tool loops, searches, groups and other conversations."""

import pytest

from prebrief import InputError, TurnError
from tests.support.assistant import llm
from tests.support.database import everything_in
from tests.support.events import assistant, calling, exchanges, result, user
from tests.support.model_server import Reply
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually

SEARCH = Reply(tool_calls=[("recall_past_conversation", {"query": "locker code"})])


@pytest.fixture
def app(make_client):
    return make_client(reply="external")


def built(client, sent):
    """Workers run only here, so that between two calls events wait."""
    with client.workers(queues=["assemble"]):
        context = client.wait_for_context(sent, timeout=10)
    assert_valid(context)
    return context


def in_a_loop(client, *calls, **fields):
    (sent,) = client.send(user("Look it up", id="1", **fields))
    client.reply(built(client, sent), None, tool_calls=calling(*calls)["tool_calls"])
    return sent


def test_a_rewind_to_a_waiting_result_leaves_its_round_waiting_whole(app):
    in_a_loop(app, "a", "b")
    app.send([result("a", "one", id="a"), result("b", "wrong", id="wrong")])
    app.rewind("c", "wrong")
    assert app.status().backlog == 0
    assert built(app, app.send(result("b", "right", id="b"))[0]).event_ids == ["a", "b"]


def test_a_rewind_past_an_open_call_still_waits_for_its_result(app):
    in_a_loop(app, "a")
    app.send(user("Well?", id="2"))
    app.rewind("c", "2")
    app.send(user("Hurry", id="3"))
    with app.workers(queues=["assemble"]):
        app.wait_for_context(app.send(user("Hello", "other"))[0])
        assert "Hurry" not in text_of(app.wait_for_context(app.send(result("a", "found"))[0], timeout=10))


@pytest.mark.parametrize("is_built", [False, True])
def test_cancelling_a_message_stops_the_round_that_its_loop_has_reached(app, is_built):
    sent = in_a_loop(app, "a", "b")
    results = app.send([result("a", "one"), result("b", "two")])
    if is_built:
        built(app, results[-1])
    assert app.cancel(sent, "It is").cancelled
    assert (app.status().backlog, app.status().open_turns) == (0, 0)


def test_a_cancel_stops_the_answer_that_follows_a_search(make_client, model):
    bot = make_client(reply="llm", llm=llm(model, "anthropic", recall_rounds=1))
    model.script(SEARCH, "hang")
    with bot.workers():
        (sent,) = bot.send(user("Search for it."))
        model.wait_for_calls(2)
        assert bot.cancel(sent, "It is").cancelled and bot.wait_for_reply(sent, timeout=10).text == "It is"


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_a_reply_that_came_while_its_turn_was_built_again_stays(app, how):
    context = built(app, app.send(user("Helo", id="1"))[0])
    app.edit("c", "1", "Hello")
    app.reply(context, "Hi")
    app.cancel(context, "H") if how == "cancel" else app.send(user("Stop", options={"interrupt": True}))
    assert not app.turn_status(context.turn).cancelled
    assert [each["text"] for each in app.export() if each.get("role") == "assistant"] == ["Hi"]


def test_an_interrupt_ends_the_turns_that_still_wait_before_it(app):
    in_a_loop(app, "a")
    found, _, stop = app.send(
        [result("a", "found"), user("No", id="2"), user("Stop", id="3", options={"interrupt": True})]
    )
    context = built(app, stop)
    assert context.event_ids == ["2", "3"] and "found" in text_of(context)
    with pytest.raises(TurnError, match="cancelled"):
        app.wait_for_context(found)


@pytest.mark.parametrize("is_built", [False, True])
def test_erasing_a_result_leaves_its_question_to_be_answered(app, is_built):
    in_a_loop(app, "a", options={"system": "Be odd."})
    (found,) = app.send(result("a", "Zanzibar", id="r", metadata={"to": "Zanzibar"}))
    if is_built:
        built(app, found)
    app.erase_message("c", "r")
    with app.workers(queues=["assemble"]):
        context = next(app.contexts(timeout=10))
    assert_valid(context)
    assert "Be odd." in context.system and app.reply(context, "Not found.").status == "stored"
    assert "zanzibar" not in everything_in(app) and app.status().open_turns == 0


def test_what_came_with_an_erased_result_leaves_the_later_turns_of_its_loop(app):
    in_a_loop(app, "a")
    own = {"options": {"system": "Zanzibar", "params": {"user": "Zanzibar"}}, "metadata": {"to": "Zanzibar"}}
    context = built(app, app.send(result("a", "one", id="r", **own))[0])
    app.reply(context, None, tool_calls=calling("b")["tool_calls"])
    (sent,) = app.send(result("b", "two"))
    built(app, sent)
    app.erase_message("c", "r")
    assert "Zanzibar" not in str(built(app, sent).request) and "zanzibar" not in everything_in(app)


def test_a_fact_that_is_taken_back_leaves_a_tool_loop_in_another_conversation(app):
    app.import_history([user("I live in Oslo", "old", id="1", user="c")])
    in_a_loop(app, "a")
    app.edit("old", "1", "I live in Lima")
    context = built(app, app.send(result("a", "found"))[0])
    assert "Oslo" not in text_of(context) and "Lima" in text_of(context) and app.replay.verify().ok


def test_an_erasure_gets_past_a_stopped_run_whose_messages_were_set_aside(client):
    traffic = exchanges(60)
    next(run := client.run(traffic, inline=True))
    client.rewind("c", "question-1")
    assert client.erase_message("c", "question-0").events == 1
    run.close()


def test_an_import_sets_the_same_messages_aside_after_an_erasure(make_client, database_url):
    client = make_client(database_url=database_url)
    loop = [user("Go", id="1"), calling("a", reply_to="1"), result("a", "one", id="r"), user("Zanzibar", id="2")]
    client.import_history([*loop, calling("b", reply_to="r"), result("b", "two", id="s")])
    client.rewind("c", "s")
    client.import_history([result("b", "three", id="t"), user("Quito", id="3"), assistant("Done", reply_to="t")])
    client.rewind("c", "3")
    client.erase_message("c", "r")
    copy = client.for_tenant("copy")
    copy.import_history(client.export())
    assert text_of(copy.preview(user("And?"))).count("Done") == 1 and "Zanzibar" not in text_of(copy.preview(user("?")))


def test_a_fact_that_a_model_read_outlasts_an_edit_that_still_says_it(make_client, model):
    client = make_client(llm=llm(model, "mistral", extract_facts=True))
    model.reply = lambda call: '[{"text": "Keeps bees", "category": "general", "quote": "bees"}]'
    with client.workers():
        client.send(user("Those bees of mine swarmd again", id="1"))
        eventually(lambda: client.facts.list("c"))
        client.edit("c", "1", "Those bees of mine swarmed again")
        eventually(lambda: not client.status().jobs)
    assert [fact.text for fact in client.facts.list("c")] == ["Keeps bees"]


def test_regenerating_history_keeps_to_the_operators_limits(make_client):
    client = make_client(options={"max_budget": 5000})
    client.import_history([user("Hello", id="1", options={"budget": 90_000}), assistant("Hi")])
    before = list(client.export())
    with pytest.raises(InputError, match="over the limit"):
        client.regenerate("c")
    assert list(client.export()) == before


def test_a_run_may_begin_with_the_agents_words(app):
    built(app, app.send(user("Weather?", id="1"))[0])
    app.send([assistant("Let me see."), calling("a"), result("a", "dry"), assistant("Dry.", reply_to="1")])
    copy = app.for_tenant("copy")
    copy.import_history(app.export())
    for client in (app, copy):
        text = text_of(client.preview(user("Thanks")))
        assert text.index("Let me see.") < text.index("Dry.")


def test_the_top_level_settings_cannot_be_stored_as_an_assistant(client):
    with pytest.raises(InputError, match="top-level"):
        client.assistants.put("default", {"policy": {"persona": "Mine."}})


@pytest.mark.parametrize("change", ["edit", "rewind", "erase_message"])
def test_erasing_reaches_an_earlier_turn_that_was_built_again_with_its_facts(app, change):
    sent = app.send(user("Where do I live?", id="1"))[0]
    built(app, sent)
    app.send([user("I live in Zanzibar.", id="2"), user("Hello?", id="3")])
    getattr(app, change)("c", "3", *["Hello!"] * (change == "edit"))
    app.reply(built(app, sent), "I do not know.")
    app.erase_message("c", "2")
    assert "zanzibar" not in str([each.request for each in app.turns()]).lower()
    assert app.replay.verify().differed == 0
