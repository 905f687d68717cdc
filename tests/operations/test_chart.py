"""The Helm chart: rendered, checked against Kubernetes's schemas, and its containers run as local processes."""

import json
import signal
import subprocess
from contextlib import suppress

import httpx2
import kubernetes_validate
import pytest
import yaml

from tests.conftest import needing
from tests.support.nodes import ROOT, Cluster
from tests.support.servers import eventually, free_port, program


def rendered(*settings):
    command = [needing(lambda: program("helm")), "template", "shop", ROOT / "deploy/helm/prebrief"]
    text = subprocess.check_output([*command, *(f"--set={each}" for each in settings)])
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def test_every_object_is_valid_and_every_pod_is_locked_down():
    objects = rendered("worker.autoscaling.enabled=true")
    for each in objects.values():
        kubernetes_validate.validate(each, "1.33", strict=True)
    pods = [each["spec"]["template"]["spec"] for (kind, _), each in objects.items() if kind in ("Deployment", "Job")]
    assert len(pods) == 3 and "replicas" not in objects["Deployment", "shop-worker"]["spec"]
    for pod in pods:
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_a_tag_that_yaml_read_as_a_number_is_refused(tmp_path):
    (values := tmp_path / "values.yaml").write_text("image: {tag: 1.10}")
    command = [needing(lambda: program("helm")), "template", "shop", ROOT / "deploy/helm/prebrief", "-f", values]
    assert "Put image.tag in quotes" in subprocess.run(command, capture_output=True, text=True).stderr
    assert '"prebrief:20261231"' in json.dumps(rendered("image.tag=20261231")["Job", "shop-migrate"])


@pytest.mark.slow
def test_its_commands_probes_and_environment_work(tmp_path, postgres_url, redis_server):
    port, key = free_port(), "k" * 40
    objects = rendered(f"server.port={port}", f"worker.probePort={free_port()}", "worker.autoscaling.enabled=true")
    (tmp_path / "mounted.toml").write_text(objects["ConfigMap", "shop-settings"]["data"]["prebrief.toml"])
    secret = {"PREBRIEF_DATABASE_URL": postgres_url, "PREBRIEF_REDIS_URL": redis_server.url, "OPERATOR_KEY": key}

    def status(address):
        with suppress(httpx2.TransportError):
            return httpx2.get(address).status_code

    with Cluster(tmp_path, database_url=f"sqlite:///{tmp_path}/unused.db") as cluster:
        outside = {name: value for name, value in cluster.environment.items() if name != "PREBRIEF_CONFIG"}

        def run(kind, name):
            (container,) = objects[kind, name]["spec"]["template"]["spec"]["containers"]
            mounted = {each["name"]: str(tmp_path / "mounted.toml") for each in container.get("env", ())}
            cluster.environment = outside | secret | mounted
            process = cluster.spawn("-m", "prebrief", *container["args"])
            for probe in (own["httpGet"] for field, own in container.items() if field.endswith("Probe")):
                address = f"http://127.0.0.1:{container['ports'][0]['containerPort']}{probe['path']}"
                eventually(lambda: status(address) == 200, pause=0.2)  # noqa: B023
            return process

        assert [run("Job", "shop-migrate").wait(60) for _ in range(2)] == [0, 0]
        nodes = [run("Deployment", "shop-server"), run("Deployment", "shop-worker")]
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}) as http:
            posted = http.post("/v1/events?wait=context", json={"conversation": "c", "text": "Hello"}, timeout=60)
            assert posted.json()["context"]["tokens"]
            scaling = objects["HorizontalPodAutoscaler", "shop-worker"]["spec"]["metrics"][0]["external"]
            assert f"\n{scaling['metric']['name']} " in http.get("/metrics").text
        for node in nodes:
            node.send_signal(signal.SIGTERM)
        assert [node.wait(45) for node in nodes] == [0, 0]
