import gzip
import json

import pytest

from tests.channels.vendors import SECRETS, StandIn
from tests.release import shop, stored
from tests.support.nodes import Cluster

WAITS = [
    ("turns", "due_at"),
    ("jobs", "due_at"),
    ("conversations", "ready_at"),
    ("conversations", "held_until"),
    ("inbox", "quiet_until"),
]


@pytest.fixture(params=stored.FOLDERS, ids=lambda folder: folder.name)
def notes(request, database_url):
    """Restores a release's database at `database_url`, and gives the release's notes on it."""
    stored.restore(request.param, database_url)
    # Every lease and wait has ended, whatever this machine's clock says.
    for table, column in WAITS:
        stored.sql(database_url, f"UPDATE {table} SET {column} = 1 WHERE {column} IS NOT NULL")
    return json.loads(gzip.decompress(stored.notes_file(request.param, database_url).read_bytes()))


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", SECRETS["WEBHOOK_SECRET"])
    with StandIn() as server:
        yield server


@pytest.fixture
def settings(notes, database_url, model, webhook):
    model.reply = shop.answer
    return shop.settings(model, webhook, database_url=database_url)


@pytest.fixture
def client(make_client, settings):
    return make_client(**settings)


@pytest.fixture
def cluster(settings, redis_server, tmp_path):
    with Cluster(tmp_path, redis_url=redis_server.url, **settings) as cluster:
        yield cluster
