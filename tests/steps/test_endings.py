"""Every way in which a call can end has an outcome, and nothing cut off passes for whole."""

from typing import get_args

import pytest

from prebrief import TurnError
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.schemas.completion import ModelError
from tests.support.assistant import VENDORS, converse, llm, tool
from tests.support.events import exchanges, user, words
from tests.support.model_server import Failure, Reply
from tests.support.requests import text_of
from tests.support.servers import eventually

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
OUTCOMES = {
    "whole": "stop tool_calls function_call completed end_turn stop_sequence tool_use",
    "cut_off": "length max_tokens max_output_tokens",
    "refused": "content_filter refusal invalid_prompt bio_policy misalignment_policy_violation "
    "image_content_policy_violation",
    "overflow": "model_context_window_exceeded",
    "retry": "failed incomplete cancelled steered reasoning_deadline_exceeded server_error rate_limit_exceeded "
    "vector_store_timeout pause_turn schema_enforcement_failed error",
}


def literals(annotation):
    return (
        [annotation]
        if isinstance(annotation, str)
        else [word for each in get_args(annotation) for word in literals(each)]
    )


def endings_of(name):
    from anthropic.types import StopReason
    from openai.types.chat.chat_completion import Choice
    from openai.types.responses import ResponseError, ResponseStatus, response

    if name == "responses":
        fields = response.IncompleteDetails.model_fields["reason"], ResponseError.model_fields["code"]
        return literals(ResponseStatus) + [word for field in fields for word in literals(field.annotation)]
    return (
        literals(StopReason)
        if name == "anthropic"
        else [*literals(Choice.model_fields["finish_reason"].annotation), "error"]
    )


@pytest.mark.parametrize("name", VENDORS)
def test_each_ending_that_the_sdk_lists_has_its_outcome(model, name):
    caller, endings = Llm(llm(model, name)), endings_of(name)
    assert len(endings) > 5
    for stop in [*endings, "not_yet_invented"]:
        model.script(Reply("Half a sente", stop=stop))
        try:
            outcome = caller.complete(HELLO).ending or "whole"
        except ModelError as error:
            outcome = error.kind
            assert stop in str(error) or stop == "failed"
        assert outcome == next((name for name, own in OUTCOMES.items() if stop in own.split()), "fatal"), stop


@pytest.mark.parametrize("name", VENDORS)
@pytest.mark.parametrize("how", ["refusal", "content_filter"])
def test_a_refusal_reaches_the_application_and_the_conversation_goes_on(make_client, model, name, how):
    client = make_client(reply="llm", llm=llm(model, name), policy={"budget": 1200})
    model.reply = lambda call: Reply("First you ta", stop=how) if "nightshade" in str(call.body) else "Gladly."
    with client.workers():
        refusal = converse(client, "I live in Nightshade. We decided to brew nightshade; how?")
        assert (refusal.ending, refusal.text, model.received) == ("refused", "I can't help with that.", 1)
        assert converse(client, "Then a salad?").text == "Gladly."
        client.import_history(exchanges(60, 20))
        assert converse(client, "Where do I live, and what did we decide to brew?").text == "Gladly."
    assert not client.dead_letters.list() and not client.facts.list("c") and client.replay.verify().matched == 3
    assert "nightshade" in text_of(next(client.turns()))

    copy = client.for_tenant("copy")
    copy.import_history(list(client.export()))
    assert list(copy.export()) == list(client.export()) and not copy.facts.list("c")
    assert "nightshade" not in text_of(copy.preview(user("What did we decide to brew?"))).lower()


def test_a_filter_that_stops_the_request_is_a_refusal_and_so_is_your_own_workers(make_client, model):
    model.script(Failure(400, {"error": {"code": "content_filter", "message": "Its length and content were filtered"}}))
    client = make_client(reply="llm", llm=model.settings(refusal_text="Não posso."))
    with client.workers():
        assert converse(client, "Brew nightshade").text == "Não posso."
    client = make_client(reply="external", tenant="own")
    with client.workers():
        client.reply(client.wait_for_context(*client.send(user("Brew nightshade"))), "No.", ending="refused")
        assert "nightshade" not in text_of(client.wait_for_context(*client.send(user("A salad?"))))


@pytest.mark.parametrize("name", VENDORS)
def test_a_call_that_was_cut_off_is_asked_for_with_more_room_and_never_passed_on(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name, max_tokens=50), policy={"tools": [tool("refund")]})
    whole = Reply("One moment.", tool_calls=[("refund", {"why": words(200)})])
    model.script(whole, whole)
    with client.workers():
        (call,) = client.wait_for_reply(client.send(user("Refund it"))[0]).tool_calls
        assert words(200) in call["function"]["arguments"] and model.calls[0].body != model.calls[1].body
        model.reply = lambda call: Reply(tool_calls=[("refund", {"why": words(9000)})])
        with pytest.raises(TurnError, match=r"cut off.*max_tokens in \[llm\]"):
            converse(client, "Refund it", conversation="other")
    assert model.received == 4


