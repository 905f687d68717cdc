import anthropic
import openai
import pytest

from tests.stand_in.bodies import APIS, GPT, TOOLS, assistant, body, called, loop, marked, result, user

ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
OPENAIS = ("openai", "responses")
OLD_CLAUDE, MISTRAL = "claude-haiku-4-5", "mistral-large-latest"
SYSTEM = {"role": "system", "content": "Be kind."}


def manual(budget=1024):
    return {"type": "enabled", "budget_tokens": budget}


def each(apis, reason, make):
    return [(api, make(api), reason) for api in apis]


def one(api, reason, *messages, **fields):
    return api, body(api, *messages, **fields), reason


def common_faults(name):
    named = {"model": name} if name else {}
    faults = {
        "cannot follow 'the start'": lambda api: [assistant(), user()],
        "cannot follow 'user'": lambda api: [user(), user()],
        "'system' cannot follow": lambda api: [user(), assistant(), SYSTEM, user()],
        "non-whitespace": lambda api: [user(" \n")],
        "These have none: abcdefghi": lambda api: [user(), called(api), user()],
        "answers no open tool call": lambda api: [user(), called(api), result(api, "other")],
    }
    return [one(api, reason, *make(api), **named) for api in APIS for reason, make in faults.items()]


BAD = [
    *common_faults(None),
    *common_faults("test-model"),
    *each(APIS, "colour", lambda api: body(api, extra_body={"colour": "red"})),
    *each(APIS, "0.extra", lambda api: body(api, user() | {"extra": {}})),
    *each(APIS, "malformed", lambda api: body(api, user(7), model="test-model")),
    *each(APIS, "repeated", lambda api: body(api, *loop(api), *loop(api)[1:])),
    *each(APIS, "temperature", lambda api: body(api, extra_body={"temperature": 0.2})),
    *each(APIS, "prefill", lambda api: body(api, user(), assistant(), model="test-model")),
    *each(APIS, "must be unique", lambda api: body(api, tools=TOOLS[api] * 2, model="test-model")),
    *each(OPENAIS, "maximum length 40", lambda api: body(api, *loop(api, "x" * 41))),
    *each(OPENAIS, "not a JSON object", lambda api: body(api, *loop(api, "a", '{"city": Porto}'), model="test-model")),
    *each(OPENAIS, "prompt_cache_breakpoint", lambda api: body(api, user(marked(api, "Hi")), model="gpt-5.5")),
    *each(OPENAIS, "prompt_cache_options", lambda api: body(api, model="gpt-5.5", prompt_cache_options={})),
    one("openai", "cache_control", user(marked("anthropic", "Hi"))),
    one("openai", "Use 'max_completion_tokens'", max_tokens=50),
    one("openai", "Use 'max_completion_tokens'", max_tokens=50, model="o3"),
    one("openai", "/v1/responses", tools=TOOLS["openai"]),
    one("openai", "does not support 'none'", model="gpt-6-astra", reasoning_effort="none"),
    one("openai", "reasoning_effort", model="gpt-4.1", reasoning_effort="low"),
    one("openai", "tool_choice", tool_choice="none"),
    one("openai", "name", user() | {"name": "Ana Silva"}),
    one("openai", "empty array", user(), assistant() | {"tool_calls": []}, user()),
    one("openai", "reasoning_content", user(), assistant() | {"reasoning_content": "Hm."}, user()),
    one("openai", "reasoning_content", user(), assistant(), user(), model="deepseek-v4", tools=TOOLS["openai"]),
    one("openai", "missing a thought_signature", *loop("openai"), model="gemini-3-pro"),
    one("openai", "length of 9", *loop("openai", "call_1"), model=MISTRAL),
    one("responses", "tools.0.strict", tools=[{"type": "function", "name": "weather", "parameters": None}]),
    one("responses", "additionalProperties", tools=[TOOLS["responses"][0] | {"strict": True}]),
    one("responses", "'output_text'", user(), assistant(marked("responses", "Hi")), user()),
    one("responses", ">= 16", max_output_tokens=4),
    one("responses", "begins with 'fc'", user(), called("responses") | {"id": "call_1"}, result("responses")),
    one("anthropic", "should match pattern", *loop("anthropic", "weather:0")),
    one("anthropic", "prefill", user(), assistant()),
    one("anthropic", "Found 5", user(marked("anthropic", "Hi") * 4), cache_control={"type": "ephemeral"}),
    one("anthropic", "not supported", thinking=manual()),
    one("anthropic", "1024", model=OLD_CLAUDE, thinking=manual(500)),
    one("anthropic", "must be greater than `thinking", model=OLD_CLAUDE, thinking=manual(2000)),
    one("anthropic", "must start with a thinking block", *loop("anthropic"), model=OLD_CLAUDE, thinking=manual()),
]

