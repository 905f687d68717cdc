"""What a release left behind, in a folder named after its schema, and how that is restored and read.

For each database, a folder has the database itself and the release's notes: what it read there, and what Redis held.
These files never change. A release with a new schema adds a folder, with its own `write.py`.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psycopg
from prometheus_client.parser import text_string_to_metric_families
from pydantic_core import to_jsonable_python

from tests.support.servers import eventually, free_port

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/write.py"))


def _is_sqlite(url):
    return url.startswith("sqlite")


def database_file(folder, url):
    return folder / ("sqlite.db.gz" if _is_sqlite(url) else "postgres.sql.gz")


def notes_file(folder, url):
    return folder / ("sqlite.json.gz" if _is_sqlite(url) else "postgres.json.gz")


def restore(folder, url):
    data = gzip.decompress(database_file(folder, url).read_bytes())
    if _is_sqlite(url):
        Path(url.removeprefix("sqlite:///")).write_bytes(data)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(data)


def sql(url, statement):
    """Straight to the database, so that nothing is migrated."""
    connection = sqlite3.connect(url.removeprefix("sqlite:///")) if _is_sqlite(url) else psycopg.connect(url)
    with closing(connection), connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def read_whole(client, names):
    """All that the client can read of the tenants, given the names of their users, conversations and turns."""
    whole = {}
    for tenant, own in names.items():
        view = client.for_tenant(tenant)
        whole[tenant] = {
            "export": list(view.export()),
            "contexts": list(view.turns()),
            "turns": {turn: view.turn_status(turn) for turn in own["turns"]},
            "facts": {user: view.facts.list(user, history=True) for user in own["users"]},
            "profiles": {user: view.profile(user) for user in own["users"]},
            "states": {conversation: view.state(conversation) for conversation in own["conversations"]},
            "dead_letters": view.dead_letters.list(),
            "status": view.status().model_dump(exclude={"oldest_waiting_seconds", "workers"}),
        }
    return to_jsonable_python(whole)


def command(cluster, *arguments):
    """The lines of JSON that a command prints."""
    line = [sys.executable, "-m", "prebrief", *arguments, "--json"]
    printed = subprocess.check_output(line, cwd=cluster.folder, env=cluster.environment)
    return [json.loads(each) for each in printed.splitlines()]


@contextmanager
def serving(cluster):
    """Gives a function that gets a path with a key, and returns the status and the text."""
    port = free_port()
    process = cluster.spawn("-m", "prebrief", "serve", "--port", str(port))

    def get(path, key):
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def answers():
        assert process.poll() is None, cluster.logs()
        with suppress(ConnectionError):
            return get("/v1/status", "none")

    eventually(answers, pause=0.1)
    yield get
    cluster.kill(process)


def totals(metrics):
    """The counters and histograms that the database keeps."""
    families = [each for each in text_string_to_metric_families(metrics) if each.type in ("counter", "histogram")]
    return {
        f"{sample.name} {sorted(sample.labels.items())}": round(sample.value, 6)
        for family in families
        for sample in family.samples
        if family.name.startswith("prebrief_") and not family.name.startswith("prebrief_http")
    }
