"""Opt-in: needs the server that docs/models.md describes, with a strict template and a window of 2,048 tokens."""

import os

import pytest

from prebrief.pipeline.adapters.llm.client import Llm, ModelError
from prebrief.schemas.settings.llm import LlmSettings

URL = os.environ.get("PREBRIEF_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="PREBRIEF_TEST_MODEL_URL is not set")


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
@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_message_gets_a_reply_after_a_history_that_does_not_alternate(make_client, api, layout):
    client = make_client(reply="llm", llm=llm(api), policy={"budget": 1000, "layout": layout, "format": api})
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


def test_a_request_past_the_models_window_is_built_again_smaller(make_client):
    client = make_client(reply="llm", llm=llm("openai"), policy={"budget": 3000})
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
