"""The gateway beside LiteLLM's proxy, which remembers nothing: time to the first token, and CPU for each chunk."""

import asyncio
import os
import secrets
import socket
from collections import defaultdict

import numpy
import psutil
import yaml

from benchmarks.gateway.caller import Caller
from benchmarks.gateway.model import order
from benchmarks.pipeline.queueing import HISTORY, Samples
from benchmarks.pipeline.stage import ROOT, Stage, cpu_seconds
from prebrief.pipeline.admin import keys
from tests.support.nodes import Cluster
from tests.support.servers import eventually, free_port

_USERS, _REQUESTS = 4, 100
_STREAMS, _CHUNKS = 20, 500
# What its page on production advises. The last keeps it from fetching a price list.
_ENVIRONMENT = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def measure(stage: Stage) -> Samples:
    samples: Samples = defaultdict(list)
    model, own, other, secret = free_port(), free_port(), free_port(), f"sk-{secrets.token_hex(16)}"
    llm = {"base_url": f"http://127.0.0.1:{model}/v1", "model": "stand-in"}
    stage.redis.connect().flushall()
    with Cluster(stage.folder, llm=llm, database_url=stage.postgres.new_database(), redis_url=stage.redis.url) as nodes:
        key = keys.create(nodes.client._services, "default")[1]
        nodes.spawn("-m", "benchmarks.gateway.model", str(model))
        processes = {
            "gateway": [nodes.spawn("-m", "prebrief", "serve", "--port", str(own)), nodes.start()],
            "LiteLLM": [_litellm(nodes, llm["base_url"], other, secret)],
        }
        eventually(lambda: all(map(_listens, (model, own, other))), 180, 0.2)
        ways = {
            "direct": (model, "/v1/chat/completions", ""),
            "gateway": (own, "/openai/v1/chat/completions", key),
            "LiteLLM": (other, "/v1/chat/completions", secret),
        }
        for number in range(stage.rounds):
            waits = asyncio.run(_first_tokens(stage, ways, number))
            for name, own_processes in processes.items():
                added = numpy.percentile(waits[name], [50, 99]) - numpy.percentile(waits["direct"], [50, 99])
                samples[f"{name} p50"].append(1000 * added[0])
                samples[f"{name} p99"].append(1000 * added[1])
                working = [psutil.Process(each.pid) for each in own_processes]
                before = cpu_seconds(working)
                chunks = sum(asyncio.run(_many_chunks(stage, ways[name], number)))
                samples[f"{name} chunks"].append(chunks / (cpu_seconds(working) - before))
    return samples


def _litellm(nodes: Cluster, base_url: str, port: int, secret: str):
    model = {"model": "openai/stand-in", "api_base": base_url, "api_key": "none"}
    settings = {
        "model_list": [{"model_name": "stand-in", "litellm_params": model}],
        "general_settings": {"master_key": secret, "disable_error_logs": True},
        "litellm_settings": {"request_timeout": 600, "set_verbose": False, "json_logs": True, "telemetry": False},
    }
    (config := nodes.folder / "litellm.yaml").write_text(yaml.safe_dump(settings))
    nodes.environment |= _ENVIRONMENT
    program = os.environ.get("LITELLM", str(ROOT / ".venv/litellm/bin/litellm"))
    options = ("--config", str(config), "--host", "127.0.0.1", "--port", str(port), "--num_workers", "1")
    return nodes.spawn("-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", program, *options)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def _ask(caller: Caller, user: str, history: list, name: str, tokens: int, text: str = "", gap: int = 0):
    asked = {"role": "user", "content": f"{text} {order(name, tokens, gap)}"}
    stream = await caller.ask(user, [*history, asked])
    if not stream.is_whole(name, tokens):
        raise RuntimeError(f"a stream was not whole: {stream.ending}")
    return stream, [asked, {"role": "assistant", "content": stream.text}]


async def _first_tokens(stage: Stage, ways: dict, round_number: int) -> Samples:
    """Each user's first request brings the history, and is not timed."""
    waits: Samples = defaultdict(list)
    callers = {name: await Caller(*way).__aenter__() for name, way in ways.items()}
    for user in range(round_number * _USERS, (round_number + 1) * _USERS):
        history = [{"role": each["role"], "content": each["text"]} for each in stage.events(user, 0, HISTORY)]
        for number, event in enumerate(stage.events(user, HISTORY, 1 + stage.sized(_REQUESTS // _USERS))):
            exchanges = {}
            for name, caller in callers.items():
                # What one proxy does after its answer must not count against the other.
                await asyncio.sleep(0.05)
                stream, exchanges[name] = await _ask(caller, f"u{user}", history, f"n{number}", 3, event["text"])
                waits[name] += [stream.read_at[0] - stream.asked_at] * bool(number)
            history += exchanges["gateway"]
    for caller in callers.values():
        await caller.__aexit__()
    return waits


async def _many_chunks(stage: Stage, way: tuple, round_number: int) -> list[int]:
    async def one(name: str) -> int:
        async with Caller(*way) as caller:
            return len((await _ask(caller, name, [], name, stage.sized(_CHUNKS), gap=5))[0].tokens)

    return await asyncio.gather(*(one(f"r{round_number}s{number}") for number in range(_STREAMS)))
