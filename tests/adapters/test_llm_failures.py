import anthropic
import openai
import pytest

from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.adapters.llm.failures import asked_delay, error_for, retry_delay
from prebrief.schemas.completion import ModelError
from tests.support.model_server import Failure


def test_the_delay_doubles_to_a_limit_and_obeys_the_server():
    assert [retry_delay(attempt, None) for attempt in (1, 2, 3, 7, 5000)] == [0.5, 1, 2, 30, 30]
    assert [retry_delay(1, asked) for asked in (0, 45, 1e9)] == [0.5, 45, 600]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_the_asked_delay_is_read_in_every_form(headers, seconds):
    assert asked_delay(headers, now=100) == seconds


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, '{"error": {"code": "context_length_exceeded"}}', "overflow"),
        (400, "prompt is too long: 9 tokens > 8 maximum", "overflow"),
        (500, '{"error": {"type": "exceed_context_size_error"}}', "overflow"),
        (400, "This model's maximum context length is 8 tokens", "overflow"),
        (413, "", "overflow"),
        (429, "The rate exceeds the maximum number of tokens a minute", "retry"),
        (400, "Your credit balance is too low", "fatal"),
        (400, "[]", "fatal"),
        (400, "Token limit exceeded", "overflow"),
        (400, "Your prompt is longer than this model allows", "overflow"),
        (400, "input exceeds max_seq_len", "overflow"),
        (400, "prompt_tokens (5200) plus max_tokens (1000) is over 4096", "overflow"),
        (400, "max_tokens must be at most 8192", "fatal"),
        (400, "Unexpected token < in JSON", "fatal"),
        (429, "Rate limit reached on tokens per min. Limit: 30,000, Requested: 52,000.", "overflow"),
        (429, "This request of 52000 tokens is over your limit of 30000 a minute", "overflow"),
        (429, "Rate limit reached on tokens per min: Limit 30000, Used 29000, Requested 5200. Or reduce it.", "retry"),
        (429, "Rate limit reached on requests per min: Limit 0, Requested 1", "retry"),
        (429, "This would exceed the rate limit of 30,000 input tokens per minute. Reduce the prompt length", "retry"),
    ],
)
def test_each_vendors_words_are_understood(status, body, kind):
    assert error_for(status, body, {}, now=0, key_variable="KEY").kind == kind


@pytest.mark.parametrize(
    ("status", "body", "is_named"),
    [
        (404, "This model is only supported in v1/responses and not in v1/chat/completions.", True),
        (400, "Tools are not supported here. Use the Responses API.", True),
        (404, "Cannot POST /v1/responses", False),
    ],
)
def test_the_responses_api_is_named_only_where_it_would_help(status, body, is_named):
    assert ('api = "responses"' in str(error_for(status, body, {}, now=0, key_variable="KEY"))) == is_named


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [(400, '{"error": {"code": "model_decommissioned"}}', {}), (410, "", {}), (500, "", {"x-should-retry": "false"})],
)
def test_a_model_that_is_gone_is_left_for_its_fallback(status, body, headers):
    error = error_for(status, body, headers, now=0, key_variable="KEY")
    assert (error.kind, error.is_outage) == ("fatal", True)


def test_an_errors_number_is_not_taken_for_a_limit():
    def share(body):
        return error_for(400, body, {}, now=0, key_variable="KEY").share

    assert share('{"code": 20015, "message": "length exceeds 131072"}') is None
    assert share('{"code":20015,"id":"req_7731","message":"8000 tokens, of 4000 allowed"}') == 0.5


@pytest.mark.parametrize(("api", "sdk"), [("openai", openai), ("responses", openai), ("anthropic", anthropic)])
def test_each_error_class_of_the_sdk_has_its_outcome(model, api, sdk):
    classes = [
        each for each in [*vars(sdk).values()] if isinstance(each, type) and issubclass(each, sdk.APIStatusError)
    ]
    statuses = {status for each in classes if isinstance(status := getattr(each, "status_code", None), int)} | {500}
    assert len(statuses) > 7
    llm = Llm(model.settings(api))
    for status in statuses:
        model.script(Failure(status))
        with pytest.raises(ModelError, match=str(status)) as raised:
            llm.complete({"messages": [{"role": "user", "content": "Hello"}]})
        is_passing = status in (408, 409, 429, 499) or status >= 500
        assert raised.value.kind == ("retry" if is_passing else "overflow" if status == 413 else "fatal"), status
