"""The compose file's own commands, run as processes with loopback addresses in place of its hosts."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.support.nodes import ROOT, Cluster
from tests.support.servers import eventually, free_port, program

pytestmark = pytest.mark.slow
SERVICES = yaml.safe_load((ROOT / "deploy/compose.yml").read_text())["services"]


def test_the_image_is_given_all_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    given = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    folders = {path.partition("/")[0] for path in project["tool"]["hatch"]["build"]["only-include"]}
    assert {"pyproject.toml", "constraints.txt", project["project"]["readme"], *folders} <= given


def test_the_services_pass_their_health_checks_and_build_a_context(tmp_path, redis_server, postgres_server):
    port, settings = free_port(), tomllib.loads((ROOT / "deploy/prebrief.toml").read_text())
    local = {"0.0.0.0": "127.0.0.1", "8000": port, "6379": redis_server.port, "5432": postgres_server.port, "$$": "$"}

    def here(words):
        for there, own in local.items():
            words = [word.replace(there, str(own)) for word in words]
        return words

    def is_healthy(service):
        kind, *words = here(SERVICES[service]["healthcheck"]["test"])
        folders = [Path(sys.executable).parent, Path(program("postgres")).parent, os.environ["PATH"]]
        environment = cluster.environment | {"PATH": os.pathsep.join(map(str, folders)), "no_proxy": "127.0.0.1"}
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    with Cluster(
        tmp_path, database_url=postgres_server.new_database(), redis_url=redis_server.url, **settings
    ) as cluster:
        assert [is_healthy(service) for service in ("redis", "postgres", "api", "worker")] == [True, True, False, False]
        creating = [sys.executable, "-m", "prebrief", "keys", "create", "--tenant", "default"]
        key = subprocess.run(creating, env=cluster.environment, capture_output=True, text=True).stdout.strip()
        api = cluster.spawn("-m", "prebrief", *here(SERVICES["api"]["command"]))
        worker = cluster.start("-m", "prebrief", *SERVICES["worker"]["command"])
        eventually(lambda: "listening on" in cluster.logs())
        assert is_healthy("api") and is_healthy("worker")

        headers = {"authorization": f"Bearer {key}"}
        with httpx2.Client(
            base_url=f"http://127.0.0.1:{port}/v1", headers=headers, timeout=90, trust_env=False
        ) as http:
            assert http.post("/events", json={"conversation": "a", "text": "Hello"}).status_code == 202
            (context,) = http.post("/claims", json={"timeout": 60}).json()["items"]
        assert context["counter"] == "o200k_base"

        for process in (api, worker):
            process.terminate()
        assert (api.wait(60), worker.wait(60)) == (0, 0)
