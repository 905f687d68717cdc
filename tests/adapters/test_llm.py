import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.schemas.completion import ModelError
from prebrief.schemas.event import Event
from prebrief.schemas.request_formats.anthropic import for_anthropic
from prebrief.schemas.request_formats.chat import for_openai
from prebrief.schemas.settings.llm import LlmSettings
from tests.support.model_server import Failure, ModelServer, Reply

HELLO = {"messages": [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "marmalade"}]}
TOOLS = [{"type": "function", "function": {"name": "weather"}}]


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["openai", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def llm(server, api):
    llm = Llm(server.settings(api))
    yield llm
    llm.close()


def failure_of(llm, **options):
    with pytest.raises(ModelError) as raised:
        llm.complete(HELLO, **options)
    return raised.value


def test_a_reply_comes_with_usage_that_includes_the_cache(server, llm):
    server.script(Reply("Hi there", input_tokens=100, cached_tokens=70))
    completion = llm.complete(HELLO)
    assert (completion.text, completion.ending, completion.model) == ("Hi there", None, "test-model")
    assert (completion.usage.input_tokens, completion.usage.cache_read_tokens) == (100, 70)
    assert (server.calls[0].system, server.calls[0].last_text) == ("Be kind.", "marmalade")
    assert server.calls[0].headers["content-type"] == "application/json"


def test_thinking_goes_back_beside_its_tool_calls(server, llm, api):
    server.script(Reply(tool_calls=[("weather", {"city": "Porto"})], thinking="Look it up."))
    first = llm.complete(HELLO | {"tools": TOOLS})
    assert first.finish_reason in ("tool_calls", "tool_use")
    event = Event(conversation="c", role="assistant", text=first.text, tool_calls=first.tool_calls, extra=first.extra)
    called = {"role": "assistant", "content": "", "tool_calls": first.tool_calls, "extra": event.extra}
    result = {"role": "tool", "tool_call_id": first.tool_calls[0]["id"], "content": "Sunny"}
    llm.complete({"messages": [*HELLO["messages"], called, result], "tools": TOOLS})
    sent = server.calls[1].body["messages"][-2]
    assert server.calls[1].answers_a_tool
    assert "extra" not in sent
    if api == "openai":
        assert sent["reasoning_content"] == "Look it up."
    else:
        assert sent["content"][0] == {"type": "thinking", "thinking": "Look it up.", "signature": "sig1"}
        assert sent["content"][1]["input"] == {"city": "Porto"}


@pytest.mark.parametrize(
    ("outcome", "kind", "status"),
    [
        *((status, "retry", status) for status in (408, 409, 429, 500, 529)),
        *((status, "fatal", status) for status in (400, 401, 404)),
        ("quota", "fatal", 429),
        ("overflow", "overflow", 400),
        ("empty", "retry", 200),
        ("garbage", "retry", 200),
        ("drop", "retry", None),
        (Failure(502, "<html>Bad gateway</html>"), "retry", 502),
        (Failure(400, [{"error": {"message": "Input exceeds the maximum number of tokens"}}]), "overflow", 400),
        (Failure(200, {"error": {"code": 429, "message": "Slow down"}}), "retry", 429),
        (Failure(200, {"choices": [], "content": None}), "retry", 200),
    ],
)
def test_each_failure_is_one_call_and_says_what_to_do_next(server, llm, outcome, kind, status):
    server.script(outcome)
    error = failure_of(llm)
    assert (error.kind, error.status, server.received) == (kind, status, 1)


def test_the_servers_wait_is_passed_on(server, llm):
    server.script(Failure(429, headers={"Retry-After": "7"}))
    assert failure_of(llm).retry_after == 7


@pytest.mark.parametrize("manner", ["hang", "trickle"])
def test_a_server_that_never_finishes_times_out(server, llm, manner):
    server.script(manner)
    error = failure_of(llm, timeout=0.2)
    assert error.kind == "retry"
    assert "within 0.2 s" in str(error)


def test_a_stopped_server_is_worth_another_try(api):
    with ModelServer() as server:
        llm = Llm(server.settings(api))
        llm.complete(HELLO)
    assert failure_of(llm).kind == "retry"


def test_no_key_or_user_text_reaches_errors_or_logs(server, api, monkeypatch, caplog):
    key = "sk-" + "secret" * 3
    monkeypatch.setenv("MY_KEY", key + "\n")
    caplog.set_level(logging.DEBUG)
    server.script(Failure(401, {"error": {"code": "marmalade", "message": f"{key} may not say marmalade"}}))
    error = failure_of(Llm(server.settings(api, api_key_env="MY_KEY")))
    shown = "".join(traceback.format_exception(error)) + caplog.text
    assert any(key in value for value in server.calls[0].headers.values())
    assert "MY_KEY" in str(error)
    assert key not in shown + error.detail
    assert "marmalade" not in shown
    assert error.__context__ is None


def test_a_missing_key_is_named_before_any_call(server, api):
    with pytest.raises(ModelError, match=f"{api.upper()}_API_KEY"):
        Llm(LlmSettings(api=api, model="m")).connect()
    assert "ABSENT_KEY" in str(failure_of(Llm(server.settings(api, api_key_env="ABSENT_KEY"))))
    assert server.received == 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {}),
        ({"max_tokens": 9}, {"max_tokens": 9}),
        ({"max_tokens": 90, "model": "o3-mini"}, {"max_completion_tokens": 90}),
        ({"max_tokens": 9, "max_tokens_parameter": "max_completion_tokens"}, {"max_completion_tokens": 9}),
        ({"options": {"seed": 1, "tool_choice": "auto"}}, {"seed": 1}),
        ({"api": "anthropic"}, {"max_tokens": 4096}),
        (
            {"api": "anthropic", "options": {"thinking": {"budget_tokens": 5000}}},
            {"max_tokens": 9096, "thinking": {"budget_tokens": 5000}},
        ),
    ],
)
def test_no_optional_field_is_sent_unless_asked_for(server, settings, expected):
    Llm(server.settings(**settings)).complete(HELLO)
    assert {k: v for k, v in server.calls[0].body.items() if k not in ("model", "messages", "system")} == expected


