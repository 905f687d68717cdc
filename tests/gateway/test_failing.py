import json
import threading

import anthropic
import openai
import pytest

from tests.support.assistant import llm
from tests.support.gateway import APIS, HELLO, REFUSED, text_in, user_says
from tests.support.model_server import Failure
from tests.support.servers import eventually

LONG = "One two three four five six seven eight nine ten."


def test_a_call_that_timed_out_is_joined_and_after_delivery_is_a_regeneration(make_gateway, model):
    gateway, may_answer = make_gateway(), threading.Event()
    model.reply = lambda _: may_answer.wait(30) and f"Answer {model.received}."
    for number, api in enumerate(APIS):
        may_answer.clear()
        history = user_says(f"Hello, {api}.")
        for _ in range(2):
            with pytest.raises((openai.APITimeoutError, anthropic.APITimeoutError)):
                gateway.ask(api, history, timeout=0.2)
            model.wait_for_calls(2 * number + 1)
        may_answer.set()
        first = f"Answer {2 * number + 1}."
        eventually(lambda first=first: first in gateway.logged())
        assert text_in(api, gateway.ask(api, history)) == first
        assert text_in(api, gateway.ask(api, history)) == f"Answer {2 * number + 2}."


@pytest.mark.parametrize("upstream", ["chat", "anthropic"])
def test_an_early_failure_keeps_its_status_words_and_wait_and_only_the_sdk_retries(make_gateway, model, upstream):
    gateway = make_gateway(upstream)
    body = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    for number, (api, stream) in enumerate([(api, stream) for api in APIS for stream in (False, True)], 1):
        model.script(Failure(429, body, {"retry-after": "7"}))
        with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)) as raised:
            gateway.ask(api, user_says(f"Try {number}."), stream=stream)
        answer = raised.value.response
        assert (answer.headers["retry-after"], answer.json()["error"]["message"]) == ("7", "Slow down.")
        assert answer.json()["error"]["type"] == "rate_limit_error" and model.received == number
    gateway.openai.max_retries = gateway.anthropic.max_retries = 2
    for api in APIS:
        model.script(429, 429)
        assert text_in(api, gateway.ask(api, user_says(api), stream=api != "chat")) == "Noted."
        assert gateway.logged().count(api) == 1


def test_a_fallback_or_a_smaller_request_mends_a_failure_unseen(make_gateway, model):
    gateway = make_gateway(llm=llm(model, "chat", fallback="spare"), models={"spare": llm(model, "anthropic")})
    for api in APIS:
        model.script("overflow")
        assert text_in(api, gateway.ask(api, user_says(f"{api} " + "word " * 300), stream=True)) == "Noted."
    model.script(503)
    assert text_in("chat", gateway.ask("chat", HELLO, stream=True)) == "Noted."
    assert model.calls[-1].api == "anthropic"


@pytest.mark.parametrize("upstream", APIS)
def test_a_stream_that_is_cut_raises_and_is_not_logged(make_gateway, model, upstream):
    gateway = make_gateway(upstream)
    model.reply, model.on_stream = lambda _: LONG, lambda _, events: list(events)[:8]
    for api in APIS:
        with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
            gateway.ask(api, user_says(api), stream=True)
    assert gateway.logged() == APIS and model.received == 3


def test_hanging_up_stops_the_model_and_the_chat_goes_on_from_what_is_resent(make_gateway, model):
    gateway, pause = make_gateway(), threading.Event()

    def endless(_, events):
        first, second, *_ = events
        yield first
        while not pause.wait(0.01):
            yield second

    for api in APIS:
        model.on_stream, history = endless, user_says(f"Count, {api}.")
        model.script(LONG)
        with gateway.create(api, history, stream=True) as events:
            next(events)
        eventually(lambda: model.calls[-1].was_hung_up, seconds=20)
        history += [{"role": "assistant", "content": "One"}, *user_says("Stop.")]
        assert text_in(api, gateway.ask(api, history)) == "Noted."
        assert gateway.logged()[-4:] == [f"Count, {api}.", "One", "Stop.", "Noted."]


def test_a_silence_has_keep_alives_and_headers_against_buffering(make_gateway, model, monkeypatch):
    monkeypatch.setattr("prebrief.gateway.answering.KEEP_ALIVE_SECONDS", 0.05)
    gateway, may_answer = make_gateway(), threading.Event()
    model.reply = lambda _: may_answer.wait(30) and "At last."
    with gateway.create("chat", HELLO, stream=True) as events:
        headers, lines = events.response.headers, events.response.iter_lines()
        assert next(lines) == ": keep-alive"
        may_answer.set()
        assert "data: [DONE]" in list(lines)
    assert headers["x-accel-buffering"] == "no" and "no-transform" in headers["cache-control"]


def test_what_cannot_fit_the_budget_is_a_400_with_the_numbers(make_gateway, model):
    gateway = make_gateway(policy={"budget": 300})
    for api in ("chat", "responses"):
        with pytest.raises(REFUSED, match="the budget is 300"):
            gateway.ask(api, [{"role": "system", "content": "Be kind. " * 500}, *HELLO], stream=api == "chat")
    with pytest.raises(REFUSED, match="the budget is 300"):
        gateway.ask("anthropic", HELLO, system="Be kind. " * 500)
    assert not model.received


@pytest.mark.parametrize("upstream", ["responses", "anthropic"])
def test_an_error_event_of_the_models_reaches_each_sdk_with_its_words(make_gateway, model, upstream):
    gateway, problem = make_gateway(upstream), {"type": "overloaded_error", "message": "Too busy."}
    error = problem | {"type": "error"} if upstream == "responses" else {"type": "error", "error": problem}
    model.reply = lambda _: LONG
    model.on_stream = lambda _, events: [*list(events)[:8], f"event: error\ndata: {json.dumps(error)}\n\n".encode()]
    for api in APIS:
        with pytest.raises((openai.APIError, anthropic.APIError), match="Too busy"):
            gateway.ask(api, user_says(api), stream=True)
    assert gateway.logged() == APIS
