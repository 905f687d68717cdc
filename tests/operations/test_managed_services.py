import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from prebrief import SettingsError, UnavailableError
from prebrief.cli.doctor_checks import examine
from prebrief.pipeline.adapters.bus import stream_name
from tests.conftest import needing
from tests.support.assistant import converse
from tests.support.events import user
from tests.support.managed import PgBouncer, PooledPostgres, SentinelRedis
from tests.support.requests import text_of
from tests.support.servers import PostgresServer, RedisServer, eventually, free_port, program


def patiently(work):
    def attempt():
        try:
            return work()
        except UnavailableError:
            return None

    return eventually(attempt, pause=0.1)


def context_for(client, text, conversation="c"):
    return client.wait_for_context(patiently(lambda: client.send(user(text, conversation, id=text)))[0], timeout=60)


def doctor(monkeypatch, check, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"PREBRIEF_{name.upper()}", value)
    return next(finding for finding in examine(call_model=False) if finding.check == check)


def test_it_works_behind_a_pooler_and_under_repeatable_read(make_client, postgres_server, postgres_url):
    name = postgres_url.rpartition("/")[2]
    postgres_server.sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    with needing(lambda: PgBouncer(postgres_server)) as pooler:
        client = make_client(database_url=pooler.url(postgres_url))
        with client.workers(), ThreadPoolExecutor(6) as threads:
            sent = list(threads.map(lambda n: client.send(user(f"Note {n}", f"c{n % 3}"))[0], range(60)))
            assert {client.wait_for_context(each).conversation for each in sent} == {"c0", "c1", "c2"}
        assert len(list(client.export())) == 60


def test_a_read_only_database_is_an_outage_that_ends(make_client, postgres_server, postgres_url, monkeypatch):
    client, change = make_client(database_url=postgres_url), f"ALTER DATABASE {postgres_url.rpartition('/')[2]}"
    postgres_server.sql(f"{change} SET default_transaction_read_only = on")
    client._services.database.engine.dispose()
    with pytest.raises(UnavailableError, match="read-only"):
        client.send(user("Hello"))
    assert doctor(monkeypatch, "database", database_url=postgres_url).status == "failed"
    postgres_server.sql(f"{change} RESET default_transaction_read_only")
    assert client.send(user("Hello"))[0].status == "stored"


def test_databases_that_cannot_work_are_refused_by_name(make_client, postgres_server, monkeypatch):
    postgres_server.sql("CREATE DATABASE plain_bytes ENCODING 'SQL_ASCII' TEMPLATE template0")
    with pytest.raises(SettingsError, match="SQL_ASCII"):
        make_client(database_url=postgres_server.url("plain_bytes"))
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    with pytest.raises(SettingsError, match=r"3\.35"):
        make_client()


@pytest.mark.parametrize("name", ["redis-server", "valkey-server"])
def test_tls_an_acl_user_and_options_in_the_url(make_client, tmp_path, monkeypatch, name):
    subject = ["-subj", "/CN=local", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"]
    making = [needing(lambda: program("openssl")), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run(making, check=True, capture_output=True)
    port, files = free_port(), ["--tls-cert-file", tmp_path / "cert", "--tls-key-file", tmp_path / "key"]
    with needing(lambda: RedisServer("--tls-port", port, "--tls-auth-clients", "no", *files, name=name)) as server:
        rights = "on >p@ss ~prebrief* ~_kombu* &prebrief:* +@all -@dangerous"
        server.connect().execute_command("ACL SETUSER", "app", *rights.split())
        url = f"rediss://app:p%40ss@127.0.0.1:{port}?db=2&socket_timeout=5&ssl_ca_certs={tmp_path / 'cert'}"
        client = make_client(redis_url=url)
        with client.workers():
            assert "Hello" in text_of(context_for(client, "Hello"))
        assert list(server.connect().info("keyspace")) == ["db2"]
        assert doctor(monkeypatch, "redis", redis_url=url).status == "ok"
        assert doctor(monkeypatch, "redis", redis_url=url.partition("&ssl")[0]).status == "failed"
        server.connect().execute_command("ACL SETUSER", "app", "resetchannels")
        assert "permission" in doctor(monkeypatch, "redis", redis_url=url).detail


def test_redis_cluster_is_refused_at_the_start(make_client, tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", free_port(), "--cluster-config-file", tmp_path / "nodes")
    with needing(lambda: RedisServer(*options)) as server, pytest.raises(SettingsError, match="Redis Cluster"):
        make_client(redis_url=server.url).workers().__enter__()


def test_work_resumes_when_our_own_entries_have_filled_redis(make_client, redis_server):
    client, redis = make_client(redis_url=redis_server.url), redis_server.connect()
    with client.workers():
        context_for(client, "First")
        for _ in range(60):
            redis.xadd(stream_name("default"), {"turn": "old", "context": "x" * 100_000})
        redis.config_set("maxmemory", redis.info("memory")["used_memory"] - 2_000_000)
        assert "Second" in text_of(context_for(client, "Second"))


def test_after_a_restore_nothing_serves_what_is_gone(make_client, postgres_server, postgres_url, redis_server):
    with needing(lambda: PgBouncer(postgres_server)) as pooler:
        client = make_client(database_url=pooler.url(postgres_url), redis_url=redis_server.url)
        with client.workers():
            context_for(client, "Before the backup")
            dump = subprocess.check_output([program("pg_dump"), "--clean", postgres_url])
            context_for(client, "I live in Lostville")
            context_for(client, "Where do I live?")
            restoring = [program("psql"), "-q1", "-v", "ON_ERROR_STOP=1", postgres_url]
            eventually(lambda: not subprocess.run(restoring, input=dump, capture_output=True).returncode)
            context_for(client, "I live in Porto")
            context_for(client, "Where do I live?")
            later = text_of(context_for(client, "And where is that?"))
        assert "Before the backup" in later and "Lostville" not in later
        assert "Lostville" not in str(redis_server.connect().xrange(stream_name("default")))


@pytest.mark.slow
def test_failovers_of_both_lose_nothing(make_client, model):
    needing(lambda: program("pgbouncer"))
    with PooledPostgres() as postgres, SentinelRedis() as redis:
        client = make_client(
            database_url=postgres.new_database(), redis_url=redis.url, reply="llm", llm=model.settings()
        )
        with client.workers():
            for number, fault in enumerate([lambda: None, postgres.fail_over, redis.kill, redis.start]):
                fault()
                assert patiently(lambda: converse(client, f"Note {number}", id=str(number))).text == "Noted."  # noqa: B023
        assert [event["role"] for event in client.export()] == ["user", "assistant"] * 4


@pytest.mark.slow
def test_a_url_with_several_hosts_follows_the_one_that_takes_writes(make_client):
    with needing(PostgresServer) as primary:
        name = primary.new_database().rpartition("/")[2]
        with PostgresServer(standby_of=primary) as standby:
            hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
            client = make_client(database_url=f"postgresql://postgres@{hosts}/{name}")
            client.send(user("One"))
            eventually(lambda: primary.sql("SELECT 1 FROM pg_stat_replication WHERE replay_lsn = pg_current_wal_lsn()"))
            primary.stop()
            standby.sql("SELECT pg_promote()")
            assert patiently(lambda: client.send(user("Two", id="2")))[0].seq == 2
