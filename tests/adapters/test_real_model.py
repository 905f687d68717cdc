"""Opt-in: needs the server that CONTRIBUTING.md describes, with a strict template and a window of 2,048 tokens."""

import json
import os

import pytest

from prebrief.pipeline.adapters.llm.client import Llm, ModelError
from prebrief.schemas.settings.llm import LlmSettings
from tests.api.conftest import listening  # noqa: F401
from tests.support.assistant import converse
from tests.support.gateway import APIS as DOORS
from tests.support.gateway import Gateway, text_in

URL = os.environ.get("PREBRIEF_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="PREBRIEF_TEST_MODEL_URL is not set")

APIS = ["openai", "responses", "anthropic"]


def llm(api):
    return {
        "api": api,
        "base_url": URL,
        "model": "local",
        "max_tokens": 24,
        "timeout": 200,
        "options": {"temperature": 0},
    }


def said(role, text):
    return {"conversation": "shop", "role": role, "text": text}


def ask(client, text):
    [event] = client.send(said("user", text))
    reply = client.wait_for_reply(event, timeout=240)
    context = client.wait_for_context(event)
    return reply, context, client.turn_status(context.turn)


def test_the_server_refuses_roles_out_of_order():
    """Otherwise the tests below would say nothing about a request's shape."""
    with pytest.raises(ModelError) as refused:
        Llm(LlmSettings(**llm("openai"))).complete({"messages": [{"role": "user", "content": "Hello"}] * 2})
    assert (refused.value.status, refused.value.kind) == (400, "fatal")
    assert "alternate" in refused.value.detail


@pytest.mark.parametrize("layout", ["cached", "classic"])
@pytest.mark.parametrize("api", APIS)
def test_a_message_gets_a_reply_after_a_history_that_does_not_alternate(make_client, api, layout):
    form = "anthropic" if api == "anthropic" else "openai"
    client = make_client(reply="llm", llm=llm(api), policy={"budget": 1000, "layout": layout, "format": form})
    history = [("assistant", "Welcome!"), ("user", "Hi"), ("user", "I have a quiz."), ("assistant", "Go on.")]
    client.import_history([said(*message) for message in [*history, ("assistant", "I am ready.")]])
    with client.workers():
        first, _, _ = ask(client, "What is the capital of France?")
        second, context, status = ask(client, "What is the capital of Italy?")
    assert "Paris" in first.text and "Rome" in second.text
    assert "Paris" in str(context.messages[-2]["content"])
    assert [event["text"] for event in client.export("shop") if event.get("reply_to")] == [first.text, second.text]
    assert 0 < status.usage.cache_read_tokens < status.usage.input_tokens < 1000
    assert 0 < status.usage.output_tokens <= 24


@pytest.mark.parametrize("api", APIS)
def test_a_request_past_the_models_window_is_built_again_smaller(make_client, api):
    client = make_client(reply="llm", llm=llm(api), policy={"budget": 3000})
    roles = ["user", "assistant"] * 55
    client.import_history(
        [said(role, f"Order {n} of the bike shop left on day {n * 7}.") for n, role in enumerate(roles)]
    )
    question = "What is the capital of France?"
    too_long = client.preview(said("user", question))
    with pytest.raises(ModelError) as refused:
        Llm(client.settings.llm).complete(too_long.request)
    assert refused.value.kind == "overflow"
    with client.workers():
        reply, context, status = ask(client, question)
    assert reply.text and context.tokens < too_long.tokens and status.usage.input_tokens < 2048


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_the_limit_cut_off_is_marked(make_client, api):
    client = make_client(reply="llm", llm=llm(api))
    with client.workers():
        assert ask(client, "Write a long story about a fox.")[0].ending == "cut_off"


def about_the_weather(make_client, api, max_tokens):
    """So small a model calls a tool only by example, so the history shows it three other cities."""
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]
    client = make_client(
        reply="llm", llm=llm(api) | {"max_tokens": max_tokens}, policy={"budget": 1500, "tools": tools}
    )
    for city, degrees in (("Oslo", 4), ("Cairo", 35), ("Lima", 19)):
        call = {"id": city, "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
        client.import_history(
            [
                said("user", f"What is the weather in {city}?"),
                said("assistant", None) | {"tool_calls": [call]},
                said("tool", f"{degrees} degrees") | {"tool_call_id": city},
                said("assistant", f"It is {degrees} degrees in {city}."),
            ]
        )
    return client


@pytest.mark.parametrize("api", APIS)
def test_the_model_calls_a_tool_and_answers_from_its_result(make_client, api):
    client, asked = about_the_weather(make_client, api, 60), []

    def weather(call):
        asked.append(json.loads(call["function"]["arguments"])["city"])
        return {"Porto": "27 degrees", "Paris": "13 degrees"}[asked[-1]]

    with client.workers():
        porto, paris = (
            converse(client, f"What is the weather in {city}?", weather, "shop") for city in ("Porto", "Paris")
        )
    assert asked == ["Porto", "Paris"]
    assert ("27" in porto.text, "13" in paris.text, porto.ending, paris.ending) == (True, True, None, None)
    assert all(client.turn_status(context.turn).usage.cache_read_tokens for context in list(client.turns())[1:])
    assert client.replay.verify().matched == 4


@pytest.mark.parametrize("api", APIS)
def test_a_call_that_the_limit_cut_off_is_not_passed_on(make_client, api):
    client = about_the_weather(make_client, api, 18)
    with client.workers():
        reply, _, status = ask(client, "What is the weather in Porto?")
    assert status.usage.output_tokens > 18
    assert [json.loads(call["function"]["arguments"]) for call in reply.tool_calls] == [{"city": "Porto"}]


@pytest.mark.parametrize("api", APIS)
def test_a_reply_streams_to_a_reader_and_through_the_gateway_to_each_sdk(make_client, listening, api):  # noqa: F811
    client, question = make_client(reply="llm", llm=llm(api) | {"max_tokens": 200}), "What is the capital of France?"
    gateway = Gateway(client, listening(client), "local")
    with client.workers():
        [sent] = client.send(said("user", question))
        deltas = list(client.stream_reply(sent, timeout=240))
        assert len(deltas) > 1 and "".join(delta.text for delta in deltas) == client.wait_for_reply(sent).text
        for door in DOORS:
            history = []
            for city, text in (("Paris", question), ("Rome", "What is the capital of Italy?")):
                history.append({"role": "user", "content": text})
                history.append({"role": "assistant", "content": streamed(gateway, door, history)})
                assert city in history[-1]["content"]
            assert [event["text"] for event in client.export(door)] == [each["content"] for each in history]


def streamed(gateway, door, history):
    headers = {"Prebrief-Conversation": door}
    if door != "responses":
        return text_in(door, gateway.ask(door, history, stream=True, extra_headers=headers))
    # llama.cpp's own events have no output_index, without which the SDK's accumulator fails, gateway or not.
    events = gateway.openai.responses.create(model="local", input=history, stream=True, extra_headers=headers)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")
