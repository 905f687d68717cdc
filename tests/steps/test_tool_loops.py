"""Reasoning, tools and caches, against a stand-in that refuses what the vendors refuse."""

import json

import pytest

import prebrief
from prebrief import Provider
from tests.support.assistant import MODELS, VENDORS, converse, llm, tool
from tests.support.events import assistant, calling, exchanges, result, user, words
from tests.support.model_server import Reply
from tests.support.requests import assert_valid, rows
from tests.support.servers import eventually

RECALL = ("recall_past_conversation", {"query": "question"})
TOOLS = [tool("look_up"), tool("price")]


def opening(call):
    """What a request holds, with no regard to where it marks the cache."""
    return [block.content for block in call.blocks]


def thoughts(call):
    return json.dumps(call.body).count('"signature"') + json.dumps(call.body).count('"encrypted_content":')


def long_conversation(make_client, model, name, turns, **policy):
    """Each fifth message brings parallel calls and a search, and each seventh a search alone."""
    client = make_client(reply="llm", llm=llm(model, name, recall_rounds=1), policy={"tools": TOOLS} | policy)
    client.import_history(exchanges(120, 20))
    loops = []
    with client.workers():
        for number in range(turns):
            if number % 5 == 0:
                model.script(Reply(tool_calls=[("look_up", {"n": number}), ("price", {})]), Reply(tool_calls=[RECALL]))
            elif number % 7 == 0:
                model.script(Reply("Let me look.", tool_calls=[RECALL]))
            model.script(Reply(f"Answer {number}. {words(40)}"))
            first = len(model.calls)
            assert converse(client, f"Message {number}. {words(25)}").text.startswith(f"Answer {number}.")
            loops.append(model.calls[first:])
    return client, loops


@pytest.mark.parametrize("name", VENDORS)
@pytest.mark.parametrize(("persona", "share"), [(10, 0.75), (1200, 1)])
@pytest.mark.slow
def test_fifty_turns_are_never_refused_and_read_the_cache(make_client, model, name, persona, share):
    """When the summary rolls, only a persona that is long enough to be cached by itself is still read."""
    client, loops = long_conversation(make_client, model, name, 50, budget=8000 + persona, persona=words(persona))
    assert not model.refused
    assert len({call.system for call in model.calls}) > 1, "the summary never rolled"
    for calls in loops:
        assert all(opening(later)[: len(opening(calls[0]))] == opening(calls[0]) for later in calls)
        assert [thoughts(call) for call in calls] == [number * (name != "chat") for number in range(len(calls))]
    hits = [call.usage.cache_read > 0 for call in model.calls[3:]]
    print(f"{name}, a persona of {persona}: {sum(hits)} of {len(hits)} calls read the cache")
    assert sum(hits) >= share * len(hits)
    usages = [client.turn_status(context.turn).usage for context in client.turns()]
    reported = [(call.usage.cache_read, call.usage.cache_written) for call in model.calls]
    assert [(usage.cache_read_tokens, usage.cache_write_tokens) for usage in usages] == reported
    assert client.replay.verify().matched == len(model.calls)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in VENDORS])
def test_other_models_get_back_what_their_makers_want(make_client, model, name):
    long_conversation(make_client, model, name, 8, budget=5000)
    assert not model.refused


@pytest.mark.parametrize("name", ["responses", "anthropic", "older claude", "deepseek", "gemini"])
def test_a_loop_that_outgrows_the_budget_loses_its_reasoning_with_its_opening(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name), policy={"budget": 3000, "tools": TOOLS})
    client.import_history(exchanges(30, 20))
    model.script(*(Reply(tool_calls=[("look_up", {"n": n})], thinking=words(60)) for n in range(12)), "Done.")
    with client.workers():
        assert converse(client, "Go.", lambda call: words(200)).text == "Done."
    assert not model.refused
    for context in client.turns():
        assert_valid(context)
    dropped = [bool(rows(context, "reasoning", "dropped")) for context in client.turns()]
    assert not dropped[1] and any(dropped) == (name in VENDORS)
    assert client.replay.verify().matched == 13


@pytest.mark.parametrize("name", ["responses", "anthropic", "older claude", "deepseek"])
def test_reasoning_larger_than_the_budget_gives_way_to_the_result(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name), policy={"budget": 1800, "tools": TOOLS})
    model.script(Reply(tool_calls=[("look_up", {})], thinking=words(2500)), "Done.")
    with client.workers():
        assert converse(client, "Go.", lambda call: words(100)).text == "Done."
    assert not model.refused and model.calls[1].last_text == words(100)


class Flaky(Provider):
    calls = 0

    def build(self, turn):
        Flaky.calls += 1
        if Flaky.calls == 1:
            raise RuntimeError("not yet")
        return "It is sunny."


