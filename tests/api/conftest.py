import threading
from contextlib import ExitStack

import pytest
import uvicorn
from fastapi.testclient import TestClient

from prebrief.api import create_app
from prebrief.pipeline.admin import keys
from tests.support.servers import eventually


@pytest.fixture
def serving():
    """Gives an HTTP client of a prebrief client's application, in this process."""
    with ExitStack() as stack:
        yield lambda own, **options: stack.enter_context(
            TestClient(create_app(own), base_url="http://127.0.0.1", **options)
        )


@pytest.fixture
def http(serving, client):
    return serving(client)


@pytest.fixture
def listening():
    """Gives the address of a prebrief client's application, on a real socket."""
    with ExitStack() as stack:

        def start(client):
            server = uvicorn.Server(uvicorn.Config(create_app(client), port=0, log_config=None, access_log=False))
            thread = threading.Thread(target=server.run, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.started)
            return f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"

        yield start


@pytest.fixture
def key_for():
    """Gives the headers that carry a new key."""

    def make(client, tenant, *scopes):
        return {"Authorization": f"Bearer {keys.create(client._services, tenant, scopes or ['ingest', 'read'])[1]}"}

    return make
