import pytest

from prebrief import ConflictError, InputError, NotFoundError, TurnError
from tests.support.assistant import converse, llm, tool
from tests.support.database import everything_in
from tests.support.events import assistant, calling, exchanges, result, user
from tests.support.model_server import Reply
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually


@pytest.fixture
def app(make_client, database_url):
    client = make_client(database_url=database_url, reply="external")
    with client.workers(queues=["assemble"]):
        yield client


@pytest.fixture
def bot(make_client, model):
    client = make_client(reply="llm", llm=llm(model, "anthropic", recall_rounds=1), policy={"budget": 2000})
    with client.workers():
        yield client


def ask(client, text, **fields):
    return client.wait_for_context(client.send(user(text, **fields))[0])


def said(context):
    return [(message["content"] or "").rpartition("</context>\n")[2] for message in context.messages]


def logged(client):
    return [each.get("text") for each in client.export() if "role" in each]


def test_an_edit_reaches_the_turn_that_is_open(app):
    (sent,) = app.send(user("I live in Oslo", id="1"))
    assert "Oslo" in text_of(app.wait_for_context(sent))
    app.edit("c", "1", "I live in Lima")
    context = app.wait_for_context(sent)
    assert "Oslo" not in text_of(context) and "Lima" in text_of(context)
    assert [fact.text for fact in app.facts.list("c", history=True)] == ["Lives in Lima"]
    assert app.reply(context, "Nice.").status == "stored" and app.replay.verify().ok


def test_an_edited_fact_does_not_overrule_a_later_one_of_the_same_instant(client):
    client.import_history([user("I live in Oslo", id="1"), user("I live in Lima", id="2")])
    client.edit("c", "1", "I live in Rome")
    assert [fact.text for fact in client.facts.list("c")] == ["Lives in Lima"]
    client.edit("c", "2", "I live in Bern")
    assert [fact.text for fact in client.facts.list("c")] == ["Lives in Bern"]


def test_bad_take_backs_name_their_cause_and_change_nothing(client):
    client.import_history([user("Hello", id="1"), assistant("Hi", id="2")])
    client.rewind("c", "2")
    before = list(client.export())
    for attempt, error, cause in [
        (lambda: client.edit("c", "9", "x"), NotFoundError, 'no message "9"'),
        (lambda: client.edit("c", "2", "x"), NotFoundError, "set aside"),
        (lambda: client.edit("c", "1", None), InputError, '"text" is required'),
        (lambda: client.edit("c", "1", "x" * 5_000_000), InputError, "the limit is"),
        (lambda: client.rewind("other", "1"), NotFoundError, 'no conversation "other"'),
        (lambda: client.regenerate("other"), NotFoundError, 'no conversation "other"'),
        (lambda: client.erase_message("c", "9"), NotFoundError, 'no message "9"'),
        (lambda: client.cancel("none"), NotFoundError, 'no turn "none"'),
        (lambda: client.for_tenant("other").edit("c", "1", "x"), NotFoundError, "no conversation"),
    ]:
        with pytest.raises(error, match=cause):
            attempt()
    assert list(client.export()) == before
    client.rewind("c", "1")
    with pytest.raises(ConflictError, match="no message of a user's"):
        client.regenerate("c")


def test_a_cancel_hangs_up_on_the_model_and_keeps_what_was_seen(bot, model, caplog):
    model.script("hang")
    caplog.set_level("INFO", "prebrief")
    (sent,) = bot.send(user("Write an epic."))
    model.wait_for_calls(1)
    status = bot.cancel(bot.wait_for_context(sent).turn, "Sing, muse")
    assert (status.state, status.cancelled, bot.wait_for_reply(sent).text) == ("closed", True, "Sing, muse")
    eventually(lambda: "was stopped" in caplog.text, 20)
    assert converse(bot, "Shorter.").text == "Noted."
    assert logged(bot) == ["Write an epic.", "Sing, muse", "Shorter.", "Noted."] and model.received == 2


