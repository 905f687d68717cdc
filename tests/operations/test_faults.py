"""Faults under load and in operation, each with its right result."""

import json
import subprocess
import sys
import threading
from collections import Counter

import pytest

import prebrief
from prebrief import InputError, Policy, TurnError
from prebrief.workers.shares import Shares
from tests.support.events import assistant, calling, result, user, words
from tests.support.model_server import Reply
from tests.support.nodes import Cluster
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually

RELEASED = threading.Event()


class Blocks(prebrief.Provider):
    def build(self, turn):
        RELEASED.wait(30 if turn.tenant == "slow" else 0)
        return "From the provider."


class Fails(prebrief.Provider):
    def build(self, turn):
        raise RuntimeError("down")


def change(client, sql):
    with client._services.database.write() as tx:
        tx.run(sql)


def test_a_provider_that_blocks_takes_nothing_of_tier_1_with_it_and_delays_no_other_tenant(make_client):
    RELEASED.clear()
    policy = {"rules": ["Never refund twice."], "providers": {"blocks": {"use": f"{__name__}:Blocks"}}}
    client = make_client("slow", policy=policy, worker={"deadline_seconds": 1})
    client.facts.add("c0", "Is allergic to nuts", pinned=True)
    with client.workers():
        try:
            sent = client.send([user("Hello", f"c{n}") for n in range(40)])
            quick = client.for_tenant("quick")
            assert "From the provider." in text_of(quick.wait_for_context(quick.send(user("Hello"))[0]))
            late = client.wait_for_context(sent[0])
        finally:
            RELEASED.set()
    assert late.degraded == ["blocks"]
    assert all(part in text_of(late) for part in ("helpful assistant", "Never refund twice.", "allergic to nuts"))


def test_pinned_facts_outlast_a_failure_of_recall_and_a_missing_tier_1_fails_the_turn(make_client, monkeypatch):
    client = make_client(worker={"attempts": 1})
    client.facts.add("c", "Is allergic to nuts", pinned=True)
    monkeypatch.setattr("prebrief.pipeline.providers.facts.Facts.build", Fails.build)
    (context,) = client.run([user("Hello")], inline=True)
    assert context.degraded == ["facts"] and "allergic to nuts" in text_of(context)
    assert client.replay.verify().matched == 1
    needed = {"providers": {"law": {"use": f"{__name__}:Fails", "tier": 1}}}
    with pytest.raises(TurnError, match='"law" is of tier 1'):
        list(make_client(policy=needed, worker={"attempts": 1}).run([user("Hello", "other")], inline=True))


def test_a_conversation_that_cannot_be_read_is_a_dead_letter_alone(make_client, database_url):
    client = make_client(database_url=database_url)
    broken, sound = client.send([user("Hello", "broken"), user("Hello", "sound")])
    change(client, "UPDATE conversations SET tail = '!' || tail WHERE name = 'broken'")
    with client.workers():
        assert client.wait_for_context(sound)
        (letter,) = client.dead_letters.list()
        change(client, "UPDATE conversations SET tail = substr(tail, 2) WHERE name = 'broken'")
        client.dead_letters.retry(letter.id)
        assert client.wait_for_context(broken).conversation == letter.conversation


def test_a_flood_gets_small_batches_only_while_another_tenant_needs_the_node():
    shares, nothing = Shares(32), Counter()
    assert shares.asks({"flood": 8}, nothing, nothing) == [(["flood"], 32)]
    assert shares.asks({"flood": 8, "quiet": 1}, Counter(flood=32), nothing) == [(["quiet"], 32)]
    assert shares.asks({"flood": 8, "other": 8}, nothing, nothing) == [(["other"], 2)]
    assert shares.asks({"flood": 8}, nothing, Counter(flood=128)) == []


def test_a_tenant_whose_calls_hang_leaves_others_a_slot(make_client, model):
    client = make_client("slow", reply="llm", llm=model.settings(), worker={"model_slots": 8})
    model.reply = lambda call: "hang" if "Slow" in call.last_text else Reply("Quick.")
    with client.workers():
        client.send([user("Slow", f"c{n}") for n in range(20)])
        eventually(lambda: model.in_flight == 8)
        other = client.for_tenant("quick")
        assert other.wait_for_reply(other.send(user("Hello"))[0], timeout=20).text == "Quick."
        model.reply = lambda call: "Done."
        model.release()


