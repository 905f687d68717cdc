import json
import random
import re
from itertools import pairwise

import pytest

import prebrief
from prebrief import NotFoundError
from tests.support.assistant import VENDORS, converse, llm, tool
from tests.support.events import assistant, calling, exchanges, result, user, words
from tests.support.model_server import Reply
from tests.support.requests import assert_valid, rows, text_of

READ, FIND = "prebrief_read_result", "prebrief_find_tools"
HANDLE = re.compile(r"r\d+x[0-9a-f]{4}")
LOG = "\n".join(f"job {n} ran on shelf {n * 7}" for n in range(1, 3000))


def loop(count, size=300, notes=None):
    events = [user("Mend the nightly job.")]
    for n in range(count):
        step = calling(f"c{n}", arguments=json.dumps({"path": f"step{n}/job.py"})) | {"text": (notes or {}).get(n)}
        events += [step, result(f"c{n}", f"ticket TK-{9000 + n}\n{words(size)}")]
    return events


def test_a_long_loop_folds_in_large_steps_and_keeps_its_task_notes_and_identifiers(client):
    note = "Root cause: refunds omit the currency."
    contexts = list(client.run(loop(150, notes={3: note}), budget=6000, inline=True))
    for context in contexts[5:]:
        assert_valid(context)
        assert "Mend the nightly job." in text_of(context) and note in text_of(context)
        assert not HANDLE.search(text_of(context)), "no tool could read it"
    grown = [old.messages == new.messages[: len(old.messages)] for old, new in pairwise(contexts)]
    assert sum(grown) > 0.75 * len(grown)
    assert all(f"TK-{9000 + n}" in text_of(contexts[50]) for n in range(50))
    assert rows(contexts[50], "tool rounds", "shortened") and contexts[50].was_truncated
    assert client.replay.verify().matched == 151


def test_an_identifier_outlives_its_exchange_unless_it_is_to_be_forgotten(client):
    found = [calling("a"), result("a", json.dumps({"booking": "ZFA04Y", "notes": words(600)})), assistant("Found.")]
    for name, middle in (("kept", []), ("forgotten", [user("Don't remember that."), assistant("I won't.")])):
        history = [user("Find my trip."), *found, *middle, *exchanges(15, 40)]
        client.import_history(event | {"conversation": name, "at": None} for event in history)
        context = client.preview(user("Go ahead.", name), budget=1000)
        assert ("booking: ZFA04Y" in text_of(context)) == (name == "kept")


@pytest.mark.parametrize("seed", range(4))
def test_any_loop_is_valid_within_its_budget_and_the_same_in_fit(make_client, seed):
    chance, events = random.Random(seed), []
    for n in range(24):
        ids = [f"c{n}-{each}" for each in range(chance.choice([1, 1, 3]))]
        events += [assistant("Done."), user(words(chance.choice([5, 300])))] * (chance.random() < 0.2 or not n)
        events.append(calling(*ids, arguments=json.dumps({"text": words(chance.choice([2, 2, 900]))})))
        events += [result(each, chance.choice(["ok", words(200), LOG, json.dumps([{"n": n}] * 900)])) for each in ids]
    budget = chance.choice([600, 2000, 8000])
    client = make_client(policy={"builtin_tools": True, "budget": budget})
    for context in client.run(events, inline=True):
        assert_valid(context)
    assert client.replay.verify().differed == 0
    messages = [{"role": "user", **event, "content": event["text"]} for event in events]
    assert_valid(prebrief.fit("Be careful.", messages, budget))


@pytest.mark.parametrize("name", VENDORS)
def test_a_thinking_model_is_never_refused_through_folds_and_reads_a_result_back(make_client, model, name):
    client = make_client(reply="llm", llm=llm(model, name), policy={"budget": 4000, "tools": [tool("look_up")]})

    def reply(call):
        if model.received <= 20:
            return Reply(tool_calls=[("look_up", {"n": model.received})], thinking=words(30))
        if model.received == 21:
            return Reply(tool_calls=[(READ, {"handle": HANDLE.findall(str(call.body))[0], "search": "job 1500 "})])
        return call.last_text

    model.reply, results = reply, iter([LOG, *[words(400)] * 19])
    with client.workers():
        assert "1500: job 1500 ran on shelf 10500" in converse(client, "Go.", lambda _: next(results)).text
    assert not model.refused and {tuple(call.tool_names) for call in model.calls} == {("look_up", READ)}
    assert client.replay.verify().matched == 22


