import pytest

from prebrief.pipeline.adapters.llm.failures import asked_delay, error_for, retry_delay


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
    ],
)
def test_each_vendors_words_are_understood(status, body, kind):
    assert error_for(status, body, {}, now=0, key_variable="KEY").kind == kind
