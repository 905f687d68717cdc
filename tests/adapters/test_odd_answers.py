"""Answers and options that compatible servers and their users bring, beyond what the vendors' own types list."""

import pytest

from prebrief.pipeline.adapters.llm.api import without_thought
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.schemas.completion import ModelError
from prebrief.schemas.request_formats.families import family_of
from tests.support.model_server import Failure

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
FILTERED = {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}


def choice(**fields):
    return Failure(200, {"choices": [fields]})


def failed(code):
    return Failure(200, {"object": "response", "status": "failed", "output": None, "error": {"code": code}})


@pytest.mark.parametrize(
    ("api", "answer", "outcome"),
    [
        ("openai", choice(finish_reason="content_filter"), "refused"),
        ("openai", choice(finish_reason="content_filter: PROHIBITED_CONTENT", message=None), "refused"),
        ("openai", choice(finish_reason="length"), "cut_off"),
        ("openai", choice(finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"), "retry"),
        ("openai", choice(message={"content": [{"type": "refusal", "refusal": "No."}]}), "refused"),
        ("openai", Failure(400, {"error": {"message": "Content Exists Risk"}}), "refused"),
        ("openai", Failure(403, {"error": {"code": 403, "message": 'Your input was flagged for "x"'}}), "refused"),
        ("anthropic", Failure(400, {"type": "error", "error": FILTERED}), "refused"),
        ("responses", failed("invalid_prompt"), "refused"),
        ("responses", failed("context_length_exceeded"), "overflow"),
        ("responses", choice(message={"content": "Another API's answer"}), "retry"),
    ],
)
def test_an_ending_in_an_odd_form_has_its_outcome(model, api, answer, outcome):
    model.script(answer)
    try:
        found = Llm(model.settings(api)).complete(HELLO).ending
    except ModelError as error:
        found = error.kind
    assert found == outcome


@pytest.mark.parametrize(("used", "ending"), [(19, None), (20, "cut_off")])
def test_a_response_that_used_its_whole_limit_is_cut_off_whatever_its_status(model, used, ending):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Once upon a"}]}
    model.script(Failure(200, {"status": "completed", "output": [said], "usage": {"output_tokens": used}}))
    assert Llm(model.settings("responses", max_tokens=20)).complete(HELLO).ending == ending


@pytest.mark.parametrize(
    "said",
    [
        "[THINK]musing[/THINK]Hello.",
        "<thought>musing</thought>Hello.",
        "<think></think>\n<think>musing</think>\nHello.",
        "musing</think>\n\nHello.",
        "musing\n</think>Hello.",
    ],
)
def test_each_way_to_mark_a_thought_is_known(said):
    text, kept = without_thought(said)
    assert text == "Hello." and "musing" in str(kept)


@pytest.mark.parametrize("said", ["End it with </think>.", "Like so:\n```\n</think>\n```", "[Think](http://a.example)"])
def test_a_reply_about_such_marks_stays_whole(said):
    assert without_thought(said) == (said, {})


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_a_caches_lifetime_can_be_set_beside_our_mode(model, api):
    Llm(model.settings(api, model="gpt-6.2-sol", options={"prompt_cache_options": {"ttl": "30m"}})).complete(HELLO)
    assert model.calls[0].body["prompt_cache_options"] == {"mode": "explicit", "ttl": "30m"}


def test_asking_for_more_in_a_response_keeps_its_reasoning(model):
    Llm(model.settings("responses", options={"include": ["message.output_text.logprobs"]})).complete(HELLO)
    assert model.calls[0].body["include"] == ["reasoning.encrypted_content", "message.output_text.logprobs"]


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_the_remedy_for_a_server_that_takes_no_breakpoints_works(model, api):
    with pytest.raises(ModelError, match=r'Set like = "gpt-5\.5" in \[llm\]'):
        Llm(model.settings(api, model="gpt-5.4", like="gpt-5.6")).complete(HELLO)
    assert Llm(model.settings(api, model="gpt-5.4", like="gpt-5.5")).complete(HELLO).text == "Noted."


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        *((name, True) for name in ("openai/gpt-6.2-sol", "databricks-gpt-5-6-sol", "prod-GPT5.6", "gpt-rosalind")),
        *((name, False) for name in ("gpt-5-2025-08-07", "support-gpt-prod", "gpt-j-6b", "gpt-oss-20b", "gpt-4-32k")),
    ],
)
def test_only_a_name_that_says_so_is_taken_for_a_new_gpt(name, marks):
    assert family_of(name).is_from("gpt", 5, 6) == marks
