import anthropic
import openai
import pytest

from tests.stand_in.bodies import CLAUDE, GPT, TOOLS, assistant, body, marked, result, sent_back, user
from tests.support.model_server import Reply

WEATHER = Reply(tool_calls=[("weather", {"city": "Porto"})])


@pytest.fixture
def run_loop(model, sdk):
    """Returns the messages after some rounds of calls, each sent back as it came."""

    def run(api, rounds=1, **fields):
        messages = [user()]
        for _ in range(rounds):
            model.script(WEATHER)
            messages += sent_back(api, sdk[api](**body(api, *messages, tools=TOOLS[api], **fields)))
            last = messages[-1]
            made = (last.get("tool_calls") or last.get("content") or [last])[-1]
            messages.append(result(api, made.get("call_id", made["id"])))
        return messages

    return run


@pytest.mark.parametrize(
    ("api", "name"),
    [
        ("anthropic", CLAUDE),
        ("responses", GPT),
        *(("openai", name) for name in ("gpt-5.4", "deepseek-v4", "gemini-3-pro", "mistral-large-latest")),
    ],
)
def test_a_loop_that_sends_back_what_it_got_is_never_refused(model, run_loop, api, name):
    run_loop(api, 3, model=name)
    last = model.calls[-1]
    assert (last.answers_a_tool, last.last_text, last.tool_names, model.refused) == (True, "Sunny", ["weather"], [])
    assert not model.calls[0].answers_a_tool


def ask_claude(sdk, messages, **fields):
    return sdk["anthropic"](**body("anthropic", *messages, **{"tools": TOOLS["anthropic"]} | fields))


def without_thinking(messages, *places):
    return [assistant(each["content"][1:]) if n in places else each for n, each in enumerate(messages)]


def test_claudes_thinking_is_bound_to_all_before_it_but_the_cache_marks(sdk, run_loop):
    messages = run_loop("anthropic")
    assert messages[1]["content"][0]["thinking"] == ""
    ask_claude(sdk, [user(marked("anthropic", "Hello")), *messages[1:]], tool_choice={"type": "none"})
    for opening, fields in [
        ("Hello!", {}),
        ("Hello", {"system": "Be kind."}),
        ("Hello", {"tools": []}),
        ("Hello", {"model": "claude-opus-5-6"}),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=r"messages\.1\.content\.0: .* different conversation"):
            ask_claude(sdk, [user(opening), *messages[1:]], **fields)
        ask_claude(sdk, without_thinking([user(opening), *messages[1:]], 1), **fields)


def test_thinking_may_be_left_out_at_either_end_but_not_in_between(sdk, run_loop):
    messages = run_loop("anthropic", 3)
    ask_claude(sdk, without_thinking(messages, 1))
    ask_claude(sdk, without_thinking(messages, 5))
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.5\.content\.0"):
        ask_claude(sdk, without_thinking(messages, 3))


def test_an_older_claudes_thinking_is_not_bound_but_cannot_be_edited(sdk, run_loop):
    fields = {"model": "claude-haiku-4-5", "thinking": {"type": "enabled", "budget_tokens": 1024}}
    messages = run_loop("anthropic", **fields)
    ask_claude(sdk, messages, system="Another.", **fields)
    messages[1]["content"][0]["thinking"] += " "
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        ask_claude(sdk, messages, **fields)


def test_a_reasoning_item_is_verified_and_goes_with_its_call(model, sdk, run_loop):
    asked, reasoning, call, output = run_loop("responses", store=False)
    sealed = reasoning["encrypted_content"]
    for items, status, reason in [
        ([reasoning | {"encrypted_content": None}, call, output], 404, "not persisted"),
        ([reasoning | {"encrypted_content": sealed[:-1]}, call, output], 400, "could not be verified"),
        ([reasoning, user()], 400, "required following item"),
        ([call, output], 400, "required 'reasoning' item"),
    ]:
        with pytest.raises(openai.APIStatusError, match=reason) as raised:
            sdk["responses"](**body("responses", asked, *items, store=False))
        assert raised.value.status_code == status
    del call["id"]
    assert sdk["responses"](**body("responses", asked, call, output, store=False)).output[-1].phase == "final_answer"


def test_geminis_signature_must_be_its_own(model, sdk, run_loop):
    messages = run_loop("openai", model="gemini-3-pro")
    messages[1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"] += "x"
    with pytest.raises(openai.BadRequestError):
        sdk["openai"](**body("openai", *messages, model="gemini-3-pro"))
    assert "Corrupted" in model.refused[0].reason
