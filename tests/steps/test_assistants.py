import hashlib

import pytest

from prebrief import Client, InputError, Policy, PrebriefError, SettingsError, TurnError, load_settings
from tests.support.assistant import converse, llm, tool
from tests.support.database import everything_in
from tests.support.events import calling, result, user
from tests.support.model_server import Reply
from tests.support.requests import assert_valid


def persona(text, **more):
    return {"policy": {"persona": text, **more}}


def ask(client, conversation="c", **fields):
    return client.wait_for_context(client.send(user("Hello", conversation, **fields))[0])


def test_one_pool_serves_four_assistants_at_once_and_none_gets_anothers(make_client, database_url, model):
    models = {name: llm(model, name) for name in ("chat", "responses", "anthropic", "mistral")}
    declared = {
        name: {"model": name, "reply": "llm", **persona(f"I am {name}.", tools=[tool(name)])} for name in models
    }
    stored = declared.pop("mistral")
    settings = {"database_url": database_url, "models": models, "assistants": declared}
    pool, client = make_client(**settings), make_client("shop", **settings)
    model.reply = lambda call: "Done." if call.answers_a_tool else Reply(tool_calls=[(call.tool_names[0], {})])
    with pool.workers():
        client.assistants.put("mistral", stored)
        names = {f"{name} {number}": name for number in range(5) for name in models}
        sent = client.send([user(f"For {name}", chat, assistant=name) for chat, name in names.items()])
        calls = [(each.conversation, client.wait_for_reply(each).tool_calls[0]["id"]) for each in sent]
        sent = client.send([result(call, "ok", chat) for chat, call in calls])
        assert {client.wait_for_reply(each).text for each in sent} == {"Done."}
    assert len(model.calls) == 40 and not model.refused
    for call in model.calls:
        name, _ = call.tool_names
        assert call.body["model"] == models[name].model and f"For {name}" in str(call.body)
        assert [other for other in models if f"I am {other}." in call.system] == [name]
    assert all(context.assistant == names[context.conversation] for context in client.turns())
    assert client.replay.verify().matched == 40
    with pytest.raises(InputError, match='no assistant "mistral"'):
        pool.send(user("Hello", assistant="mistral"))


def test_options_hold_through_the_tool_loop_and_no_longer(make_client, model):
    settings = {"llm": llm(model, "mistral"), "models": {"big": llm(model, "anthropic")}}
    client = make_client(reply="llm", **persona("Usual.", rules=["Be kind."]), **settings)
    flat = {"name": "look_up", "input_schema": {"type": "object"}}
    options = {"system": "Special.", "tools": [flat], "budget": 3000, "model": "big"}
    options["params"] = {"stop_sequences": ["END"], "max_tokens": 777}
    model.script(Reply(tool_calls=[("look_up", {})]))
    with client.workers():
        assert converse(client, "Go.", options=options, metadata={"trace": "t-91"}).metadata == {"trace": "t-91"}
        assert converse(client, "Thanks.").metadata is None
    for call, context in zip(model.calls[:2], client.turns(), strict=False):
        assert "Special." in call.system and "Be kind." in call.system and "Usual." not in call.system
        assert (call.api, call.tool_names[0], call.body["max_tokens"]) == ("anthropic", "look_up", 777)
        assert call.body["stop_sequences"] == ["END"] and "t-91" not in str(call.body)
        assert (context.budget, context.metadata) == (3000, {"trace": "t-91"})
    assert (
        not {"tools", "stop_sequences", "max_tokens"} & set(model.calls[2].body) and "Usual." in model.calls[2].system
    )
    assert client.replay.verify().matched == 3 and not model.refused


@pytest.mark.parametrize("as_object", [False, True])
def test_each_rank_is_laid_key_by_key_over_the_workers_settings(sqlite_url, tmp_path, as_object):
    (tmp_path / "worker.toml").write_text(
        f'database_url = "{sqlite_url}"\n[policy]\nrules = ["Worker rule."]\nbudget = 9000\n'
        '[Assistants.billing.Policy]\npersona = "Billing."\nbudget = 8000\ntimezone = "Asia/Tokyo"\n'
    )
    given = {"reply": "external", "policy": Policy(budget=7000) if as_object else {"budget": 7000}}
    with Client(tmp_path / "worker.toml") as worker, Client(load_settings("worker.toml", **given)) as sender:
        with worker.workers(queues=["assemble"]):
            first, second = ask(sender, "a", assistant="billing"), ask(sender, "b", options={"budget": 6000})
            third = ask(worker, "c", assistant="billing")
        assert [each.budget for each in (first, second, third)] == [7000, 6000, 8000]
        assert "Billing." in first.system and "Worker rule." in first.system and "Billing." not in second.system
        assert [worker.turn_status(each.turn).state for each in (first, third)] == ["waiting", "closed"]
        assert sender.preview(user("Hello", "a")).budget == 7000


