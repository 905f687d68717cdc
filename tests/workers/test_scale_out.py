from pathlib import Path

import pytest

from prebrief import Client, SettingsError
from prebrief.workers.queues import ASSEMBLE, PROVIDERS, queue_name
from tests.support.model_server import Reply
from tests.support.nodes import let_the_dispatcher_look
from tests.support.servers import eventually
from tests.workers.stunts import GATE, HOG, say

pytestmark = pytest.mark.slow


def test_a_lease_is_renewed_during_a_long_model_call(make_cluster, model, llm):
    client = make_cluster(worker={"lease_seconds": 2}, **llm).client
    model.script(Reply("Worth the wait.", delay=5))
    with client.workers():
        assert client.wait_for_reply(client.send(say("a"))[0]).text == "Worth the wait."
    assert model.received == 1


def test_contexts_are_built_while_every_model_slot_is_taken(make_cluster, model, llm):
    client = make_cluster(worker={"model_slots": 2}, **llm).client
    model.script("hang", "hang")
    with client.workers():
        client.send([say("slow1"), say("slow2")])
        model.wait_for_calls(2)
        accepted = client.send([say(f"c{number}") for number in range(6)])
        assert [client.wait_for_context(event).degraded for event in accepted] == [[]] * 6
        assert model.received == 2

        model.release()

        assert all(client.wait_for_reply(event) for event in accepted)


def test_a_backlog_waits_in_sql_and_a_busy_tenant_does_not_starve_a_quiet_one(make_cluster):
    cluster = make_cluster(GATE, worker={"batch": 4, "deadline_seconds": 120})
    busy, quiet = cluster.client, cluster.client.for_tenant("quiet")
    busy.send([say(f"c{number}", "wait") for number in range(30)])
    quiet.send(say("only", "wait"))
    with busy.workers():
        eventually(lambda: quiet.status().open_turns and busy.status().open_turns >= 4)
        let_the_dispatcher_look(busy)
        assert busy.status().backlog >= 10

        Path("open").touch()

        eventually(lambda: len(list(busy.turns())) == 30, pause=0.2)


@pytest.mark.parametrize("has_redis", [True, False])
def test_a_lease_does_not_end_while_its_batch_waits_in_the_queue(make_cluster, has_redis):
    worker = {"lease_seconds": 3, "deadline_seconds": 120}
    cluster = make_cluster(HOG, worker=worker, **{} if has_redis else {"redis_url": None})
    client, lease = cluster.client, "SELECT due_at FROM turns WHERE pk = 3 AND state = 'gathering'"
    with client.workers():
        for name in ("first", "second"):
            client.send(say(name, "wait"))
            eventually(Path("entered").exists)
            Path("entered").unlink()
        (event,) = client.send(say("behind"))
        first_end = eventually(lambda: cluster.rows(lease))[0].due_at
        # A lease that ends this late was given after the first one would have run out.
        eventually(lambda: any(row.due_at > first_end + worker["lease_seconds"] for row in cluster.rows(lease)))
        Path("open").touch()
        client.wait_for_context(event)

    assert [row.fence for row in cluster.rows("SELECT fence FROM turns")] == [1, 1, 1]


def test_each_queue_can_have_a_node_of_its_own(make_cluster, redis_server, model, llm):
    cluster = make_cluster(GATE, worker={"deadline_seconds": 120, "lease_seconds": 120}, **llm)
    client, redis = cluster.client, redis_server.connect()
    with Client() as second, Client() as third, client.workers(queues=["assemble"]):
        (event,) = client.send(say("a"))
        eventually(lambda: [redis.llen(queue_name(queue)) for queue in (PROVIDERS, ASSEMBLE)] == [1, 0])
        let_the_dispatcher_look(client)
        assert list(client.turns()) == []
        with second.workers(queues=["providers"]):
            assert "Asked: Hello" in client.wait_for_context(event).messages[-1]["content"]
        assert model.received == 0
        with third.workers(queues=["model"]):
            assert client.wait_for_reply(event).text == "Noted."


def test_a_node_that_has_stopped_takes_no_task_from_the_rest(make_cluster):
    client = make_cluster(worker={"lease_seconds": 120, "deadline_seconds": 120}).client
    with Client() as other, client.workers():
        with other.workers():
            eventually(lambda: len(client.status().workers) == 2)
        for _ in range(3):
            assert client.wait_for_context(client.send(say("a"))[0]).degraded == []


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_plain_celery_answers_turns_and_outlives_redis(make_cluster, redis_server, llm, pool):
    cluster = make_cluster(worker={"lease_seconds": 3}, **llm)
    client = cluster.client
    node = cluster.start("-m", "celery", "-A", "prebrief.workers.celery", "worker", "--pool", pool, "-c", "2")
    assert client.wait_for_reply(client.send(say("a"))[0]).text == "Noted."

    redis_server.kill()
    redis_server.start()
    assert client.wait_for_reply(client.send(say("a"))[0]).text == "Noted."

    node.terminate()
    assert node.wait(60) == 0
    assert client.status().workers == []
    assert "Traceback" not in cluster.logs()


@pytest.mark.parametrize("has_redis", [True, False])
def test_several_workers_share_one_sqlite_file(make_cluster, sqlite_url, has_redis):
    cluster = make_cluster(database_url=sqlite_url, worker={"batch": 2}, **{} if has_redis else {"redis_url": None})
    client, sent = cluster.client, []
    cluster.start()

    def both_have_worked():
        accepted = client.send([say(f"c{number}") for number in range(12)])
        sent.extend(event.id for event in accepted if client.wait_for_context(event))
        return len(cluster.rows("SELECT DISTINCT node FROM turns")) == 2

    with client.workers():
        eventually(both_have_worked, pause=0.13)

    assert sorted(event for turn in client.turns() for event in turn.event_ids) == sorted(sent)


def test_nodes_that_start_together_migrate_once(make_cluster, database_url, tmp_path):
    cluster = make_cluster(database_url=f"sqlite:///{tmp_path / 'other.db'}")

    assert cluster.spawn("-m", "tests.workers.stunts", "open_together", database_url).wait(120) == 0, cluster.logs()

    with Client({"database_url": database_url}) as client:
        assert [client.state(f"c{number}") for number in range(4)] == [{"opened": True}] * 4


def test_a_database_newer_than_the_code_is_refused(make_client, database_url):
    with make_client(database_url=database_url)._services.database.write() as tx:
        tx.run("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SettingsError, match="newer prebrief"):
        make_client(database_url=database_url)
