import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from prebrief.pipeline.providers import folder, loading, registry
from tests.providers import samples


@pytest.fixture(autouse=True)
def _fresh_providers(monkeypatch):
    monkeypatch.setattr(registry, "_bound", {})
    monkeypatch.setattr(folder, "LOOK_EVERY_SECONDS", 0)
    samples.Counts.calls.clear()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the import path, for packages that a test installs."""
    target = tmp_path / "site"
    target.mkdir()
    monkeypatch.syspath_prepend(target)
    loading.installed.cache_clear()
    yield target
    loading.installed.cache_clear()


@pytest.fixture
def handbook(tmp_path):
    return {"knowledge": {"options": {"folder": samples.write(tmp_path / "handbook", samples.HANDBOOK)}}}


@pytest.fixture
def service():
    """A JSON service on loopback. Set `status`, `body` and `headers`; read `calls`."""
    state = SimpleNamespace(status=200, body={"plan": "gold"}, headers={}, calls=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            state.calls.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            raw = state.body if isinstance(state.body, bytes) else json.dumps(state.body).encode()
            self.send_response(state.status)
            for name, value in {"content-length": str(len(raw)), **state.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(raw)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_address[1]}"
        yield state
        server.shutdown()
