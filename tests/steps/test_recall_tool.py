import pytest

from prebrief import SettingsError, load_settings
from tests.providers.samples import ask, chat
from tests.support.model_server import Reply
from tests.support.servers import eventually

RECALL = "recall_past_conversation"
SEARCH = (RECALL, {"query": "gate code"})


@pytest.fixture
def recalling(make_client, model):
    def make(rounds=2, api="openai"):
        client = make_client(reply="llm", llm=model.settings(api, recall_rounds=rounds), policy={"budget": 700})
        remarks = (f"Remark {number} is about something else entirely." for number in range(79))
        client.import_history(chat("The gate code at the depot is 4471.", *remarks))
        return client

    return make


def offered(call):
    return [tool["function"]["name"] for tool in call.body.get("tools", ())]


def test_our_worker_answers_a_search_and_each_round_is_a_turn_under_the_budget(recalling, model):
    model.script(Reply(tool_calls=[SEARCH, (RECALL, {"query": "gate", "since": "soon"}), (RECALL, {})]), "It is 4471.")
    client = recalling()
    with client.workers():
        assert client.wait_for_reply(client.send(ask("How do I get in?"))[0]).text == "It is 4471."
    found, bad_day, no_query = (each["content"] for each in model.calls[1].body["messages"][-3:])
    assert "User: The gate code at the depot is 4471." in found
    assert '"since" must be a day' in bad_day
    assert 'with a "query"' in no_query
    contexts = list(client.turns())
    assert [each.tokens <= 700 for each in contexts] == [True, True]
    assert next(row.tokens for row in contexts[0].receipt if row.section == "tools") > 50
    assert client.replay.verify().matched == 2


def test_the_rounds_are_bounded_and_begin_anew_with_the_next_message(recalling, model):
    model.script(*[Reply(tool_calls=[SEARCH])] * 2, Reply("I give up.", tool_calls=[SEARCH]))
    client = recalling()
    with client.workers():
        reply = client.wait_for_reply(client.send(ask("How do I get in?"))[0])
        client.wait_for_reply(client.send(ask("Try again"))[0])
    assert (reply.text, reply.tool_calls) == ("I give up.", None)
    assert list(map(offered, model.calls)) == [[RECALL]] * 4
    assert ["No searches are left" in call.last_text for call in model.calls] == [False, False, True, False]
    assert client.replay.verify().matched == 4


def test_other_calls_go_to_the_application(recalling, model):
    model.script(Reply(tool_calls=[SEARCH, ("open_gate", {})]), "It is open.")
    client = recalling()
    with client.workers():
        _, own = client.wait_for_reply(client.send(ask("Let me in"))[0]).tool_calls
        assert model.received == 1
        result = client.send(ask("Opened", role="tool", tool_call_id=own["id"]))[0]
        assert client.wait_for_reply(result).text == "It is open."
    assert [each["role"] for each in model.calls[1].body["messages"][-3:]] == ["assistant", "tool", "tool"]


def test_a_search_in_a_group_copies_no_other_members_words(recalling, model):
    model.script(Reply(tool_calls=[SEARCH]))
    client = recalling()
    with client.workers():
        client.send(ask("How do I get in?", user="newcomer"))
        eventually(lambda: model.received == 2)
    assert model.calls[1].last_text == "No earlier message matches."


def test_the_tool_is_offered_only_where_our_worker_would_answer_it():
    llm = {"model": "m", "recall_rounds": 1}
    assert load_settings(reply="external", llm=llm).policy.own_tools == []
    with pytest.raises(SettingsError, match="Rename tool 1"):
        load_settings(reply="llm", llm=llm, policy={"tools": [{"name": RECALL}]})
