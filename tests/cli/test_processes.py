"""What only a real process can show: signals, pipes, imports and several workers."""

import json
import os
import re
import signal
import subprocess
from functools import partial

import httpx2
import pytest

from tests.support.events import exchanges, user
from tests.support.model_server import FAILURES, Reply
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def wait_for_line(stream, words):
    for line in stream:
        if words in line:
            return line
    pytest.fail(f'the process ended before it said "{words}"')


@pytest.fixture
def busy_worker(cli, spawn, model):
    """Starts a worker, and gives it once the model has its call."""

    def start(outcome):
        model.script(outcome)
        cli.configure(f'reply = "llm"\n[llm]\nmodel = "test-model"\nbase_url = "{model.base_url}"')
        cli.ok("send", cli.file([user("My marmot is ill")]))
        worker = spawn("worker")
        model.wait_for_calls(1, seconds=120)
        return worker

    return start


def test_help_imports_nothing_heavy(spawn):
    _, imports = spawn("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()
    packages = set(re.findall(r"\| +(\w+)", imports))

    assert "typer" in packages
    assert not packages & {"pydantic", "sqlalchemy", "celery", "numpy", "rich", "fastapi", "tiktoken"}


def test_sigterm_lets_a_worker_record_the_reply_in_hand(cli, busy_worker):
    worker = busy_worker(Reply("See a vet.", delay=2))
    worker.terminate()
    out, logged = worker.communicate()

    assert (worker.returncode, out) == (0, "")
    assert cli.json("export")[-1]["text"] == "See a vet."
    assert len(re.findall(r"context turn=\w+ messages=1 tokens=\d+ .*facts=\d+ .*verbosity=", logged)) == 1
    assert "marmot" not in logged
    assert cli.json("status")[0]["workers"] == []


def test_a_second_signal_stops_a_worker_at_once_and_the_turn_stays_open(cli, busy_worker):
    worker = busy_worker(FAILURES["hang"])
    worker.send_signal(signal.SIGINT)
    wait_for_line(worker.stderr, "draining")
    worker.send_signal(signal.SIGINT)

    assert worker.wait() == 130
    assert cli.json("status")[0]["open_turns"] == 1


def test_run_gives_the_same_requests_embedded_inline_and_through_two_workers(cli, spawn, redis_server, monkeypatch):
    facts = [user("I live in Porto", name, at="2026-03-02T08:00Z") for name in "ab"]
    file = cli.file(facts + exchanges(20, size=30, conversation="a") + exchanges(20, size=20, conversation="b"))

    def requests(database, *flags):
        monkeypatch.setenv("PREBRIEF_DATABASE_URL", f"sqlite:///{database}.db")
        return [json.dumps(context["request"]) for context in cli.json("run", file, "--budget", 500, *flags)]

    embedded, inline = requests("embedded"), requests("inline", "--inline")
    monkeypatch.setenv("PREBRIEF_DATABASE_URL", "sqlite:///shared.db")
    monkeypatch.setenv("PREBRIEF_REDIS_URL", redis_server.url)
    workers = [spawn("worker"), spawn("worker")]
    for worker in workers:
        wait_for_line(worker.stderr, "worker ready")
    shared = requests("shared")
    for worker in workers:
        worker.terminate()

    assert len(embedded) == 42
    assert embedded == inline == shared
    assert sum(worker.stderr.read().count("context turn=") for worker in workers) == 42


def test_a_closed_pipe_gets_one_line_and_no_traceback(cli, spawn):
    cli.ok("import", cli.file([user("é " * 100_000), user("more")]))
    export = spawn("export", env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert "é" in export.stdout.read(100)
    export.stdout.close()

    assert export.stderr.read() == "Stopped, because the output was closed.\n"
    assert export.wait() == 141


def test_ctrl_c_gets_one_line_and_leaves_no_temporary_file(spawn, tmp_path):
    # Tests that run as a shell's background job ignore the signal, and so would their children.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run = spawn("run", "-", stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}, preexec_fn=heed)
    eventually(lambda: list(tmp_path.glob("prebrief-*/input")))
    run.send_signal(signal.SIGINT)

    assert run.stderr.read() == "Interrupted.\n"
    assert run.wait() == 130
    assert not list(tmp_path.iterdir())


def test_mcp_answers_on_standard_output_and_ends_with_its_input(spawn):
    server = spawn("mcp", stdin=subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=server.stdin, flush=True
    )

    assert "tools" in json.loads(server.stdout.readline())["result"]["capabilities"]
    assert server.communicate() == ("", "")
    assert server.returncode == 0


def test_the_demo_serves_its_data_until_it_is_stopped(spawn, tmp_path):
    served = spawn("demo", "--serve", env=os.environ | {"TMPDIR": str(tmp_path)})
    address = re.search(r"http://\S+", wait_for_line(served.stderr, "The inspector is at"))[0]

    with httpx2.Client(base_url=address, trust_env=False, follow_redirects=True, timeout=60) as web:
        assert web.get("v1/turns", params={"conversation": "loire-tour"}).json()["items"]
        assert "text/html" in web.get("").raise_for_status().headers["content-type"]
    served.terminate()

    assert served.wait() == 0
    assert not list(tmp_path.iterdir())