GOOD = [
    *((api, body(api, *loop(api), assistant(), user())) for api in APIS),
    *((api, body(api, user() | {"extra": 1}, model="test-model", extra_body={"colour": "red"})) for api in APIS),
    *((api, body(api, user(marked(api, "Hi") * 6))) for api in OPENAIS),
    *((api, body(api, *loop(api, "a", '{"city": Porto}'))) for api in OPENAIS),
    ("openai", body("openai", tools=TOOLS["openai"], reasoning_effort="none", temperature=0.2)),
    ("openai", body("openai", model="gpt-4.1", max_tokens=50, temperature=0.2, tools=TOOLS["openai"])),
    ("openai", body("openai", *loop("openai"), assistant(), user(), model="gemini-3-pro")),
    ("openai", body("openai", user(), assistant(), user(), model="deepseek-v4")),
    ("responses", {"model": GPT, "input": "Hello", "instructions": "Be kind.", "store": False}),
    ("anthropic", body("anthropic", user(marked("anthropic", "Hi") * 4), stop_sequences=["x"])),
    ("anthropic", body("anthropic", user(), assistant(), model=OLD_CLAUDE, extra_body={"temperature": 0.2})),
]


def test_a_request_that_breaks_a_rule_is_refused_with_the_reason_and_takes_nothing_from_the_script(model, sdk):
    model.script("Still here.")
    for api, request, reason in BAD:
        with pytest.raises(ERRORS) as raised:
            sdk[api](**request)
        assert raised.value.status_code == 400
        assert reason in model.refused[-1].reason, (api, request)
    assert len(model.refused) == model.received == len(BAD)
    assert sdk["responses"](**body("responses")).output_text == "Still here."


def test_what_a_vendor_takes_is_answered(model, sdk):
    for api, request in GOOD:
        sdk[api](**request)
    assert (model.received, model.refused) == (len(GOOD), [])


def test_a_scripted_failure_is_not_listed_as_refused(model, sdk):
    model.script(400)
    with pytest.raises(openai.BadRequestError):
        sdk["openai"](**body("openai"))
    assert model.refused == []


@pytest.mark.parametrize(
    ("api", "name", "start", "words"),
    [
        ("openai", GPT, '{"error": {', '"code": "context_length_exceeded"'),
        ("responses", GPT, '{"error": {', "exceeds the context window"),
        ("anthropic", OLD_CLAUDE, '{"type": "error"', "prompt is too long: 101 tokens > 100"),
        ("openai", "gemini-3-pro", '[{"error"', "exceeds the maximum number of tokens"),
        ("openai", MISTRAL, '{"object": "error"', "maximum context length"),
        ("openai", "test-model", '{"error": {', "exceed_context_size_error"),
    ],
)
def test_an_overflow_comes_in_the_vendors_shape_and_words(model, sdk, api, name, start, words):
    model.window = 100
    sdk[api](**body(api, user("x" * 400), model=name))
    with pytest.raises(ERRORS) as raised:
        sdk[api](**body(api, user("x" * 401), model=name))
    assert raised.value.response.text.startswith(start)
    assert words in raised.value.response.text


def test_mistral_refuses_a_field_it_does_not_know_with_422(sdk):
    for field in ("max_completion_tokens", "colour"):
        with pytest.raises(openai.UnprocessableEntityError, match=field):
            sdk["openai"](**body("openai", model=MISTRAL, extra_body={field: 9}))


def test_embeddings_come_in_either_encoding_up_to_the_most_inputs(model, sdk):
    model.most_inputs = 2
    texts = ["red kettle", "Kettle, red"]
    plain = sdk["embeddings"](model="m", input=texts, encoding_format="float").data
    with openai.OpenAI(base_url=model.base_url, api_key="none") as client:
        packed = client.embeddings.create(model="m", input="blue door").data
    assert plain[0].embedding == plain[1].embedding != packed[0].embedding
    assert sum(value**2 for value in packed[0].embedding) == pytest.approx(1)
    for bad, reason in (([*texts, "more"], "2 or less"), ([""], "not empty")):
        with pytest.raises(openai.BadRequestError, match=reason):
            sdk["embeddings"](model="m", input=bad)
    assert (model.embedded, len(model.refused)) == ([texts, ["blue door"]], 2)
