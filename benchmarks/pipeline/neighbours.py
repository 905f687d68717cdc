"""What one caller can do to a node: another tenant's latency beside a flood, and memory under oversize input."""

import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import quantiles

import httpx2

from benchmarks.pipeline.queueing import WORKER, Samples
from benchmarks.pipeline.stage import Stage
from prebrief.pipeline.admin import keys
from tests.support.nodes import Cluster
from tests.support.servers import eventually, free_port

_QUIET, _FLOOD = 100, 6000
_MEGABYTE = 1_000_000


def flood(stage: Stage) -> Samples:
    samples: Samples = defaultdict(list)
    for _ in range(stage.rounds):
        stage.redis.connect().flushall()
        database = stage.postgres.new_database()
        with stage.running(database, [WORKER]), stage.client(database) as client:
            quiet, loud = client.for_tenant("quiet"), client.for_tenant("loud")
            quiet.import_history(list(stage.events(0, 0, 600)))
            said = stage.events(0, 600, 4 * _QUIET + 2)
            quiet.wait_for_context(quiet.send([next(said), next(said)])[0])
            for name in ("alone", "beside"):
                if name == "beside":
                    loud.send([next(stage.events(number, 0, 1)) for number in range(1, stage.sized(_FLOOD))])
                waits = []
                for _ in range(stage.sized(_QUIET)):
                    time.sleep(0.02)
                    accepted, began = quiet.send([next(said), next(said)])[0], time.perf_counter()
                    quiet.wait_for_context(accepted)
                    waits.append(1000 * (time.perf_counter() - began))
                samples[name].append(quantiles(waits, n=100, method="inclusive")[98])
            if stage.scale == 1 and not loud.status().backlog:
                raise RuntimeError("the flood ended before the measurement did")
    return samples


def oversize(stage: Stage) -> Samples:
    """One `prebrief serve` on SQLite, which is its own worker too."""
    port, folder = free_port(), stage.folder / "oversize"
    folder.mkdir()
    with Cluster(folder, database_url=f"sqlite:///{folder}/oversize.db") as nodes:
        headers = {"Authorization": f"Bearer {keys.create(nodes.client._services, 'default')[1]}"}
        node = nodes.spawn("-m", "prebrief", "serve", "--port", str(port))
        eventually(lambda: "listening" in nodes.logs())
        samples = {}
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}/v1", headers=headers, timeout=300) as http:
            for name, status, events in _inputs(stage):
                for event in events:
                    body = json.dumps({"conversation": name} | event, separators=(",", ":"))
                    answer = http.post("/events", content=body, headers={"Content-Type": "application/json"})
                    if answer.status_code not in status:
                        raise RuntimeError(f"{name}: {answer.status_code} {answer.text[:200]}")
                eventually(lambda: not ((now := nodes.client.status()).backlog or now.open_turns), 600, 0.2)
                peak = Path(f"/proc/{node.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                samples[name] = [int(peak) / 1024]
    return samples


def _inputs(stage: Stage):
    text = " ".join(event["text"] for event in stage.events(0, 0, 26_000))[: 4 * _MEGABYTE - 100]
    yield "An ordinary message", {202}, [{"text": "Hello there."}]
    calls = ({"role": "assistant", "tool_calls": [{}] * (size // 3)} for size in (1_500_000, 15 * _MEGABYTE))
    yield "1.5 and 15 MB of empty tool calls", {413, 422}, calls
    yield "15 MB in `extra`", {413, 422}, [{"role": "assistant", "text": "Hi", "extra": {"a": [{}] * 5 * _MEGABYTE}}]
    yield "40 messages of 4 MB", {202}, ({"text": f"{number} {text}"} for number in range(stage.sized(40)))