def test_a_result_after_its_time_out_reaches_the_model_once(make_client, model):
    client = make_client(reply="llm", llm=model.settings(), worker={"tool_timeout_seconds": 0.1})
    model.script(Reply(tool_calls=[("refund", {})]), "Still waiting.", "It went through.")
    with client.workers():
        (call,) = client.wait_for_reply(client.send(user("Refund me."))[0]).tool_calls
        client.wait_for_reply(client.send(user("Well?"))[0])
        late = result(call["id"], "Refunded 30 EUR", id="late")
        assert client.wait_for_reply(client.send(late)[0]).text == "It went through."
        assert client.send(late)[0].status == "repeat"
    assert model.calls[-1].last_text == "Refunded 30 EUR" and not model.refused
    assert client.replay.verify().matched == model.received == 3


@pytest.mark.parametrize("pasted", [json.dumps([{"n": n} for n in range(2500)]), "x" * 28_000, words(6000)])
def test_a_long_line_in_a_fence_keeps_its_opening_and_its_end(client, pasted):
    for text in (f"```\n{pasted}\n```\nWhat is wrong?", f"```{pasted}```\nWhat is wrong?"):
        context = client.preview(user(text), budget=2000)
        assert_valid(context)
        assert pasted[:20] in text_of(context) and text_of(context).endswith("What is wrong?")


def test_a_room_stays_a_group_after_an_erasure_and_an_import(make_client):
    client, copy = make_client(), make_client("copy")
    client.import_history([user("Lunch?", "room", user="ana"), user("Yes.", "room", user="bo")])
    client.import_history([user("I am allergic to nuts.", "private", user="ana")])
    client.erase(user="bo")
    copy.import_history(client.export())
    assert "nuts" not in text_of(copy.preview(user("What am I allergic to?", "room", user="ana")))


def test_an_open_turn_goes_on_when_reply_changes_to_llm(make_client, model):
    before = make_client(reply="external", worker={"redeliver_seconds": 0.1})
    with before.workers():
        before.wait_for_context(sent := before.send(user("Hello"))[0])
    after = make_client(reply="llm", llm=model.settings())
    with after.workers():
        assert after.wait_for_reply(sent, timeout=20).text == "Noted."


def test_many_huge_messages_make_several_turns(make_client):
    client = make_client(policy={"budget": 1000})
    sent = client.send([user(words(9000)) for _ in range(3)])
    with client.workers():
        assert [len(client.wait_for_context(each).event_ids) for each in sent] == [1, 1, 1]


def test_a_failed_turn_of_a_run_is_retried_under_todays_budget(client):
    with pytest.raises(TurnError):
        list(client.run([user("Hello")], budget=10, inline=True))
    client.dead_letters.retry(client.dead_letters.list()[0].id)
    with client.workers():
        assert eventually(lambda: list(client.turns()))[0].budget == client.settings.policy.limit


def test_a_time_is_judged_in_utc_and_a_copied_policy_has_its_own_id(client):
    with pytest.raises(InputError, match="1900"):
        client.send(user("Hello", at="1900-01-01T00:00:00+01:00"))
    policy = Policy()
    assert policy.id != policy.model_copy(update={"budget": 99}).id


@pytest.mark.parametrize("command", [("worker",), ("serve", "--port", "0")])
@pytest.mark.slow
def test_a_node_stops_when_the_schema_has_moved_past_it(tmp_path, sqlite_url, command):
    with Cluster(tmp_path, database_url=sqlite_url) as cluster:
        process = cluster.start("-m", "prebrief", *command)
        change(cluster.client, "UPDATE alembic_version SET version_num = '9999'")
        assert process.wait(60) != 0 and "newer prebrief" in cluster.logs()


@pytest.mark.slow
def test_another_celery_app_that_includes_ours_refuses_to_start(tmp_path, sqlite_url, redis_server):
    made = f"Celery(broker={redis_server.url!r}, include=['prebrief.workers.celery'])"
    (tmp_path / "theirs.py").write_text(f"from celery import Celery\napp = {made}\n")
    with Cluster(tmp_path, database_url=sqlite_url, redis_url=redis_server.url) as cluster:
        command = [sys.executable, "-m", "celery", "-A", "theirs", "worker", "--pool", "solo"]
        done = subprocess.run(command, env=cluster.environment, capture_output=True, text=True, timeout=100)
    assert done.returncode and "another Celery app" in done.stderr


def test_an_orphan_result_that_never_timed_out_makes_no_turn(client):
    client.send([user("Go."), calling("a"), result("a", "ok"), assistant("Done."), result("a", "again")])
    assert len(list(client.export())) == 5
