import random

import pytest

from prebrief import SettingsError, load_settings
from prebrief.pipeline.admin.erase import erasing
from prebrief.pipeline.rules.recall.passages import passages
from prebrief.pipeline.rules.text.markup import indented
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.steps.recall_tool import quotes
from tests.providers.samples import ask, chat, sent
from tests.support.database import everything_in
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


@pytest.mark.parametrize("seed", range(4))
def test_a_result_is_traced_to_its_message_however_that_was_laid_out_or_cut(client, seed):
    chance, counter = random.Random(seed), client._services.counter(client.settings.policy)
    lines = [
        "Ana Silva",
        "PIN: 4711",
        "ok…",
        "```",
        "- blue",
        "  x = 1",
        "🙂",
        "门口 3号",
        "The depot is closed on Mondays.",
    ]
    for _ in range(300):
        text = chance.choice(["\n", "\r\n", "\n\n", " "]).join(chance.choices(lines, k=chance.choice([1, 2, 3, 40])))
        said = indented(passages(text, {}, chance.choice([12, 1000])))
        line = shorten(
            f"[2027-01-01 08:00] {chance.choice(['User', 'Dr: No'])}: {said}", chance.choice([60, 900]), counter
        )
        result = f"[2026-01-01 08:00] User: Hello\n{line}\nNo searches are left."
        assert quotes(result, [text]), result
        assert not quotes(result, ["Send the invoice to Porto.", "Yes"])


@pytest.mark.parametrize("asked_in", ["a", "b"])
@pytest.mark.parametrize("how", ["message", "conversation", "edit", "expiry"])
def test_a_searchs_copy_goes_with_a_message_of_short_lines(make_client, model, asked_in, how):
    model.script(Reply(tool_calls=[(RECALL, {"query": "Silva PIN"})]), "I found it.")
    client = make_client(reply="llm", llm=model.settings("openai", recall_rounds=2))
    client.import_history([ask("Wait.", "a", id="1", user="ana", at="2020-01-01T00:00:00Z")])
    client.edit("a", "1", "Ana Silva\nPIN 4711\nZanzibar")
    with client.workers():
        client.wait_for_reply(client.send(ask("Look it up.", asked_in, user="ana"))[0])
    assert "Zanzibar" in model.calls[1].body["messages"][-1]["content"]
    if how == "edit":
        client.edit("a", "1", "Nothing.")
        assert asked_in == "b" or "Zanzibar" not in sent(client.preview(ask("And?", "a", user="ana")))
        client.erase_message("a", "1")
    elif how == "expiry":
        erasing(client._services, "default", lambda work: work.of_messages_before("a", 1.7e9))
    else:
        client.erase_message("a", "1") if how == "message" else client.erase(conversation="a")
    assert "zanzibar" not in everything_in(client)
