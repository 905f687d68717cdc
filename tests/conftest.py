import os
from contextlib import ExitStack

import pytest

from prebrief import Client, Settings
from tests.support.model_server import ModelServer
from tests.support.servers import MissingProgramError, PostgresServer, RedisServer


def needing(make):
    """A missing program skips a test, except in CI, where it fails it."""
    try:
        return make()
    except MissingProgramError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def pytest_collection_modifyitems(items):
    """These mostly wait on other processes. Started last, they would run on alone."""
    items.sort(key=lambda item: item.path.parent.name != "workers")


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PREBRIEF_") and not name.startswith("PREBRIEF_TEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREBRIEF_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres_server():
    with needing(PostgresServer) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """Runs a test on both databases."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def redis_server():
    with needing(RedisServer) as server:
        yield server


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def make_client(sqlite_url):
    """Clients on the test's SQLite file, unless `database_url` is given. Other arguments are settings."""
    with ExitStack() as stack:

        def make(tenant="default", **settings):
            settings = Settings.model_validate({"database_url": sqlite_url, "offline": True} | settings)
            return stack.enter_context(Client(settings, tenant=tenant))

        yield make


@pytest.fixture
def client(make_client):
    return make_client()
