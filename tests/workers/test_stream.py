"""The raw stream, as a worker in another language sees it."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from redis import ResponseError

from tests.support.servers import eventually
from tests.workers.stunts import GATE, say

pytestmark = pytest.mark.slow

STREAM = "prebrief:contexts:default"


@pytest.fixture
def redis(redis_server):
    with redis_server.connect() as connection:
        yield connection


def take(redis, consumer):
    def look():
        with suppress(ResponseError):
            return redis.xreadgroup("workers", consumer, {STREAM: ">"}, count=1, block=200)

    ((_, [(_, fields)]),) = eventually(look)
    return json.loads(fields[b"context"])


def answer(client, context, text):
    return client.send(say(context["conversation"], text, role="assistant", reply_to=context["event_ids"][-1]))[0]


def test_a_turn_is_published_again_until_it_is_answered_whatever_happens_to_consumers_and_redis(make_cluster, redis):
    client = make_cluster(reply="external", worker={"redeliver_seconds": 1}).client
    with client.workers():
        (event,) = client.send(say("a"))
        first = take(redis, "dies")
        assert first["event_ids"] == [event.id]
        assert take(redis, "survives") == first
        assert "dies" not in str(redis.xpending(STREAM, "workers")["consumers"])
        redis.flushall()
        assert take(redis, "survives") == first

        assert answer(client, first, "Mine.").status == "stored"
        assert answer(client, first, "No, mine.").status == "repeat"

        assert client.wait_for_reply(event).text == "Mine."
        eventually(lambda: redis.xlen(STREAM) == redis.xpending(STREAM, "workers")["pending"] == 0)


def test_the_next_turn_is_published_only_when_the_last_is_closed(make_cluster, redis):
    client = make_cluster(reply="external", worker={"redeliver_seconds": 0.5}).client
    with client.workers():
        client.send(say("a", id="1"))
        first = take(redis, "only")
        client.send(say("a", id="2"))
        assert take(redis, "only")["event_ids"] == ["1"]

        client.acknowledge(client.turn(first["turn"]))

        eventually(lambda: take(redis, "only")["event_ids"] == ["2"])


def held_in(redis):
    """Every byte, as a snapshot would have it. A deleted stream entry can live on in its block."""
    redis.config_set("rdbcompression", "no")
    return b"".join(key + (redis.dump(key) or b"") for key in redis.scan_iter())


def test_erasure_leaves_nothing_in_redis_or_the_logs_with_a_turn_in_flight(make_cluster, redis):
    cluster = make_cluster(GATE, worker={"deadline_seconds": 120})
    client = cluster.client
    node = cluster.start("-m", "prebrief", "worker", "--log-level", "debug")
    for event in (say("stays"), say("zebrafish", "I keep a quokka"), say("stays"), say("zebrafish"), say("stays")):
        client.wait_for_context(client.send(event)[0])
    (neighbour, _) = client.send([say("stays", "wait"), say("zebrafish", "wait for my quokka")])
    eventually(lambda: Path("entered").exists() and any(map(redis.hlen, redis.keys("prebrief:parts:*"))))
    eventually(lambda: all(redis.hexists(key, "history") for key in redis.keys("prebrief:parts:*")))
    assert b"quokka" in held_in(redis)

    client.erase(user="zebrafish")

    assert b"quokka" not in held_in(redis)
    Path("open").touch()
    assert client.wait_for_context(neighbour).degraded == []
    node.terminate()
    node.wait(60)
    for word in ("quokka", "zebrafish"):
        assert word.encode() not in held_in(redis)
        assert word not in cluster.logs()
    assert redis.xlen(STREAM) == 4


def test_erasure_leaves_no_bytes_of_a_small_context_beside_its_neighbours(make_cluster, redis):
    client = make_cluster(policy={"counter": "bytes", "strategy": "minimal", "recall": {"enabled": False}}).client
    with client.workers():
        for event in (say("stays"), say("goes", "quokka"), say("stays")):
            client.wait_for_context(client.send(event)[0])
    assert b"quokka" in held_in(redis)

    client.erase(user="goes")

    assert b"quokka" not in held_in(redis)