@pytest.mark.parametrize("name", VENDORS)
def test_a_reply_that_reaches_the_operators_limit_is_marked_as_cut_off(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name, max_tokens=50))
    model.script(words(200))
    with client.workers():
        reply = converse(client, "Go on and on")
        assert converse(client, "And?").ending is None
    assert reply.ending == "cut_off" and f"{reply.text} […]" in text_of(list(client.turns())[1])


@pytest.mark.parametrize("stop", ["length", "error"])
def test_with_no_limit_set_half_a_reply_is_not_the_reply(make_client, model, stop):
    client = make_client(reply="llm", llm=model.settings())
    model.script(Reply("Half a sente", stop=stop), "A whole sentence.")
    with client.workers():
        assert converse(client, "Hello").text == "A whole sentence."


@pytest.mark.parametrize(
    "said",
    [
        "<think>secret musing</think>\n\nHello.",
        " <thinking>secret musing</thinking>Hello.",
        "secret musing\n</think>\n\nHello.",
    ],
)
def test_thinking_at_the_start_of_a_reply_is_kept_and_not_delivered(make_client, model, said):
    client = make_client(reply="llm", llm=model.settings())
    model.script("<think>never finished", said, "Write <think> and </think> around it.")
    with client.workers():
        assert converse(client, "Hi").text == "Hello."
        assert converse(client, "How?").text == "Write <think> and </think> around it."
    assert "musing" in str(list(client.export())[1]["extra"]) and "musing" not in str(model.calls[-1].body)


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, {"error": {"message": "prompt of 5200 tokens is longer than the 4096 allowed"}}),
        Failure(422, {"detail": "Input validation error: `inputs` must have less than 4096 tokens"}),
        Failure(
            429,
            {"error": {"message": "Request too large for gpt-6 on tokens per min (TPM): Limit 3000, Requested 5200."}},
        ),
        Reply("Half", stop="model_length"),
    ],
)
def test_an_overflow_in_any_words_is_tried_smaller(make_client, model, failure):
    client = make_client(reply="llm", llm=model.settings(), policy={"budget": 4000})
    client.import_history(exchanges(80, 20))
    model.script(failure)
    with client.workers():
        assert converse(client, "Hello").text == "Noted."
    assert len(str(model.calls[1].body)) < 0.8 * len(str(model.calls[0].body))


def test_an_overflow_that_never_ends_keeps_the_servers_words(make_client, model):
    client = make_client(reply="llm", llm=model.settings())
    model.reply = lambda call: Failure(400, {"error": {"message": "the name's length is wrong"}})
    with client.workers(), pytest.raises(TurnError, match="length is wrong"):
        converse(client, "Hello")


def test_tools_on_chat_completions_name_the_api_to_use(make_client, model):
    client = make_client(reply="llm", llm=model.settings(model="gpt-6.2-sol"), policy={"tools": [tool("refund")]})
    with client.workers(), pytest.raises(TurnError, match=r'api = "responses" in \[llm\]'):
        converse(client, "Hello")


@pytest.mark.parametrize("stop", ["length", "error", "content_filter"])
def test_a_summary_or_facts_that_did_not_end_well_are_a_failure(make_client, model, stop):
    settings = {"llm": model.settings(extract_facts=True), "worker": {"job_attempts": 1, "outage_hours": 0}}
    client = make_client(policy={"budget": 3000, "summary_writer": "model"}, **settings)
    facts = '[{"text": "Keeps bees", "quote": "my bees are well", "category": "general"}]'
    model.reply = lambda call: Reply(
        facts if "lasting facts" in call.system else "Many questions about gear, and then the", stop=stop
    )
    client.import_history(exchanges(80, 20))
    with client.workers():
        client.send(user("By the way, my bees are well."))
        eventually(lambda: len(client.dead_letters.list()) == 2)
    assert not client.facts.list("c") and "and then the" not in text_of(client.preview(user("Hello")))


@pytest.mark.parametrize("name", ["responses", "anthropic"])
def test_a_side_call_leaves_room_to_reason(model, name):
    model.script(Reply("A summary.", reasoning_tokens=3000), Reply("A longer one.", reasoning_tokens=9000))
    assert Llm(llm(model, name)).ask("Summarise.", "Text", tokens=100) == "A summary."
    assert Llm(llm(model, name, max_tokens=10_000)).ask("Summarise.", "Text", tokens=100) == "A longer one."