def test_a_cancelled_turns_reply_is_refused_however_it_comes(app):
    context = ask(app, "Hello", id="1")
    assert app.cancel(context).reply is None and app.cancel(context, "too late").reply is None
    run = [calling("a"), result("a", "found"), assistant("Late", reply_to="1")]
    late = [app.reply(context, "Late"), *app.send(assistant("Late", reply_to="1")), *app.send(run)]
    assert {each.status for each in late} == {"cancelled"} and logged(app) == ["Hello"]

    again = app.wait_for_context(app.regenerate("c"))
    assert (app.reply(context, "Late").status, app.reply(again, "Hi").status) == ("cancelled", "stored")
    assert not app.cancel(again).cancelled and logged(app) == ["Hello", "Hi"]


def test_a_message_can_be_cancelled_before_it_has_a_turn(make_client):
    client = make_client(reply="external")
    (sent,) = client.send(user("Hello"))
    assert client.cancel(sent).cancelled and client.wait_for_reply(sent) is None
    with pytest.raises(TurnError, match="cancelled before"):
        client.wait_for_context(sent)
    with client.workers(queues=["assemble"]):
        assert ask(client, "Again", id="2").event_ids == ["2"]


def test_an_interrupt_ends_the_open_turn_and_the_wait_for_tools(app):
    first = ask(app, "Book Oslo")
    second = ask(app, "No, Lima", options={"interrupt": True})
    assert app.turn_status(first.turn).cancelled and app.reply(first, "Booked Oslo").status == "cancelled"
    assert "Book Oslo" in text_of(second)
    app.reply(second, None, tool_calls=calling("a")["tool_calls"])
    third = app.wait_for_context(app.send(user("Stop that", options={"interrupt": True}))[0], timeout=20)
    assert_valid(third)


def test_regenerating_after_a_tool_loop_asks_again_from_its_results(make_client, model):
    client = make_client(reply="llm", llm=llm(model, "anthropic"), policy={"tools": [tool("look_up")]})
    model.script(Reply(tool_calls=[("look_up", {})]), "First answer.", "Second answer.")
    with client.workers():
        converse(client, "Go.", options={"system": "Be odd."}, metadata={"n": 1})
        reply = client.wait_for_reply(client.regenerate("c"))
        converse(client, "Thanks.")
    assert (reply.text, reply.metadata) == ("Second answer.", {"n": 1}) and model.calls[2].body == model.calls[1].body
    assert "First answer" not in str(model.calls[3].body) and not model.refused and client.replay.verify().matched == 4


def test_regenerating_a_refusal_shows_the_model_the_message_again(bot, model):
    model.refusable.add("locks")
    assert converse(bot, "How do locks work?").ending == "refused"
    model.refusable.clear()
    assert bot.wait_for_reply(bot.regenerate("c")).text == "Noted." and "locks" in model.calls[-1].last_text


def test_a_rewind_ends_the_turns_and_calls_that_it_sets_aside(app):
    app.reply(ask(app, "Hello", id="1"), "Hi")
    app.reply(ask(app, "Look it up", id="2"), None, tool_calls=calling("a")["tool_calls"])
    (waiting,) = app.send(user("Well?"))
    app.rewind("c", "2")
    assert app.send(result("a", "late"))[0].status == "erased"
    with pytest.raises(NotFoundError, match="set aside"):
        app.wait_for_context(waiting)
    context = ask(app, "Other", id="3")
    assert said(context) == ["Hello", "Hi", "Other"]
    app.rewind("c", "3")
    assert app.reply(context, "late").status == "cancelled" and app.status().open_turns == 0


def test_a_rewind_to_a_result_opens_its_call_again(app):
    app.reply(ask(app, "Look it up"), None, tool_calls=calling("a", "b")["tool_calls"])
    sent = app.send([result("a", "one"), result("b", "wrong", id="wrong")])
    app.reply(app.wait_for_context(sent[-1]), "Done")
    app.rewind("c", "wrong")
    assert said(app.wait_for_context(app.send(result("b", "right"))[0]))[-2:] == ["one", "right"]


def test_a_rewind_into_a_burst_answers_what_is_left_and_keeps_an_earlier_turns_reply(app):
    sent = app.send([user("One", id="1"), user("Two", id="2")])
    app.wait_for_context(sent[1])
    app.rewind("c", "2")
    context = app.wait_for_context(sent[0])
    app.send(user("Three", id="3"))
    app.reply(context, "To one")
    app.rewind("c", "3")
    assert said(ask(app, "Four")) == ["One", "To one", "Four"]


