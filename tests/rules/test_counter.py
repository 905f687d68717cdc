import importlib.util
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.tokens.counter import Memo
from prebrief.pipeline.rules.tokens.margins import NO_MARGIN, margin_for
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.policy import Policy

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")
TOOL = {"type": "function", "function": {"name": "find", "description": "Finds a thing."}}


def counter(**policy):
    return counter_for(Policy(**policy), offline=True)


def recordings():
    return [json.loads(line) for line in (SHARED / "data/token_truth.jsonl").read_text("utf-8").splitlines()]


def counted(row):
    request = row["request"]
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    return counter(model=row["model"]).request(system + request["messages"], request.get("tools") or ())


@needs_shared
def test_plain_text_on_gpt_4o_and_4_1_is_counted_exactly():
    rows = [
        row
        for row in recordings()
        if row["api"] == "openai-chat"
        and row["model"].startswith(("gpt-4o", "gpt-4.1"))
        and not row["request"].get("tools")
    ]
    assert len(rows) == 10
    assert [counted(row) for row in rows] == [row["reported_tokens"] for row in rows]


@needs_shared
def test_no_recorded_request_is_undercounted_or_far_overcounted():
    rows = [row for row in recordings() if not (row["note"] or "").startswith("outlier")]
    assert len(rows) == 57
    results = [(row["model"], row["reported_tokens"], counted(row)) for row in rows]
    assert [(model, true, ours) for model, true, ours in results if not true <= ours <= true * 1.5 + 40] == []


@needs_shared
def test_the_default_agrees_with_the_outside_check(monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "checks")
    spec = importlib.util.spec_from_file_location("outside_wire", SHARED / "checks/wire.py")
    outside = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(outside)
    chance = random.Random(1)

    def words():
        return "".join(chance.choices(["a", " bike", "\n", "自行车", "🚲", "<|endoftext|>", '"', "12"], k=20))

    def schema(depth):
        names = [words()[:9], "type", "properties", "required", "description"]
        fields = {name: schema(depth - 1) for name in chance.sample(names, 2)} if depth else {}
        return {"type": "object", "description": words(), "properties": fields}

    for _ in range(50):
        messages = [{"role": role, "content": words()} for role in ("system", "user", "assistant", "user")]
        assert counter().request(messages) == outside.count({"messages": messages})
        tools = [{"function": {"name": "f", "description": words(), "parameters": schema(chance.randrange(4))}}]
        messages[2]["tool_calls"] = [{"id": "c", "function": {"name": "f", "arguments": words()}}]
        assert counter().request(messages, tools) >= outside.count({"messages": messages, "tools": tools})


@pytest.mark.parametrize("model", [None, "claude-sonnet-4-5", "claude-opus-4-8", "gpt-4"])
@pytest.mark.parametrize("tools", [(), [TOOL]])
def test_the_room_is_the_most_that_fits(model, tools):
    bytewise = counter(model=model, counter="bytes")

    def request_of(size):
        return bytewise.request([{"role": "user", "content": "x" * (size - 4)}], tools)

    for budget in range(1000, 1300):
        room = bytewise.room(budget, tools)
        assert request_of(room) <= budget < request_of(room + 1)
    assert bytewise.room(1, tools) < 0


@pytest.mark.parametrize(
    ("model", "factor"),
    [
        ("claude-3-5-haiku-latest", 1.15),
        ("claude-sonnet-4-20250514", 1.15),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", 1.15),
        ("anthropic/claude-sonnet-4.6", 1.15),
        ("claude-opus-4-7", 1.45),
        ("claude-opus-4-10", 1.45),
        ("claude-opus-5", 1.45),
        ("gpt-4-turbo", 1.1),
        ("Qwen3-8B", 1.25),
    ],
)
def test_a_models_name_chooses_its_margin(model, factor):
    assert margin_for(model).factor == factor


@pytest.mark.parametrize("model", [None, "my-model", "gpt-4o", "gpt-4.1-mini", "o3"])
def test_other_models_have_no_margin(model):
    assert margin_for(model) == NO_MARGIN


def test_gpt_5_pays_more_for_each_earlier_reply():
    talk = [{"role": role, "content": "hello"} for role in ("user", "assistant")] * 10
    assert counter(model="gpt-5.2").request(talk) == counter(model="gpt-4o").request(talk) + 20


def test_the_policy_overrides_the_margin():
    hello = [{"role": "user", "content": "hello"}]
    assert counter(model="claude-opus-5", margin_factor=2, margin_tokens=0).request(hello) == 16
    assert counter(margin_tokens=5).request(hello) == 13


def test_the_estimates_follow_their_rules():
    assert counter(counter="words").message({"role": "user", "content": "word " * 10}) == 13 + 4
    assert counter(counter="words").text("自行车" * 10) == 39
    assert counter(counter="characters").text("x" * 41) == 11
    assert counter(counter="bytes").text("é\ud800") == 5


def test_tool_arguments_and_opaque_parts_count():
    long = "spoke " * 3000
    call = {"id": "c", "function": {"name": "f", "arguments": long}}
    assert counter().message({"role": "assistant", "content": None, "tool_calls": [call]}) > 3000
    assert counter().message({"role": "assistant", "content": "", "extra": {"a": [{"b": long}]}}) > 3000


def test_a_recorded_name_overrides_the_policy():
    assert counter_for(Policy(), offline=True, name="bytes").name == "bytes"
    with pytest.raises(SettingsError, match="abacus"):
        counter_for(Policy(), offline=True, name="abacus")


def test_the_memo_is_bounded_and_keeps_what_is_in_use():
    measured = []
    memo = Memo(lambda text: measured.append(text) or len(text), size=10)
    for number in range(500):
        assert (memo.count("often"), memo.count(f"once {number}")) == (5, len(f"once {number}"))
    assert measured.count("often") == 1
    assert len(memo._young) + len(memo._old) <= 20


def test_the_memo_is_right_under_threads():
    memo = Memo(lambda text: text.count("1"), size=16)
    texts = [str(number % 300) for number in range(5000)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: [memo.count(text) for text in texts], range(8)))
    assert results == [[text.count("1") for text in texts]] * 8
