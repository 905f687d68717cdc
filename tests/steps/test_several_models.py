import pytest

from prebrief import SettingsError, TurnError, load_settings
from tests.support.assistant import converse, llm, tool
from tests.support.events import exchanges, user
from tests.support.model_server import ModelServer, Reply
from tests.support.requests import assert_valid
from tests.support.servers import eventually


@pytest.fixture
def other():
    with ModelServer(lambda call: "From the other.") as server:
        yield server


def test_a_turn_that_falls_back_is_rebuilt_for_that_model_and_says_so(make_client, model, other):
    backup = llm(other, "anthropic", window=4000, counter="cl100k_base")
    client = make_client(reply="llm", llm=llm(model, "responses", fallback="backup"), models={"backup": backup})
    client.import_history(exchanges(150, 20))
    model.reply = lambda call: 503
    with client.workers():
        assert [converse(client, "Hello").text for _ in range(3)] == ["From the other."] * 3
    assert model.received == 2, "a model that is down is passed over"
    for context in client.turns():
        assert_valid(context)
        status = client.turn_status(context.turn)
        assert (context.budget, context.counter, context.model) == (2600, "cl100k_base", "claude-sonnet-5-6")
        assert (status.model, status.fallback) == ("claude-sonnet-5-6", "backup")
    assert client.replay.verify().matched == 3 and not other.refused


@pytest.mark.parametrize("first", ["anthropic", "responses", "deepseek", "gemini"])
@pytest.mark.parametrize("second", ["anthropic", "older claude", "chat", "gemini", "mistral"])
def test_another_model_can_finish_a_tool_loop(make_client, model, other, first, second):
    settings = {"llm": llm(model, first, fallback="b", attempts=1), "models": {"b": llm(other, second)}}
    client = make_client(reply="llm", policy={"tools": [tool("look_up")]}, **settings)
    model.script(Reply(tool_calls=[("look_up", {})]), 500)
    other.script(Reply(tool_calls=[("look_up", {})]))
    with client.workers():
        assert converse(client, "Go.").text == "From the other."
        assert converse(client, "Thanks.").text == "Noted."
    assert (model.received, other.received, model.refused, other.refused) == (3, 2, [], [])


def test_a_broken_fallback_hands_back_and_a_bad_request_is_not_handed_on(make_client, model, other):
    client = make_client(reply="llm", llm=model.settings(fallback="b"), models={"b": other.settings()})
    model.script(503, 503, "Back again.", 400)
    other.reply = lambda call: 401
    with client.workers():
        assert converse(client, "Hello").text == "Back again."
        with pytest.raises(TurnError, match="400"):
            converse(client, "Hello again")
    assert other.received == 1 and client.turn_status(next(client.turns()).turn).fallback is None


def test_summaries_and_facts_go_to_the_side_model_or_its_fallback(make_client, model, other):
    models = {"cheap": other.settings(model="cheap", fallback="spare"), "spare": other.settings(model="spare")}
    settings = {"llm": model.settings(side_model="cheap", extract_facts=True), "models": models}
    client = make_client(reply="llm", policy={"budget": 3000, "summary_writer": "model"}, **settings)
    facts = 'Nothing changes in [], but add: [{"text": "Keeps bees", "quote": "my bees are well"}]'
    answers = {True: facts, False: "Many questions about gear, each with an answer about gear."}
    other.reply = lambda call: 503 if call.body["model"] == "cheap" else answers["lasting facts" in call.system]
    client.import_history(exchanges(80, 20))
    with client.workers():
        converse(client, "By the way, my bees are well.")
        eventually(lambda: not client.status().jobs)
    assert model.received == 1 and [fact.text for fact in client.facts.list("c")] == ["Keeps bees"]
    assert answers[False] in client.preview(user("Hello")).system


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"llm": {"model": "m", "fallback": "absent"}}, r"\[models.absent\]"),
        ({"llm": {"model": "m", "side_model": "absent"}}, "side_model"),
        ({"models": {"empty": {}}}, r"\[models.empty\] needs a model"),
    ],
)
def test_a_model_that_is_not_declared_is_named(settings, named):
    with pytest.raises(SettingsError, match=named):
        load_settings(**settings)
