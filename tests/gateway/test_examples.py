"""The programs in examples/, against the real frameworks."""

import json
import os
import runpy
from importlib import import_module
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.support.assistant import MODELS
from tests.support.model_server import Reply
from tests.support.nodes import as_toml

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
AGENTS = {"langchain_agent": "langchain_openai", "pydantic_ai_agent": "pydantic_ai", "openai_agents": "agents"}


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_", "LOGFIRE_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.mark.parametrize(
    ("example", "upstream"),
    [
        ("langchain_agent", "chat"),
        ("langchain_agent", "anthropic"),
        ("pydantic_ai_agent", "anthropic"),
        ("pydantic_ai_agent", "responses"),
        ("openai_agents", "responses"),
        ("openai_agents", "chat"),
    ],
)
def test_an_agent_uses_its_tool_and_the_log_holds_each_message_once(
    make_gateway, model, key_for, monkeypatch, capsys, example, upstream
):
    (import_module if os.environ.get("CI") else pytest.importorskip)(AGENTS[example])
    gateway = make_gateway(upstream)
    monkeypatch.setenv("MODEL", gateway.model)
    monkeypatch.setenv("GATEWAY", gateway.address)
    monkeypatch.setenv("GATEWAY_KEY", key_for(gateway.client, "default")["Authorization"].removeprefix("Bearer "))
    model.script(Reply("", tool_calls=[("order_status", {"number": 1042})]), "It is on its way.", "On Friday.")

    runpy.run_path(str(EXAMPLES / f"{example}.py"))

    assert capsys.readouterr().out == "It is on its way.\nOn Friday.\n"
    log = [record for record in gateway.client.export() if "role" in record]
    assert [(each["role"], each.get("text") or "") for each in log] == [
        ("user", "Where is order 1042?"),
        ("assistant", ""),
        ("tool", "Order 1042 left the warehouse today."),
        ("assistant", "It is on its way."),
        ("user", "When will it arrive?"),
        ("assistant", "On Friday."),
    ]
    assert len({each["conversation"] for each in log}) == 1 and log[0]["user"] == "ana"
    assert [call.body["stream"] for call in model.calls] == [True] * 3 and not model.refused
    assert "You work in a bike shop." in model.calls[-1].system


def test_the_fastapi_app_streams_each_reply_and_logs_it_once(model, make_client, sqlite_url):
    llm = {"base_url": model.base_url, "model": MODELS["chat"][1]}
    Path("prebrief.toml").write_text(f"database_url = {as_toml(sqlite_url)}\nllm = {as_toml(llm)}\n")
    talk = {"I live in Porto.": "Then our shop by the river is the nearest.", "Is it open?": "Yes, until seven."}
    model.script(*talk.values())

    with TestClient(runpy.run_path(str(EXAMPLES / "fastapi_streaming.py"))["app"]) as web:
        for question, answer in talk.items():
            stream = web.post("/chats/c1", json={"user": "ana", "text": question}).text
            *pieces, last = [event.split("\ndata: ") for event in stream.strip().split("\n\n")]
            assert "".join(json.loads(data) for _, data in pieces) == answer
            assert last[0] == "event: done"

    logged = [record["text"] for record in make_client().export() if "role" in record]
    assert logged == [text for exchange in talk.items() for text in exchange]
