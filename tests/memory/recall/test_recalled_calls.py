"""What a tool was asked, and what it answered, outlast the recent messages."""

import json

import pytest

from tests.support.events import START, assistant, exchanges, result, user
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually


def called(name, arguments, answer, call_id="a"):
    call = {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [assistant(None, tool_calls=[call], at=START), result(call_id, answer, at=START)]


def long_after(client, rounds, question, more=()):
    client.import_history(
        [user("Go ahead.", at=START), *rounds, assistant("Done.", at=START), *exchanges(50, 40), *more]
    )
    context = client.preview(user(question), budget=2000)
    assert_valid(context)
    return text_of(context).rpartition("<context>")[2]


@pytest.mark.parametrize("hotel", ["Miramar", "Žlutý Kůň", "帝国ホテル"])
def test_the_arguments_of_an_old_call_are_recalled_beside_a_recent_call(client, hotel):
    recent = [user("Weather?"), *called("weather", {}, "dry", "b"), assistant("Dry.")]
    assert hotel in long_after(
        client, called("reserve", {"hotel": hotel}, "ok"), "Which hotel did you reserve?", recent
    )


@pytest.mark.parametrize(
    "answer", [{"city": "東京"}, {"body": json.dumps({"city": "東京"})}, ["Stops:\nKyoto\n東京 🚄"]]
)
def test_a_result_is_found_by_the_characters_that_it_escapes(client, answer):
    assert "東京" in long_after(client, called("route", {}, json.dumps(answer)), "東京?").removesuffix("東京?")


def test_the_word_after_an_escaped_line_break_is_found(client):
    assert "Kyoto" in long_after(client, called("route", {}, json.dumps(["Stops:\nKyoto"])), "Is kyoto on it?")


def test_the_model_that_writes_the_summary_is_shown_the_arguments(make_client, model):
    client = make_client(llm=model.settings(), policy={"budget": 2000, "summary_writer": "model"})
    client.import_history([user("Go."), *called("reserve", {"hotel": "Miramar"}, "ok"), *exchanges(30, 40)])
    with client.workers():
        client.wait_for_context(*client.send(user("And?")))
        eventually(lambda: any("Miramar" in call.last_text for call in model.calls))
