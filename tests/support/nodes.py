"""Worker processes on one settings file, and what the database says about their turns."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

from prebrief import Client, load_settings
from tests.support.servers import eventually
from tests.support.tables import select

ROOT = Path(__file__).resolve().parents[2]
WORKER = ("-m", "prebrief", "worker")


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {as_toml(own)}" for name, own in value.items()) + "}"
    return "[" + ", ".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def let_the_dispatcher_look(client):
    """Returns once the dispatcher of `client.workers()` has made a whole round that began after this call."""
    bus = client._services.bus
    with mock.patch.object(bus, "wait", wraps=bus.wait) as between_rounds:
        eventually(lambda: bus.wake() or between_rounds.call_count >= 2)


class Cluster:
    """Closing it kills the processes that it started."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.processes = []
        config = self.folder / "prebrief.toml"
        config.write_text("".join(f"{name} = {as_toml(value)}\n" for name, value in settings.items()))
        # Outside settings could name a database that is not ours.
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PREBRIEF_")}
        paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT)]
        self.environment |= {"PREBRIEF_CONFIG": str(config), "PREBRIEF_OFFLINE": "1"}
        self.environment |= {"PYTHONPATH": os.pathsep.join(paths)}
        urls = {name: settings.get(name) for name in ("database_url", "redis_url")}
        self.client = Client(load_settings(config, offline=True, **urls))

    def spawn(self, *arguments):
        """Arguments are Python's. By default, `prebrief worker`."""
        with (self.folder / f"node-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, *(arguments or WORKER)],
                cwd=self.folder,
                env=self.environment | {"OPENAI_API_KEY": f"node-{len(self.processes)}"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def name_of(self, process):
        """The name of its node, once that has reported for work."""

        def look():
            assert process.poll() is None, f"a worker ended with {process.returncode}:\n{self.logs()[-3000:]}"
            return self.rows("SELECT id FROM nodes WHERE id LIKE :name", name=f"%-{process.pid}-%")

        return eventually(look, seconds=180, pause=0.1)[0].id

    def caller_of(self, call):
        """The process that made a model call. Each has a key of its own."""
        return self.processes[int(call.headers["authorization"].rpartition("-")[2])]

    def start(self, *arguments):
        process = self.spawn(*arguments)
        self.name_of(process)
        return process

    def kill(self, process):
        """With its children."""
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def rows(self, sql, **parameters):
        return select(self.client, sql, **parameters)

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("node-*.log")))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)
        self.client.close()