def test_what_the_worker_cannot_make_is_a_dead_letter_and_holds_up_nobody(make_client):
    worker = make_client()
    unknown = make_client(assistants={"new": persona("New.")})
    lacking = make_client(policy={"providers": {"crm": {"use": "not_installed:Crm"}}})
    sent = [*unknown.send(user("Hello", "a", assistant="new")), *lacking.send(user("Hello", "b"))]
    with worker.workers(queues=["assemble"]):
        assert_valid(ask(worker))
        for each, cause in zip(sent, [r"no \[assistants.new\]", "not_installed"], strict=True):
            with pytest.raises(TurnError, match=cause):
                worker.wait_for_context(each)
        unknown.dead_letters.retry(next(each.id for each in worker.dead_letters.list() if each.conversation == "a"))
        assert "New." in worker.wait_for_context(sent[0]).system


def test_versions_can_be_tried_on_a_share_compared_and_rolled_back(make_client, database_url):
    client = make_client(database_url=database_url)

    def versions(*chats):
        sent = client.send([user("Hello", chat, assistant="shop") for chat in chats])
        return [client.wait_for_context(each).assistant_version for each in sent]

    old, new = [f"old {n}" for n in range(20)], [f"new {n}" for n in range(60)]
    with client.workers(queues=["assemble"]):
        client.assistants.put("shop", persona("One."))
        assert set(versions(*old)) == {1}
        client.assistants.put("shop", persona("Two, and longer."), share=0.25)
        tried = versions(*new)
        assert set(versions(*old)) == {1} and 7 <= tried.count(2) <= 23 and versions(*new) == tried
        compared = client.assistants.compare("shop", 1, 2)
        assert compared.turns == compared.changed == 160 and compared.tokens_after > compared.tokens_before
        assert client.assistants.compare("shop", 2, 2).changed == 0
        assert client.assistants.rollback("shop").settings == persona("One.")
        assert set(versions(*new)) == {3} and "One." in ask(client, new[0]).system
    assert [each.share for each in client.assistants.versions("shop")] == [None, 0.25, None]
    assert client.replay.verify().differed == 0 and not client.for_tenant("other").assistants.list()

    copy = client.for_tenant("copy")
    copy.import_history(exported := list(client.export()))
    assert copy.import_history(exported).stored == 0 and copy.assistants.versions("shop") == client.assistants.versions(
        "shop"
    )
    assert "One." in copy.preview(user("Hello", new[0])).system


def test_a_conversation_is_handed_on_by_a_message_a_reply_or_a_result(make_client):
    client = make_client(reply="external", assistants={name: persona(f"I am {name}.") for name in "ab"})
    with client.workers(queues=["assemble"]):
        context = ask(client, assistant="a", options={"budget": 2000}, metadata={"n": 1})
        client.reply(context, None, tool_calls=calling("transfer")["tool_calls"])
        context = client.wait_for_context(client.send(result("transfer", "done", assistant="b"))[0])
        assert "I am b." in context.system and (context.budget, context.metadata) == (65000, {"n": 1})
        client.send(user("Back to a", role="assistant", reply_to=context.event_ids[-1], assistant="a", id="back"))
        assert client.preview(user("Hello")).assistant == "a"
        assert "helpful assistant" in client.preview(user("Hello", assistant="default")).system
        client.rewind("c", "back")
        assert ask(client).assistant == "b"


