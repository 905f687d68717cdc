import signal
from pathlib import Path

import pytest

from tests.support.model_server import Reply
from tests.support.servers import eventually
from tests.workers.stunts import GATE, POISON, say

pytestmark = pytest.mark.slow
STUNT = ("-m", "tests.workers.stunts")
SHORT_LEASE = {"lease_seconds": 2, "deadline_seconds": 120}


def test_a_node_of_another_name_carries_on_after_a_kill_in_a_task_and_in_a_model_call(make_cluster, model, llm):
    cluster = make_cluster(GATE, worker=SHORT_LEASE, **llm)
    client, doomed = cluster.client, cluster.start()
    model.script("hang")
    (calling,) = client.send(say("calling"))
    model.wait_for_calls(1)
    (building,) = client.send(say("building", "wait"))
    eventually(Path("entered").exists)
    (behind,) = client.send(say("building", "And another thing"))

    cluster.kill(doomed)
    Path("open").touch()
    with client.workers():
        assert [client.wait_for_reply(event).text for event in (calling, building, behind)] == ["Noted."] * 3

    assert [turn.event_ids for turn in client.turns("building")] == [[building.id], [behind.id]]
    assert [event["role"] for event in client.export("calling")] == ["user", "assistant"]


def test_a_kill_after_the_last_branch_and_before_the_join_completes_the_turn_once(make_cluster, redis_server):
    cluster = make_cluster(worker=SHORT_LEASE)
    client, redis = cluster.client, redis_server.connect()
    (event,) = client.send(say("a"))
    assert cluster.spawn(*STUNT, "die_before_the_join").wait(120) == -signal.SIGKILL
    (parts,) = redis.keys("prebrief:parts:*")
    assert {b"facts", b"history", b"summary", b"verbosity"} <= set(redis.hkeys(parts))
    assert list(client.turns()) == []

    with client.workers():
        assert client.wait_for_context(event).degraded == []

    assert len(list(client.turns())) == redis.xlen("prebrief:contexts:default") == 1


def test_a_turn_that_kills_its_process_becomes_a_dead_letter_and_its_neighbours_get_through(make_cluster):
    cluster = make_cluster(POISON, worker={"lease_seconds": 1, "deadline_seconds": 120})
    client = cluster.client
    client.send([say("before"), say("bad", "poison"), say("after")])

    cluster.spawn(*STUNT, "supervised")
    eventually(lambda: client.dead_letters.list() and not client.status().open_turns, seconds=180, pause=0.2)
    client.wait_for_context(client.send(say("bad", "Sorry"))[0])

    (letter,) = client.dead_letters.list()
    assert (letter.conversation, letter.attempts) == ("bad", 5)
    assert "stopped or hung" in letter.cause
    assert sorted(turn.conversation for turn in client.turns()) == ["after", "bad", "before"]


def test_sigterm_finishes_the_work_in_hand_and_claims_no_more(make_cluster, model, llm):
    cluster = make_cluster(GATE, worker={"deadline_seconds": 120, "drain_seconds": 120}, **llm)
    client, node = cluster.client, cluster.start()
    model.reply = lambda call: eventually(Path("answer").exists) and Reply("In the end.")
    (calling,) = client.send(say("calling"))
    model.wait_for_calls(1)
    (building,) = client.send(say("building", "wait"))
    eventually(Path("entered").exists)

    node.terminate()
    eventually(lambda: "draining" in cluster.logs())
    Path("open").touch()
    assert client.wait_for_context(building).degraded == []
    client.send(say("late"))
    Path("answer").touch()

    assert node.wait(60) == 0
    assert client.wait_for_reply(calling, timeout=0).text == "In the end."
    assert (client.status().backlog, client.status().workers) == (1, [])


def test_a_call_that_hangs_does_not_keep_a_stopping_node_alive(make_cluster, model, llm):
    llm["llm"]["timeout"] = 3600
    cluster = make_cluster(worker={"drain_seconds": 1}, **llm)
    node = cluster.start()
    model.script("hang")
    cluster.client.send(say("a"))
    model.wait_for_calls(1)

    node.terminate()

    assert node.wait(60) == 0
    assert cluster.client.status().open_turns == 1
