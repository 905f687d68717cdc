"""Private Redis and PostgreSQL servers, started from the programs on this machine."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path


class MissingProgramError(RuntimeError):
    pass


def program(name):
    """From PATH, or from where Debian keeps PostgreSQL's."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    found = found or max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None)
    if found is None:
        raise MissingProgramError(f"{name} is not on PATH")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(look, seconds=60, pause=0.02):
    """The first true value of `look`."""
    give_up = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < give_up, f"still not true after {seconds} s"
        time.sleep(pause)
    return found


class _Server:
    process = None

    def kill(self, how=signal.SIGKILL):
        if self.process is not None and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()


class RedisServer(_Server):
    def __init__(self, *options, name="redis-server"):
        self._program, self.options = program(name), list(map(str, options))
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def connect(self):
        import redis

        return redis.Redis.from_url(self.url, protocol=2, retry=None, socket_timeout=10)

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--dir", tempfile.gettempdir()]
        self.process = subprocess.Popen([self._program, *options, *self.options], stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def close(self):
        self.kill()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class PostgresServer(_Server):
    """`durable` keeps fsync on, as a benchmark must. Tests turn it off to be quick."""

    def __init__(self, *, durable=False, standby_of=None):
        self._program, self._durable = program("postgres"), durable
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="prebrief-postgres-"))
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self._folder, "nobody")
        initdb = [program("initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        if standby_of:
            initdb = [program("pg_basebackup"), "-D", "data", "-d", standby_of.url(), "-R", "-N", "-c", "fast"]
        subprocess.run(initdb, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._as)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = ["-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", "max_connections=300"]
        options += [] if self._durable else ["-c", "fsync=off"]
        self.process = subprocess.Popen(
            [self._program, *options], cwd=self._folder, stderr=subprocess.DEVNULL, **self._as
        )
        eventually(self._answers, pause=0.05)
        return self

    def stop(self):
        """At once, as in a crash: the next start recovers from the log."""
        self.kill(signal.SIGQUIT)

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex[:12]}')}")
        return self.url(name)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _answers(self):
        import psycopg

        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True
