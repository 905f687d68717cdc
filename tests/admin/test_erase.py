import pytest
from sqlalchemy import inspect

from prebrief.pipeline.rules.request.messages import NO_RESULT
from prebrief.pipeline.store.tables import TABLES
from tests.support.database import everything_in
from tests.support.events import assistant, call, exchanges, result, user
from tests.support.requests import text_of


@pytest.fixture
def client(make_client, database_url):
    return make_client(database_url=database_url, reply="external", policy={"budget": 1200})


def secrets(conversation, **who):
    said = ["I live in Zanzibar.", "We decided to paint the Zanzibar house green."]
    return [user(text, conversation, id=f"zanzibar-{number}", **who) for number, text in enumerate(said)]


def test_every_table_says_how_it_is_erased_and_exported(client):
    schema = inspect(client._services.database.engine)
    assert set(schema.get_table_names()) - {"alembic_version"} == set(TABLES)
    for name, table in TABLES.items():
        columns = {column["name"] for column in schema.get_columns(name)}
        assert table.export, name
        assert table.by_conversation or not columns & {"conversation", "turn"}, name
        assert table.by_messages or "seq" not in columns, name
        assert table.by_user or "member" not in columns, name


def test_an_erased_user_is_nowhere_and_a_redelivery_brings_nothing_back(client, tmp_path):
    events = [*secrets("+255700"), *exchanges(40, conversation="+255700"), user("Where do I live?", "+255700", id="q")]
    list(client.run([*events, *exchanges(2, conversation="other")], inline=True))
    client.set_profile("+255700", name="Zanzibar Ana")
    client.set_state("+255700", {"place": "Zanzibar"})
    exported = list(client.export("+255700"))
    assert "zanzibar" in everything_in(client)

    erased = client.erase(user="+255700")
    assert (erased.conversations, erased.events) == (1, len(events))
    assert {each.status for each in client.send(events)} == {"erased"}
    assert client.import_history(exported).erased == len(exported)
    assert "zanzibar" not in everything_in(client) and "255700" not in everything_in(client)
    assert not any(b"zanzibar" in path.read_bytes().lower() for path in tmp_path.iterdir())
    assert client.replay.verify().matched == 2
    assert "Zanzibar" not in text_of(client.preview(user("Where do I live?", "+255700")))


def test_a_member_is_taken_out_of_a_group_and_the_others_keep_theirs(client):
    others = [each | {"user": "ben"} for each in exchanges(40)]
    answer = assistant("Zanzibar it is.", id="a", reply_to="zanzibar-1")
    events = [*others[:4], *secrets("c", user="ana-77"), answer, *others[4:], user("Which house?", user="ben")]
    assert "Zanzibar" in text_of(list(client.run(events, inline=True))[-1])

    assert client.erase(user="ana-77").events == 3
    assert "zanzibar" not in everything_in(client) and "ana-77" not in everything_in(client)
    assert len(list(client.export())) == len(others) + 1
    context = client.preview(user("Which house did we paint?", user="ben"))
    assert "Zanzibar" not in text_of(context) and "answer 39" in text_of(context) and not context.degraded
    verified = client.replay.verify()
    assert (verified.matched, verified.differed) == (2, 0)


def test_erasing_a_conversation_takes_its_facts_out_of_the_users_other_contexts(client):
    client.import_history(secrets("first", user="ana"))
    client.facts.add("ana", "Has a cat")
    (context,) = client.run([user("Where do I live?", "second", user="ana")], inline=True)
    assert "Zanzibar" in text_of(context)
    client.erase(conversation="first")
    assert "zanzibar" not in everything_in(client)
    assert [fact.text for fact in client.facts.list("ana")] == ["Has a cat"]
    assert client.turn(context.turn).expired


def test_a_turn_in_flight_is_erased_and_its_late_reply_is_not_stored(client):
    with client.workers(queues=["assemble"]):
        client.send(secrets("c"))
        context = next(client.contexts(timeout=30))
        client.erase(user="c")
        assert client.reply(context, "Zanzibar is lovely.").status == "erased"
    assert "zanzibar" not in everything_in(client) and client.status().open_turns == 0


def test_an_open_turn_of_a_group_is_built_again_without_the_erased_member(client):
    with client.workers(queues=["assemble"]):
        (*_, sent) = client.send([*secrets("c", user="ana"), user("Mine stays.", user="ben")])
        assert "Zanzibar" in text_of(client.wait_for_context(sent))
        client.erase(user="ana")
        context = client.wait_for_context(sent)
    assert context.event_ids == [sent.id] and "Zanzibar" not in text_of(context)


def test_erasure_stays_within_its_tenant(client):
    other = client.for_tenant("other")
    other.import_history(secrets("c"))
    client.import_history(secrets("c"))
    client.erase(user="c")
    assert len(list(other.export())) == 2 and other.facts.list("c")


@pytest.mark.parametrize("is_call_late", [False, True])
def test_the_result_of_a_tool_that_was_running_does_not_bring_the_user_back(client, is_call_late):
    client.send(user("Where is my order?", "+255700", id="q"))
    calling = assistant(None, "+255700", reply_to="q", tool_calls=[call("k")])
    if not is_call_late:
        client.send(calling)
    client.erase(user="+255700")
    if is_call_late:
        client.send(calling)
    assert client.send(result("k", "Sent to Zanzibar", "+255700"))[0].status == "erased"
    assert "zanzibar" not in everything_in(client) and "255700" not in everything_in(client)

    client.send([user("And the new one?", "+255700", id="q2"), calling | {"reply_to": "q2"}])
    again = result("k", "Sent to Porto", "+255700", id="r2")
    assert [client.send(again)[0].status for _ in range(2)] == ["stored", "repeat"]


@pytest.mark.parametrize("others", [[], [user("Mine stays.", user="ben")]])
def test_nor_does_a_result_that_comes_after_its_time_out(make_client, database_url, others):
    client = make_client(database_url=database_url, worker={"tool_timeout_seconds": 0.1})
    client.import_history([*others, user("Where is my order?", user="ana", id="q")])
    client.send(assistant(None, reply_to="q", tool_calls=[call("k")]))
    with client.workers(queues=["assemble"]):
        assert NO_RESULT in text_of(client.wait_for_context(*client.send(user("Hello?", user="ana"))))
    client.erase(user="ana")
    assert client.send(result("k", "Sent to Zanzibar"))[0].status == "erased"
    assert "zanzibar" not in everything_in(client)


@pytest.mark.parametrize("is_reply_late", [False, True])
def test_the_reply_to_a_burst_goes_with_any_user_who_spoke_in_it(client, is_reply_late):
    client.send([user("I live in Zanzibar.", user="eve"), user("Hello all", user="bob", id="b")])
    with client.workers():
        context = next(client.contexts(timeout=30))
        if not is_reply_late:
            client.reply(context, "Zanzibar is lovely.")
        client.erase(user="eve")
        assert client.reply(context, "Zanzibar is lovely.").status == "erased"
        if is_reply_late:
            assert next(client.contexts(timeout=30)).event_ids == ["b"]
    assert [event["text"] for event in client.export()] == ["Hello all"]
    assert "zanzibar" not in everything_in(client)


def test_a_later_word_on_a_fact_keeps_nothing_of_that_facts_erased_message(client):
    texts = ["My dog is called Biscuit.", "Sorry, I meant Pepper."]
    client.import_history([{"conversation": "c", "id": str(n), "text": text} for n, text in enumerate(texts)])
    assert "remark" in everything_in(client)
    client.erase_message("c", "0")
    assert "biscuit" not in everything_in(client)