@pytest.mark.parametrize("take_back", ["edit", "erase_message"])
def test_a_search_that_quoted_a_message_is_taken_back_with_it(bot, model, take_back):
    bot.import_history([user("The locker code is Zanzibar.", id="code"), *exchanges(80, 20)])
    model.script(Reply(tool_calls=[("recall_past_conversation", {"query": "locker code"})]))
    converse(bot, "Search for it.")
    assert "Zanzibar" in model.calls[1].last_text
    getattr(bot, take_back)("c", "code", *["Nothing."] * (take_back == "edit"))
    converse(bot, "What is the locker code?")
    assert "zanzibar" not in str(model.calls[-1].body).lower() and not model.refused
    assert take_back == "edit" or "zanzibar" not in everything_in(bot)


def test_erasing_a_message_takes_its_edits_options_and_facts_and_leaves_the_rest(app):
    app.reply(ask(app, "I am allergic to nuts", id="1"), "Noted")
    own = {"options": {"system": "Talk of Zanzibar."}, "metadata": {"to": "Zanzibar"}}
    app.reply(ask(app, "I live in Zanzibar", id="2", **own), "Nice")
    app.edit("c", "2", "I moved to Zanzibar Town")
    app.reply(ask(app, "Where am I?", conversation="other", user="c"), "Far")
    waiting = ask(app, "And now?", id="3")
    assert app.erase_message("c", "2").events == 1 and app.erase_message("c", "2").events == 0
    assert "zanzibar" not in everything_in(app) and "nuts" in app.facts.list("c")[0].text
    assert app.send(user("I live in Zanzibar", id="2"))[0].status == "erased"
    context = next(app.contexts(timeout=30))
    assert context.turn == waiting.turn and said(context) == ["I am allergic to nuts", "Noted\n\nNice", "And now?"]
    verified = app.replay.verify()
    assert (verified.matched, verified.differed) == (2, 0)


def test_a_finished_run_is_recorded_in_order_and_opens_no_turn(app, make_client):
    context = ask(app, "Weather?", id="1")
    app.send(user("Hurry", id="2"))
    run = [calling("a", id="c"), result("a", "sunny", id="r"), assistant("Sunny.", reply_to="1", id="s")]
    assert [each.status for each in app.send(run) + app.send(run)] == ["stored"] * 3 + ["repeat"] * 3
    assert app.turn_status(context.turn).reply.text == "Sunny."
    following = next(app.contexts(timeout=30))
    assert said(following) == ["Weather?", "", "sunny", "Sunny.", "Hurry"] and len(list(app.turns())) == 2

    app.send([calling("b"), result("b", "soon"), assistant("Soon.", reply_to="2")])
    copy = app.for_tenant("copy")
    copy.import_history(app.export())
    assert said(copy.preview(user("Thanks"))) == said(app.preview(user("Thanks")))
    assert said(app.wait_for_context(app.regenerate("c"))) == said(following)


def test_a_turn_that_nobody_answers_ends_and_the_conversation_goes_on(make_client, database_url):
    client = make_client(database_url=database_url, reply="external", worker={"answer_seconds": 1.5})
    with client.workers(queues=["assemble"]):
        first = ask(client, "Hello")
        assert "Hello" in text_of(ask(client, "Anyone?"))
    assert "answer_seconds" in client.dead_letters.list()[0].cause
    assert client.reply(first, "Sorry").status == "stored" and client.turn_status(first.turn).state == "closed"


def test_cancelling_a_run_that_is_already_answered_leaves_no_turn_open(make_client):
    client = make_client(reply="external")
    sent = client.send([user("Hello", id="1"), assistant("Hi", reply_to="1")])
    assert client.cancel(sent[0]).reply.text == "Hi" and client.status().open_turns == 0


def test_a_turn_that_is_cancelled_before_its_rebuild_keeps_no_request_of_its_old_plan(make_client):
    client = make_client(reply="external")
    with client.workers(queues=["assemble"]):
        context = ask(client, "I live in Porto", id="1")
    client.edit("c", "1", "I live in Oslo")
    client.cancel(context)
    assert client.turn(context.turn).expired and not client.replay.verify().differed
