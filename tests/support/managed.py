"""What a managed service is made of: a pooler before a primary with its standby, and Redis behind Sentinel."""

import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import redis

from tests.support.servers import PostgresServer, RedisServer, eventually, free_port, program


class PgBouncer(ExitStack):
    """In transaction mode, lending its sessions in turn, so that no client keeps one by luck."""

    def __init__(self, postgres):
        super().__init__()
        self._program, self._postgres, self.port = program("pgbouncer"), postgres, free_port()

    def __enter__(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="prebrief-pgbouncer-")))
        folder.chmod(0o755)
        (folder / "users").write_text('"postgres" ""\n')
        self._config = folder / "pgbouncer.ini"
        self._write()
        self.process = subprocess.Popen([self._program, "-q", self._config], **self._postgres._as)
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        eventually(self._answers)
        return self

    def url(self, direct):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{direct.rpartition('/')[2]}"

    def point_at(self, postgres):
        self._postgres = postgres
        self._write()
        self.process.send_signal(signal.SIGHUP)

    def _write(self):
        self._config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {self._config.parent}/users\n"
            "pool_mode = transaction\nserver_round_robin = 1\nmax_client_conn = 500\nserver_login_retry = 1\n"
        )

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self._postgres.sql("SELECT 1", self.url("/postgres"))


class PooledPostgres(ExitStack):
    """Commits wait for the standby, as they must if a failover is to lose none."""

    def __enter__(self):
        self.primary = self.enter_context(PostgresServer())
        self.pooler = self.enter_context(PgBouncer(self.primary))
        self._add_standby()
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.sql("SELECT pg_reload_conf()")
        return self

    def new_database(self):
        return self.pooler.url(self.primary.new_database())

    def stop(self):
        self.primary.stop()

    def start(self):
        self.primary.start()

    def fail_over(self):
        self.primary.close()
        self.primary = self._standby
        self.primary.sql("SELECT pg_promote()")
        self._add_standby()
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.sql("SELECT pg_reload_conf()")
        self.pooler.point_at(self.primary)

    def _add_standby(self):
        self._standby = self.enter_context(PostgresServer(standby_of=self.primary))
        eventually(lambda: self.primary.sql("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))


class SentinelRedis(ExitStack):
    """A master, a replica and a sentinel. The URL also names a sentinel that is not there."""

    def __enter__(self):
        quick = ("--repl-diskless-sync-delay", 0, "--repl-diskless-load", "swapdb")
        self._servers = [self.enter_context(RedisServer(*quick))]
        self._servers.append(self.enter_context(RedisServer(*quick, "--replicaof", "127.0.0.1", self._servers[0].port)))
        port, config = free_port(), Path(self.enter_context(tempfile.TemporaryDirectory())) / "sentinel.conf"
        eventually(lambda: self._servers[0].connect().info("replication")["connected_slaves"])
        config.write_text(
            f"port {port}\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 {self._servers[0].port} 1\n"
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000\n"
        )
        process = subprocess.Popen([program("redis-server"), config, "--sentinel"], stdout=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        self._sentinel = redis.Redis("127.0.0.1", port, protocol=2, retry=None)
        self.url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{port}/main/0"
        eventually(self._has_replica)
        return self

    def connect(self):
        return self._master().connect()

    def kill(self):
        """Returns once the replica has been promoted."""
        eventually(self._has_replica)
        self._killed = self._master()
        self._killed.kill()
        eventually(lambda: self._master() is not self._killed)

    def start(self):
        self._killed.options[4:] = ["--replicaof", "127.0.0.1", str(self._master().port)]
        self._killed.start()

    def _master(self):
        port = int(self._sentinel.sentinel_get_master_addr_by_name("main", return_responses=True)[1])
        return next(server for server in self._servers if server.port == port)

    def _has_replica(self):
        with suppress(redis.ConnectionError):
            known = self._sentinel.sentinel_slaves("main")
            return any(each["flags"] == "slave" and each["master-link-status"] == "ok" for each in known)