def test_nothing_that_arrives_during_a_loop_changes_its_opening(make_client, model, monkeypatch):
    monkeypatch.setattr(Flaky, "calls", 0)
    policy = {
        "budget": 4000,
        "tools": TOOLS,
        "summary_writer": "model",
        "providers": {"sky": {"use": f"{__name__}:Flaky"}},
    }
    settings = {"reply": "llm", "llm": llm(model, "anthropic"), "policy": policy}
    client = make_client(**settings)
    client.import_history(exchanges(120, 20))
    summary = "They asked many questions about gear, and each got an answer about gear."
    model.reply = lambda call: Reply(tool_calls=[("look_up", {})]) if call.last_text.endswith("Go.") else summary
    with client.workers():
        (call,) = client.wait_for_reply(client.send(user("Go."))[0]).tool_calls
        eventually(lambda: client.status().jobs == 0)
    client.facts.add("c", "Rides a cargo bike", pinned=True)
    client.set_state("c", {"branch": "main"})
    upgraded = make_client(**settings | {"policy": policy | {"persona": "You are someone else."}})
    with upgraded.workers():
        upgraded.wait_for_reply(upgraded.send(result(call["id"], "done"))[0])
        converse(upgraded, "And now?")
    first, second, third = (each for each in model.calls if each.tool_names)
    assert opening(second)[: len(opening(first))] == opening(first) and thoughts(second) == 1 and not model.refused
    assert all(new in str(third.body) for new in (summary, "sunny", "cargo bike", "branch", "someone else"))


@pytest.mark.parametrize("name", VENDORS)
def test_a_model_with_no_searches_left_is_made_to_answer(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name, recall_rounds=1))
    model.reply = lambda call: "It is 4471." if "tool_choice" in call.body else Reply(tool_calls=[RECALL])
    with client.workers():
        assert converse(client, "What is the code?").text == "It is 4471."
    assert [call.tool_names for call in model.calls] == [[RECALL[0]]] * 3 and not model.refused


@pytest.mark.parametrize("name", VENDORS)
def test_your_own_worker_can_send_each_form_through_the_sdks(make_client, model, name):
    import anthropic
    import openai

    api, called, own = MODELS[name]
    client = make_client(reply="external", policy={"model": called, "tools": TOOLS})
    gpt, claude = (
        openai.OpenAI(base_url=model.base_url, api_key="k"),
        anthropic.Anthropic(base_url=model.base_url[:-3], api_key="k"),
    )
    client.import_history(exchanges(60, 20))
    model.script(Reply(tool_calls=[("look_up", {}, "one")]))

    def answer(context):
        if api == "anthropic":
            parts = claude.messages.create(model=called, max_tokens=999, **context.for_anthropic()).content
        elif api == "responses":
            parts = gpt.responses.create(model=called, **context.for_responses()).output
        else:
            parts = gpt.chat.completions.create(model=called, **own["options"], **context.for_openai(called)) and []
        kept = [part.model_dump() for part in parts if part.type in ("thinking", "reasoning")]
        return {"kept": kept} if kept else None

    with client.workers():
        context = client.wait_for_context(*client.send(user("Go.")))
        client.reply(context, None, tool_calls=calling("one")["tool_calls"], extra=answer(context))
        context = client.wait_for_context(*client.send(result("one", "done")))
        client.reply(context, "Done.", extra=answer(context))
        answer(client.wait_for_context(*client.send(user("Thanks."))))
    assert [thoughts(call) for call in model.calls] == [0, name != "chat", 0]
    assert [call.usage.cache_read > 0 for call in model.calls] == [False, True, True]


def test_call_ids_and_arguments_are_usable_in_every_form(client):
    odd = ["call_0", "call_0", "call_5d1c0e9a-77b2-4c1e-9f30-2a6b8c4d1e07"]
    for number, name in enumerate(odd):
        made = calling(
            name, arguments=['{"city": Porto}', "[1]", " "][number], extra={"tool_calls": {name: {"n": number}}}
        )
        client.import_history([user("Look."), made, result(name, f"result {number}"), assistant("Done.")])
    context = client.preview(user("And now?"))
    assert_valid(context)
    for messages in (context.messages, context.for_openai()["messages"]):
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        assert len({call["id"] for call in calls}) == 3 and max(len(call["id"]) for call in calls) <= 40
        assert [json.loads(call["function"]["arguments"]) for call in calls] == [
            {"arguments": '{"city": Porto}'},
            {"arguments": "[1]"},
            {},
        ]
    assert [call["n"] for call in calls] == [0, 1, 2]
    items = context.for_responses()["input"]
    assert [item["call_id"] for item in items if "call_id" in item] == [call["id"] for call in calls for _ in "ab"]


def test_reasoning_given_to_fit_or_on_a_call_goes_back(client):
    signed = calling("g")["tool_calls"][0] | {"extra_content": {"google": {"thought_signature": "SIG"}}}
    messages = [
        {"role": "user", "content": "Look it up"},
        {"role": "assistant", "content": None, "tool_calls": [signed], "reasoning_content": "Hm."},
        {"role": "tool", "tool_call_id": "g", "content": "found"},
    ]
    assert prebrief.fit("S", messages, 500).for_openai()["messages"][1:] == messages
    client.import_history([user("Look it up"), assistant(None, tool_calls=[signed])])
    assert client.preview(result("g", "found")).for_openai()["messages"][2]["tool_calls"] == [signed]