def test_a_request_in_anthropics_form_goes_as_it_is_and_only_to_anthropic(server):
    rendered = for_anthropic(HELLO)
    Llm(server.settings("anthropic")).complete(rendered)
    assert server.calls[0].body.items() >= rendered.items()
    with pytest.raises(ModelError, match="format"):
        Llm(server.settings("openai")).complete(rendered)


def test_odd_tool_calls_become_ones_that_an_event_can_hold(server):
    signed = {"google": {"thought_signature": "abc"}}
    calls = [
        {"id": "", "function": {"name": "a", "arguments": {"x": 1}}, "extra_content": signed},
        {"id": "same", "function": {"name": "b"}},
        {"id": "same", "function": {"name": "c", "arguments": "\ud800"}},
    ]
    server.script(Failure(200, {"choices": [{"message": {"content": "\x00", "tool_calls": calls}}]}))
    done = Llm(server.settings()).complete(HELLO)
    event = Event(conversation="c", role="assistant", text=done.text, tool_calls=done.tool_calls)
    assert [call.function.arguments for call in event.tool_calls] == ['{"x":1}', "{}", "\ufffd"]
    again = for_openai({"messages": [{"role": "assistant", "tool_calls": done.tool_calls, "extra": done.extra}]})
    assert again["messages"][0]["tool_calls"][0]["extra_content"] == signed


def test_ask_sends_any_text_and_pays_for_no_cache(server, llm):
    assert llm.ask("Summarise.", "lone \ud800 surrogate") == "Noted."
    assert "cache_control" not in str(server.calls[0].body)


def test_two_hundred_calls_are_in_flight_at_once(server, llm):
    everyone = threading.Barrier(200, timeout=60)
    server.reply = lambda call: (everyone.wait(), f"Re: {call.last_text}")[1]
    with ThreadPoolExecutor(200) as pool:
        replies = list(pool.map(lambda n: llm.ask("", f"q{n}"), range(200)))
    assert replies == [f"Re: q{n}" for n in range(200)]
    assert server.most_in_flight == 200


@pytest.mark.parametrize(
    "bad",
    [
        {"base_url": "localhost:8080"},
        {"base_url": "http://h:x"},
        {"options": {"stream": True}},
        {"api_key_env": "sk-1"},
    ],
)
def test_settings_that_cannot_work_are_refused(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        LlmSettings(**bad)