def test_messages_with_different_options_never_share_a_turn(client):
    options = [{"system": "A."}, {"system": "A."}, {"system": "B."}, None]
    sent = client.send([user("Hi", id=str(n), options=each, metadata={"n": n}) for n, each in enumerate(options)])
    with client.workers(queues=["assemble"]):
        client.wait_for_context(sent[-1])
    turns = [(each.event_ids, each.system[:2], each.metadata["n"]) for each in client.turns()]
    assert turns == [(["0", "1"], "A.", 1), (["2"], "B.", 2), (["3"], "Yo", 3)]
    recorded = client.for_tenant("copy").run(client.export(), inline=True)
    assert [each.system[:2] for each in recorded] == ["A.", "A.", "B.", "Yo"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"policy": {"tools": "/etc/tools.json"}}, "cannot name a file"),
        ({"policy": {"providers": {"crm": {"use": "os:system"}}}}, "policy.providers.crm.use"),
        ({"policy": {"providers": {"crm": {"options": {"url": "http://127.0.0.1"}}}}}, "policy.providers.crm.options"),
        ({"policy": {"providers": {"documents": {}}}}, 'no provider "documents"'),
        ({"policy": {"recall": {"embedder": "os:system"}}}, "policy.recall.embedder"),
        ({"policy": {"recall": {"endpoint": {"base_url": "http://127.0.0.1", "model": "m"}}}}, "recall.endpoint"),
        ({"llm": {"base_url": "http://127.0.0.1"}}, 'unknown setting "llm"'),
        ({"extractor": "os:system"}, 'unknown setting "extractor"'),
        ({"model": "nobody"}, 'no model "nobody"'),
        ({"model": "dear"}, '"dear" is not allowed'),
        ({"policy": {"budget": 90_000}}, "over the limit of 70,000"),
        ({"policy": {"window": 900_000}}, "over the limit of 70,000"),
        ({"policy": {"budget": -1}}, "policy.budget"),
        ({"reply": "llm"}, "needs a model"),
        ("persona", "settings"),
    ],
)
def test_a_tenant_only_chooses_among_what_the_operator_declared(make_client, given, cause):
    providers = {"crm": {"use": "state", "enabled": False}}
    limits = {"models": [], "max_budget": 70_000}
    client = make_client(policy={"providers": providers}, models={"dear": {"model": "m"}}, options=limits)
    record = {"kind": "assistant", "id": "1", "at": 0, "body": {"name": "shop", "version": 1, "settings": given}}
    for store in (lambda: client.assistants.put("shop", given), lambda: client.import_history([record])):
        with pytest.raises(PrebriefError, match=cause):
            store()
    assert client.assistants.put("shop", {"policy": {"providers": {"crm": {"enabled": True}}}}).version == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"assistant": "nobody"}, 'no assistant "nobody"'),
        ({"options": {"model": "nobody"}}, 'no model "nobody"'),
        ({"options": {"system": "Mine."}}, '"system" is not allowed'),
        ({"options": {"budget": 5001}}, "over the limit of 5,000"),
        ({"options": {"params": {"seed": 1}}}, '"seed" is not allowed'),
        ({"options": {"params": {"max_tokens": 101}}}, "at most 100"),
        ({"options": {"params": {"messages": []}}}, "outside its budget"),
        ({"options": {"params": {"base_url": "http://127.0.0.1"}}}, "not a field of a request"),
        ({"options": {"tools": [{"type": "web_search"}]}}, "tool 1 is not of the form"),
        ({"options": {"temperature": 1}}, 'unknown field "options.temperature"'),
        ({"options": {"budget": 10}, "role": "assistant"}, '"options" belongs on'),
        ({"metadata": {"big": "x" * 20_000}}, "the limit is 16,384"),
    ],
)
def test_a_bad_choice_is_refused_and_stores_nothing(make_client, fields, cause):
    limits = {"allow": ["budget", "model", "params"], "max_budget": 5000, "params": ["max_tokens"], "max_tokens": 100}
    client = make_client(options=limits)
    with pytest.raises(InputError, match=cause):
        client.send([user("Fine"), user("Hello", **fields)])
    assert list(client.export()) == []


def test_an_assistant_in_the_settings_is_checked_at_the_start(tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "look_up"}]')
    for text, cause in [
        ('model = "fast"', r'assistants.a\], there is no model "fast"'),
        ("replay = 1", "line 2.*reply"),
    ]:
        (tmp_path / "prebrief.toml").write_text(f"[assistants.a]\n{text}\n")
        with pytest.raises(SettingsError, match=cause):
            load_settings()
    (tmp_path / "prebrief.toml").write_text('[assistants.a.policy]\ntools = "tools.json"\n')
    assert load_settings().assistants["a"].policy.tools[0]["function"] == {"name": "look_up"}


def test_a_prompt_and_tools_sent_with_every_turn_are_stored_once_and_erased_with_their_last_use(
    make_client, database_url
):
    client = make_client(database_url=database_url)
    prompt = "\n".join(f'Rule "{n}" é: {hashlib.sha256(bytes(n)).hexdigest()}' for n in range(120))
    options = {"system": f"Zanzibar.\n{prompt}\n", "tools": [tool(f"madagascar_{n}") for n in range(20)]}
    with client.workers(queues=["assemble"]):
        contexts = [ask(client, f"c{n % 2}", options=options | {"budget": 9000 + n % 3}) for n in range(12)]
    assert prompt in contexts[-1].system and contexts[-1].tokens > 5000 and client.replay.verify().matched == 12
    for erased, copies in [(None, 1), ("c0", 1), ("c1", 0)]:
        if erased:
            client.erase(conversation=erased)
        held = everything_in(client)
        assert (held.count("zanzibar"), held.count("madagascar_19")) == (copies, copies)
        assert client.replay.verify().differed == 0