def test_a_model_that_only_ever_reads_is_stopped(make_client, model):
    client = make_client(reply="llm", llm=model.settings(), policy={"tools": [tool("look_up")]})
    model.reply = lambda call: Reply("So far.", tool_calls=[(READ, {"handle": 7})])
    with client.workers():
        assert converse(client, "Go.").text == "So far."
    assert model.received == 21 and "no result with that handle" in model.calls[1].last_text


def test_an_external_worker_opts_in_and_a_handle_opens_nothing_elsewhere(make_client):
    policy = {"budget": 1500, "tools": [tool("look_up")]}
    history = [user("Run it."), calling("a"), result("a", LOG, id="log")]
    assert READ not in str(next(make_client("released", reply="external", policy=policy).run(history)).request)
    client = make_client(reply="external", policy=policy | {"builtin_tools": True})
    client.import_history([*history[:2], *(event | {"conversation": "other"} for event in history)])
    with client.workers():
        context = client.wait_for_context(client.send(history[2])[0])
        handle = HANDLE.search(text_of(context))[0]
        calls = [{"id": "b", "function": {"name": READ, "arguments": {"handle": handle, "start": 900, "end": 901}}}]
        client.reply(context, None, tool_calls=calls)
        following = client.wait_for_context(client.send(client.answer_calls(context, calls))[-1])
    assert "900: job 900 ran on shelf 6300\n901: " in text_of(following)
    for tenant, conversation in (("default", "other"), ("released", "c")):
        with pytest.raises(NotFoundError):
            client.for_tenant(tenant).read_result(conversation, handle if tenant == "default" else "r3x0000")
    client.erase_message("c", "log")
    assert "shelf 6300" not in str(list(client.export("c")))


def many_tools():
    nouns = "invoice parcel meeting ticket contact vehicle recipe playlist lease permit".split()  # noqa: SIM905
    verbs = "create delete list update share print rename archive approve export".split()  # noqa: SIM905
    return [
        {"name": f"{verb}_{noun}{n}", "description": f"{verb} a {noun}. {words(30)}", "inputSchema": {"type": "object"}}
        for n in range(3)
        for noun in nouns
        for verb in verbs
    ]


def test_a_long_list_is_narrowed_and_only_grows_when_the_model_asks(make_client, model):
    client = make_client(reply="llm", llm=llm(model, "anthropic"), policy={"budget": 8000, "tools": many_tools()})
    steps = [("archive_lease0", {}), (FIND, {"query": "print a recipe"}), ("print_recipe0", {})]
    model.script(*(Reply(tool_calls=[step], thinking="Hm.") for step in steps), "Done.")
    with client.workers():
        assert converse(client, "Please archive my lease.").text == "Done."
    first, second, third, fourth = (call.tool_names for call in model.calls)
    assert first == second and third == fourth and first[-2:] == [READ, FIND]
    assert "archive_lease0" in first and "print_recipe0" in set(third) - set(first)
    assert third[: len(first) - 2] == first[:-2] and not model.refused
    for context in client.turns():
        assert_valid(context)
        assert rows(context, "tools", "dropped")
    assert client.replay.verify().matched == 4


def test_fit_folds_reads_back_and_finds_tools():
    messages = [{"role": "user", "content": "Archive my lease."}, calling("a"), {**result("a", ""), "content": LOG}]
    given = {"tools": many_tools()}
    context = prebrief.fit("Be careful.", messages, 4000, builtin_tools=True, **given)
    wanted = [
        (READ, {"handle": HANDLE.search(text_of(context))[0], "search": "shelf 7000"}),
        (FIND, {"query": "recipe"}),
    ]
    calls = [{"id": name, "function": {"name": name, "arguments": json.dumps(own)}} for name, own in wanted]
    messages.append({"role": "assistant", "tool_calls": calls})
    messages += prebrief.answer_calls("Be careful.", messages, 4000, **given)
    later = prebrief.fit("Be careful.", messages, 4000, builtin_tools=True, **given)
    assert_valid(later)
    assert "job 1000 ran" in text_of(later) and "create_recipe0" in str(later.request["tools"])
