"""The small inputs in `cases/`, each of which once went wrong, and more of their kind."""

import json
import re
from pathlib import Path

import pytest

import prebrief
from tests.support.assistant import VENDORS, converse, llm, tool
from tests.support.events import exchanges, result, user
from tests.support.model_server import ModelServer, Reply
from tests.support.requests import text_of
from tests.support.servers import eventually

CASES = Path(__file__).parent / "cases"


def test_a_cut_off_summary_is_a_failure_and_inline_thinking_is_not_delivered(make_client, model):
    answers = json.loads((CASES / "model-answers.json").read_text())
    replies = {name: Reply(each["content"], stop=each["finish_reason"]) for name, each in answers.items()}
    model.reply = lambda call: replies["reply" if call.last_text.endswith("Hi") else "summary"]
    policy = {"budget": 3000, "summary_writer": "model"}
    client = make_client(reply="llm", llm=model.settings(), policy=policy, worker={"job_attempts": 1})
    client.import_history(exchanges(80, 20))
    with client.workers():
        assert converse(client, "Hi").text == "Hello."
        eventually(client.dead_letters.list)
    assert "cut off" in str(client.dead_letters.list()) and "bench" not in text_of(client.preview(user("And?")))


def test_a_signature_given_to_fit_goes_back():
    messages = json.loads((CASES / "fit-opaque-parts.json").read_text())
    assert prebrief.fit("S", messages, 500).for_openai()["messages"][1:] == messages


@pytest.mark.parametrize("name", [*VENDORS, "mistral"])
def test_long_and_repeated_call_ids_are_taken_by_each_api(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name), policy={"tools": [tool("look")]})
    client.import_history([json.loads(line) for line in (CASES / "tool-ids-openai.jsonl").read_text().splitlines()])
    with client.workers():
        assert converse(client, "And now?").text == "Noted."
    blocks = model.calls[0].blocks
    ids = [block.id for block in blocks if block.kind == "call"]
    assert len(set(ids)) == 3 and max(map(len, ids)) <= 40
    assert [(b.id, b.text) for b in blocks if b.kind == "result"] == [(ids[n], f"result {n}") for n in range(3)]


def test_the_manuals_own_worker_holds_a_tool_loop(model, monkeypatch, tmp_path, make_client):
    page = (CASES.parents[2] / "docs/how-to/own-worker.md").read_text()
    (example,) = re.findall(r"```python\n(import json.*?)```", page, re.DOTALL)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.base_url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    client = make_client(database_url="sqlite:///prebrief.db")
    one_turn = example.replace("client.contexts(timeout=2)", "[client.wait_for_context(accepted)]")
    model.script(Reply(tool_calls=[("look", {}, "one")]), "Found.", Reply("Half", stop="refusal"), "Gladly.")
    for event in (user("Look."), result("one", "here"), user("Brew nightshade"), user("A salad?")):
        exec(one_turn, {"accepted": client.send(event)[0]})
    assert [sum(block.kind == "thinking" for block in call.blocks) for call in model.calls] == [0, 1, 0, 0]
    assert "nightshade" not in str(model.calls[-1].body) and list(client.export())[-1]["text"] == "Gladly."


@pytest.mark.parametrize("name", VENDORS)
@pytest.mark.parametrize("place", ["result", "arguments"])
def test_a_conversation_goes_on_after_a_refusal_within_a_tool_loop(make_client, model, name, place):
    client = make_client(reply="llm", llm=llm(model, name), policy={"tools": [tool("look")]})
    model.refusable.add("nightshade")
    model.script(Reply(tool_calls=[("look", {"for": "nightshade" if place == "arguments" else "herbs"})]))
    with client.workers():
        assert converse(client, "Look.", lambda call: "nightshade" if place == "result" else "ok").ending == "refused"
        assert converse(client, "Then a salad?").text == "Noted."
    assert not model.refused and client.replay.verify().matched == 3


def test_a_refused_message_gives_the_model_no_fact(make_client, model):
    with ModelServer() as side:
        settings = {"llm": model.settings(extract_facts=True, side_model="s"), "models": {"s": side.settings()}}
        client = make_client(reply="llm", **settings)
        model.refusable.add("nightshade")

        def after_the_refusal(call):
            eventually(lambda: len(list(client.export("c"))) > 1)
            return '[{"text": "Grows nightshade", "quote": "my nightshade is well"}]'

        side.reply = after_the_refusal
        with client.workers():
            assert converse(client, "By the way, my nightshade is well.").ending == "refused"
            eventually(lambda: not client.status().jobs)
    assert not client.facts.list("c")


def test_a_fallbacks_refusal_is_in_the_operators_words(make_client, model):
    first = model.settings(fallback="b", attempts=1, refusal_text="Não posso.")
    client = make_client(reply="llm", llm=first, models={"b": model.settings()})
    model.script(503, Reply(stop="content_filter"))
    with client.workers():
        assert converse(client, "Hello").text == "Não posso."


def test_a_fallback_with_a_larger_window_keeps_to_the_first_models_budget(make_client, model):
    first = model.settings(fallback="b", attempts=1, window=8000)
    client = make_client(reply="llm", llm=first, models={"b": model.settings(window=1_000_000)})
    model.script(503)
    with client.workers():
        converse(client, "Hello")
    assert next(client.turns()).budget == client.settings.policy.limit
