"""`prebrief serve` as a process: the docs' examples, and the ways in which it ends."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx2
import pytest
import uvicorn

from prebrief import SettingsError
from prebrief.api import create_app, serve
from prebrief.api.server import _Server
from tests.conftest import needing
from tests.support.events import user
from tests.support.nodes import Cluster
from tests.support.servers import eventually, free_port, program

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/how-to/http.md").read_text("utf-8")
NEXT = "-- next example --"


def started(cluster, arguments):
    server = cluster.spawn("-m", *arguments)
    eventually(lambda: server.poll() is not None or "listening" in cluster.logs(), seconds=200, pause=0.1)
    assert server.poll() is None, cluster.logs()
    return server


def shortened(answer, shown):
    """The answer, less the fields that the page leaves out."""
    if isinstance(shown, dict):
        return {name: shortened(answer[name], value) for name, value in shown.items()}
    return [shortened(*pair) for pair in zip(answer, shown, strict=True)] if isinstance(shown, list) else answer


def test_the_pages_examples_give_what_it_shows_and_sigterm_ends_waits_and_the_server(tmp_path, sqlite_url):
    needing(lambda: program("curl"))
    port = free_port()
    blocks = re.findall(r"^```(\w+)[^\n]*\n(.*?)^```$", PAGE.replace("8000", str(port)), re.DOTALL | re.MULTILINE)
    (_, settings), (_, command), *examples = blocks
    steps = {"sh": f"{{}}\necho '{NEXT}'\n", "python": "python - <<'END'\n{}END\n", "json": ""}
    script = "".join(steps[language].format(text) for language, text in examples)

    with Cluster(tmp_path, database_url=sqlite_url, log_format="json", **tomllib.loads(settings)) as cluster:
        server = started(cluster, shlex.split(command.replace("&", "")))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = cluster.environment | {"PATH": path, "no_proxy": "*", "NO_PROXY": "*"}
        output = subprocess.check_output(["sh", "-ec", script + "echo $PREBRIEF_KEY"], env=environment, text=True)
        *answers, key = output.split(NEXT)
        for answer, shown in zip(answers, [json.loads(text) for kind, text in examples if kind == "json"], strict=True):
            assert shortened(json.loads(answer), shown) == shown

        headers = {"Authorization": f"Bearer {key.strip()}"}
        with httpx2.Client(headers=headers, timeout=200, trust_env=False) as http, ThreadPoolExecutor() as pool:
            address = f"http://127.0.0.1:{port}/v1/events?wait=reply&timeout=300"
            waiting = pool.submit(http.post, address, json=user("Hello", "last"))
            eventually(lambda: list(cluster.client.turns("last")))
            server.terminate()
            assert (waiting.result().status_code, waiting.result().json()["timed_out"]) == (202, True)
        assert server.wait() == 0
        assert not cluster.client.status().workers, "the node did not drain and leave"
        assert {json.loads(line)["level"] for line in cluster.logs().splitlines()} == {"info"}
        assert not re.search(rf"Porto|\bada\b|{key.strip()}", cluster.logs())


def test_every_post_that_got_a_202_is_in_the_log_after_a_kill(tmp_path, postgres_url, redis_server):
    port, numbers, accepted = free_port(), count(), []

    def post_until_refused():
        with httpx2.Client(trust_env=False, timeout=60) as http, suppress(httpx2.TransportError):
            for number in numbers:
                answer = http.post(f"http://127.0.0.1:{port}/v1/events", json=user("Hi", f"c{number % 7}", id=number))
                accepted.append(answer.raise_for_status().json()["events"][0]["id"])

    urls = {"database_url": postgres_url, "redis_url": redis_server.url}
    with ThreadPoolExecutor(8) as pool, Cluster(tmp_path, **urls) as cluster:
        server = started(cluster, ["prebrief", "serve", "--port", str(port)])
        posting = [pool.submit(post_until_refused) for _ in range(8)]
        eventually(lambda: len(accepted) >= 100)
        cluster.kill(server)
        for each in posting:
            each.result()
        assert set(accepted) <= {event["id"] for event in cluster.client.export()}
        assert not cluster.rows("SELECT 1 FROM turns"), "with a Redis URL, the server runs no workers"


def test_a_port_that_is_taken_gets_a_clear_error(client):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingsError, match="another host or port"):
        serve(client, port=taken.getsockname()[1])


def test_a_server_with_no_workers_forgets_what_another_process_erased(make_client, redis_server):
    client, other = make_client(redis_url=redis_server.url), make_client()
    client.import_history([user("A walrus", "a")])
    client.preview(user("And now?", "a"))
    app = create_app(client)
    server = _Server(uvicorn.Config(app, port=0, lifespan="off", log_config=None), app.state.runtime)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(server.run)
        try:
            assert "walrus" in repr(client._services.cache._entries)
            other.erase(user="a")
            eventually(lambda: not client._services.cache.size)
        finally:
            server.should_exit = True
