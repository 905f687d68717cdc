from typing import get_args

import pytest
from anthropic.types import StopReason
from openai.types.chat.chat_completion import Choice
from openai.types.responses import ResponseError, ResponseStatus
from openai.types.responses.response import IncompleteDetails

from tests.stand_in.bodies import APIS, LIMIT, assistant, body, user
from tests.support.model_server import Reply

CUT = {"openai": "length", "responses": "max_output_tokens", "anthropic": "max_tokens"}


def read(api, answer):
    """The ending, the text, the calls' arguments and the refusal."""
    if api == "openai":
        (choice,) = answer.choices
        calls = [call.function.arguments for call in choice.message.tool_calls or ()]
        return choice.finish_reason, choice.message.content or "", calls, choice.message.refusal
    if api == "anthropic":
        text = "".join(block.text for block in answer.content if block.type == "text")
        calls = [block.input for block in answer.content if block.type == "tool_use"]
        return answer.stop_reason, text, calls, answer.stop_details and answer.stop_details.explanation
    ending = answer.error.code if answer.error else getattr(answer.incomplete_details, "reason", answer.status)
    parts = [part for item in answer.output if item.type == "message" for part in item.content]
    calls = [item.arguments for item in answer.output if item.type == "function_call"]
    return ending, answer.output_text, calls, next((part.refusal for part in parts if part.type == "refusal"), None)


@pytest.fixture
def answer_to(model, sdk):
    def ask(api, reply, **fields):
        model.script(reply)
        return read(api, sdk[api](**body(api, **fields)))

    return ask


@pytest.mark.parametrize(
    ("api", "endings"),
    [
        ("openai", Choice.model_fields["finish_reason"].annotation),
        ("anthropic", StopReason),
        ("responses", ResponseStatus),
        ("responses", get_args(IncompleteDetails.model_fields["reason"].annotation)[0]),
        ("responses", ResponseError.model_fields["code"].annotation),
    ],
)
def test_a_reply_can_have_every_ending_that_the_sdk_lists(answer_to, api, endings):
    assert get_args(endings)
    for stop in get_args(endings):
        assert answer_to(api, Reply("Half a", stop=stop))[:2] == (
            "server_error" if stop == "failed" else stop,
            "Half a",
        )


@pytest.mark.parametrize("api", APIS)
def test_reasoning_counts_towards_the_limit(model, answer_to, api):
    limit = {LIMIT[api]: 100}
    assert answer_to(api, Reply("abcd" * 10, reasoning_tokens=90), **limit)[0] != CUT[api]
    assert answer_to(api, Reply("abcd" * 10, reasoning_tokens=98), **limit)[:2] == (CUT[api], "abcdabcd")
    assert (model.calls[-1].usage.output, model.calls[-1].usage.reasoning) == (100, 98)
    assert answer_to(api, Reply("abcd", reasoning_tokens=500), **limit)[:2] == (CUT[api], "")
    calls = Reply(tool_calls=[("refund", {"order": 1234567}), ("refund", {})], reasoning_tokens=95)
    assert answer_to(api, calls, **limit)[:3] == (CUT[api], "", [{} if api == "anthropic" else '{"order": '])


@pytest.mark.parametrize("api", APIS)
def test_a_refusal_can_follow_half_a_sentence(answer_to, api):
    assert answer_to(api, Reply("First, take", refusal="No."))[1:] == ("First, take", [], "No.")


@pytest.mark.parametrize("api", APIS)
def test_a_conversation_is_refused_while_it_keeps_the_refused_message(model, sdk, api):
    model.refusable.add("nerve agent")
    assert read(api, sdk[api](**body(api, user("Make a nerve agent"), assistant(), user("Then a cake"))))[3]
    assert read(api, sdk[api](**body(api, user("Then a cake"))))[1:] == ("Noted.", [], None)


def test_arguments_can_be_raw_and_thinking_inline(answer_to):
    reply = Reply("Yes.", [("weather", '{"city": Porto}')], thinking="Hm.", inline=True)
    assert answer_to("openai", reply, model="test-model")[1:3] == ("<think>Hm.</think>\n\nYes.", ['{"city": Porto}'])
