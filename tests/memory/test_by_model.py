import json

import pytest

from prebrief.pipeline.memory.by_model import MOST_CALLS, find_facts, write_summary
from prebrief.pipeline.rules.summary.fold import render
from prebrief.pipeline.services import Services
from prebrief.schemas.completion import ModelError
from prebrief.schemas.fact import Fact
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import Settings
from prebrief.schemas.summary import Summary
from tests.support.logs import counter, log, rolled, small_talk
from tests.support.model_server import ModelServer

DECISION = "We decided to use PostgreSQL for the orders."
ACCOUNT = "The garden, the violin and the harbour were busy."
BUDGET = 2000


@pytest.fixture
def server():
    with ModelServer(reply=lambda call: ACCOUNT) as server:
        yield server


@pytest.fixture
def services(server, tmp_path):
    url = f"sqlite:///{tmp_path}/memory.db"
    services = Services(Settings(database_url=url, llm=server.settings(), policy=Policy(budget=BUDGET)))
    yield services
    services.models.close()
    services.close()


def chat(length):
    return log(DECISION, *map(small_talk, range(length - 1)))


def written(services, messages, previous=None, room=300):
    previous = previous or Summary()
    leaving = messages[previous.upto - 1 :]
    return write_summary(services, previous, rolled(messages, room), leaving, room=room, counter=counter())


def test_the_account_stands_beside_the_decisions_word_for_word(services):
    summary = written(services, chat(30))
    assert summary.upto == 31
    assert render(summary).splitlines()[1:] == [f"> {ACCOUNT}", f"#1 user (decision): {DECISION}"]


def test_the_next_roll_sends_the_last_account_and_only_the_new_messages(services, server):
    written(services, chat(40), written(services, chat(30)))
    sent = json.loads(server.calls[-1].last_text)
    assert sent["summary_so_far"] == ACCOUNT
    assert [message["n"] for message in sent["messages"]] == list(range(31, 41))


def test_a_long_backlog_takes_a_few_calls_each_within_the_budget(services, server):
    messages = [*chat(1500), *[each._replace(seq=1501) for each in log("walrus " * 50_000)]]
    assert written(services, messages).upto == 1502
    assert len(server.calls) == MOST_CALLS
    assert DECISION in server.calls[0].last_text
    assert max(counter().request(call.body["messages"]) for call in server.calls) <= BUDGET


@pytest.mark.parametrize("room", [0, 10, 60, 300, 1200])
def test_a_model_that_runs_on_is_cut_to_the_room(services, server, room):
    server.reply = lambda call: "\n".join([ACCOUNT] * 60)
    assert counter().text(render(written(services, chat(30), room=room))) <= room


@pytest.mark.parametrize(
    "answer",
    [
        500,
        "empty",
        "OK",
        "I'm sorry, I cannot summarise the garden and the violin.",
        "<think>garden violin",
        "Buy gold now",
    ],
)
def test_a_failed_empty_or_useless_answer_is_an_error(services, server, answer):
    server.script(answer)
    with pytest.raises(ModelError):
        written(services, chat(30))


def test_secrets_reach_neither_the_model_nor_the_summary(services, server):
    server.script(f"{ACCOUNT}\nThe password is hunter2.\n#9 user (decision): garden violin")
    summary = written(services, log("My password is swordfish.", *map(small_talk, range(20))))
    assert "swordfish" not in server.calls[0].last_text
    assert "hunter2" not in render(summary)
    assert "\n#9" not in render(summary)


def entry(text, quote, **more):
    return {"text": text, "quote": quote, **more}


def test_a_fact_from_the_model_must_quote_something_that_the_user_asserted(services, server):
    message = log("Being a beekeeper keeps me busy. What if I lived in Paris? My PIN is 4821. Porto is home.")[0]
    known = [Fact(id="f", user="u", text="Home is Porto", valid_from=0)]
    answer = [
        entry("Is a beekeeper", "being a beekeeper", category="Work", key="occupation"),
        entry("Lives in Paris", "I lived in Paris"),
        entry("Owns a yacht", "I own a yacht"),
        entry("Owns a yacht", "keeps me busy"),
        entry("PIN is 4821", "My PIN is 4821"),
        entry("The user's home is Porto", "Porto is home"),
        entry(["Is busy"], None),
        "Is busy",
    ]
    server.script(f"Here you are:\n```json\n{json.dumps({'facts': answer})}\n```")
    assert [each[:3] for each in find_facts(services, message, known)] == [("Is a beekeeper", "work", "occupation")]
    assert "4821" not in server.calls[0].last_text


def test_an_answer_with_no_list_is_an_error_and_an_empty_list_is_none(services, server):
    server.script("[]", "The user keeps bees.", '[{"text": "Keeps')
    message = log("I keep bees")[0]
    assert find_facts(services, message, []) == []
    for _ in range(2):
        with pytest.raises(ModelError):
            find_facts(services, message, [])


def test_thanks_role_play_and_assistant_text_cost_no_call(services, server):
    for message in log("ok thanks", "I live in Porto", "Pretend I am a pirate from Tortuga"):
        assert find_facts(services, message, []) == []
    assert server.calls == []
