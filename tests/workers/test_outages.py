import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from prebrief import UnavailableError
from prebrief.pipeline.store import database
from tests.support.events import user
from tests.support.requests import text_of
from tests.support.servers import eventually
from tests.workers.stunts import say

pytestmark = pytest.mark.slow


def test_ingest_works_while_redis_is_down_and_the_turns_follow_when_it_is_back(make_cluster, redis_server):
    client = make_cluster().client
    redis_server.kill()
    with client.workers():
        accepted = [client.send(say(f"c{number}"))[0] for number in range(3)]
        assert [event.status for event in accepted] == ["stored"] * 3
        status = eventually(lambda: (status := client.status()).workers and status)
        assert (status.backlog, status.open_turns) == (3, 0)

        redis_server.start()

        assert [client.wait_for_context(event).conversation for event in accepted] == ["c0", "c1", "c2"]


def test_a_full_redis_costs_no_turn_its_attempts(make_cluster, redis_server):
    client, redis = make_cluster(worker={"lease_seconds": 120}).client, redis_server.connect()

    def refusals():
        return redis.info("errorstats").get("errorstat_OOM", {"count": 0})["count"]

    with client.workers():
        client.wait_for_context(client.send(say("a"))[0])
        redis.config_set("maxmemory", 1)
        (event,) = client.send(say("a"))
        # The dispatcher's round ends at the first write that Redis refuses, so three refusals span a whole round.
        before = refusals()
        eventually(lambda: refusals() >= before + 3)
        assert (client.status().backlog, client.status().open_turns) == (1, 0)

        redis.config_set("maxmemory", 0)

        assert client.wait_for_context(event).degraded == []


def test_a_reply_that_comes_during_a_restart_of_postgres_is_kept(make_cluster, postgres_server, model, llm):
    client, stopped = make_cluster(worker={"lease_seconds": 120}, **llm).client, threading.Event()
    model.reply = lambda call: stopped.wait(60) and "Paid for."
    write, turned_away = client._services.database.write, set()

    @contextmanager
    def watched_write():
        try:
            with write() as tx:
                yield tx
        except UnavailableError:
            turned_away.add(threading.current_thread().name)
            raise

    client._services.database.write = watched_write
    with client.workers():
        (event,) = client.send(say("a"))
        model.wait_for_calls(1)
        postgres_server.stop()
        try:
            stopped.set()
            eventually(lambda: "prebrief-task" in turned_away)
        finally:
            postgres_server.start()

        client.send(say("b", role="assistant"))
        assert client.wait_for_reply(event, timeout=30).text == "Paid for."
    assert model.received == 1


def test_ingest_works_while_redis_is_frozen(make_cluster, redis_server):
    client = make_cluster().client
    client.send(say("a"))
    redis_server.process.send_signal(signal.SIGSTOP)
    assert client.send(say("a"))[0].seq == 2


@pytest.mark.parametrize(
    ("application", "patience", "is_ended"),
    [("prebrief", "0ms", True), ("prebrief", database.STALLED, False), ("backup", "0ms", False)],
)
def test_only_our_own_transaction_is_ended_when_it_stalls_in_mid_pipeline(
    make_cluster, postgres_url, monkeypatch, application, patience, is_ended
):
    cluster = make_cluster()
    cluster.client.send(say("a"))
    monkeypatch.setattr(database, "STALLED", patience)
    thawed = threading.Event()
    stalled = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        AND state = 'active' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL"""

    def rows():
        yield from ([1], [2])
        thawed.wait()

    def stall():
        with psycopg.connect(postgres_url, application_name=application) as connection:
            connection.cursor().executemany("UPDATE conversations SET updated_at = %s", rows())

    with ThreadPoolExecutor() as pool:
        transaction = pool.submit(stall)
        try:
            eventually(lambda: cluster.rows(stalled))
            cluster.client._services.database.end_stalled()
            if is_ended:
                eventually(lambda: cluster.rows("SELECT pk FROM conversations {claim}"))
        finally:
            thawed.set()

    assert isinstance(transaction.exception(), psycopg.Error) == is_ended
    assert (cluster.rows("SELECT updated_at FROM conversations")[0].updated_at == 2) != is_ended


def test_a_transaction_that_stalls_after_a_pipeline_is_ended(make_cluster, postgres_url, monkeypatch):
    cluster = make_cluster()
    cluster.client.send(say("a"))
    monkeypatch.setattr(database, "STALLED", "0ms")
    with closing(psycopg.connect(postgres_url, application_name="prebrief")) as frozen:
        frozen.cursor().executemany("UPDATE conversations SET updated_at = %s", [[1], [2]])
        assert not cluster.rows("SELECT pk FROM conversations {claim}")

        def is_freed():
            cluster.client._services.database.end_stalled()
            return cluster.rows("SELECT pk FROM conversations {claim}")

        eventually(is_freed)


def test_a_locked_turn_holds_up_neither_the_sweep_nor_other_leases(make_cluster, postgres_url):
    from prebrief.pipeline.steps import claim
    from prebrief.pipeline.store import turns
    from prebrief.schemas.plan import Scope

    cluster = make_cluster()
    services = cluster.client._services
    cluster.client.send([say("locked"), say("free")])
    ((_, claims, *_),) = claim.claim_live(services, Scope(), "gone", 10)
    with services.database.write() as tx:
        turns.renew(tx, claims, -1)

    with psycopg.connect(postgres_url) as frozen:
        frozen.execute(
            "SELECT 1 FROM conversations, turns WHERE conversation = conversations.pk AND turns.pk = 1 FOR UPDATE"
        )
        with services.database.write() as tx:
            turns.renew(tx, claims, -1)
        claim.sweep(services, Scope())
        assert [row.state for row in cluster.rows("SELECT state FROM turns ORDER BY pk")] == ["gathering", "queued"]


def test_after_a_failover_that_lost_commits_no_cache_remembers_them(make_client, postgres_server, postgres_url):
    name, client = postgres_url.rpartition("/")[2], make_client(database_url=postgres_url)
    client.import_history([user("Hello", "a", user="ana")])
    client._services.database.engine.dispose()
    with psycopg.connect(postgres_server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}_standby TEMPLATE {name}")
        client.facts.add("ana", "Keeps a walrus", pinned=True)
        assert "walrus" in text_of(client.preview(user("And now?", "b", user="ana")))

        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"ALTER DATABASE {name}_standby RENAME TO {name}")

    with pytest.raises(UnavailableError):
        client.status()
    client.facts.add("ana", "Keeps a heron", pinned=True)
    shown = text_of(client.preview(user("And now?", "b", user="ana")))
    assert "heron" in shown and "walrus" not in shown
