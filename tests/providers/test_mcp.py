import asyncio
import json
import socket
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from mcp import Client as McpClient
from mcp import StdioServerParameters

from prebrief import SettingsError
from prebrief.pipeline.providers.registry import providers_of
from tests.providers.calendar_server import calendar
from tests.providers.samples import ask, beside, reason
from tests.support.servers import eventually

SAFE = {
    "find_events": {"arguments": {"owner": "{user}", "search": "{query}"}, "description": "Meetings and appointments"},
    "forecast": {"description": "Weather, rain and temperature"},
}
SERVE = "import prebrief, prebrief.mcp_server as server; server.serve(prebrief.Client())"


def test_the_official_client_lists_and_calls_every_tool_over_standard_input_and_output(client, sqlite_url):
    days = {"2030-01-05": "We decided to paint the gate green.", "2030-02-05": "The gate needs a new hinge."}
    client.import_history([ask(text, "4711", at=f"{day}T10:00:00Z") for day, text in days.items()])
    environment = {"PREBRIEF_DATABASE_URL": sqlite_url, "PREBRIEF_OFFLINE": "1"}
    called = set()

    async def talk():
        async with McpClient(StdioServerParameters(command=sys.executable, args=["-c", SERVE], env=environment)) as mcp:

            async def call(tool, **arguments):
                called.add(tool)
                result = await mcp.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            found = await call("recall_past_conversation", conversation="4711", query="the gate", until="2030-01-05")
            assert [each["text"] for each in found["messages"]] == [days["2030-01-05"]]
            fact = await call("remember_fact", user="4711", text="Allergic to nuts", pinned=True)
            assert fact["id"] in [each["id"] for each in (await call("list_facts", user="4711"))["facts"]]
            context = await call("preview_context", conversation="4711", user="4711", text="Lunch?", budget=500)
            assert "Allergic to nuts" in context["request"]["messages"][-1]["content"]
            assert await call("forget_fact", user="4711", fact=fact["id"]) == {"forgotten": fact["id"]}
            items = [{"text": "Use SQLite.", "kind": "decisions"}, {"text": "Old talk. " * 500, "tier": 3}]
            package = await call("pack_context", items=items, purpose="design", budget=100)
            assert "Use SQLite." in package["text"]
            assert package["tokens"] <= 100
            assert "green" in (await call("handoff", conversation="4711"))["text"]
            assert "no result with that handle" in await call("read_result", conversation="4711", handle="r9")
            assert called == {tool.name for tool in (await mcp.list_tools()).tools}

            assert "poetry" in await call("pack_context", items=items, purpose="poetry")
            assert 'no conversation "x"' in await call("recall_past_conversation", conversation="x", query="gate")

    asyncio.run(talk())
    assert "Allergic to nuts" not in [fact.text for fact in client.facts.list("4711")]


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").touch()
    return tmp_path / "notes"


@pytest.fixture
def calendar_url(notes):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(calendar(notes).streamable_http_app(), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join(10)


@pytest.fixture
def connected(make_client):
    clients = []

    def make(options, policy=None, **settings):
        provider = {"use": "mcp", "timeout": 90, "options": {"safe_to_repeat": SAFE} | options}
        clients.append(make_client(policy={"providers": {"calendar": provider}} | (policy or {}), **settings))
        return clients[-1]

    yield make
    for client in clients:
        providers_of(client.settings.policy)[-1].provider.connection.close()


def test_a_program_is_called_only_for_allowed_tools_and_is_started_again_when_it_dies(connected, notes):
    client = connected({"command": [sys.executable, str(Path(__file__).with_name("calendar_server.py")), str(notes)]})
    (context,) = client.run([ask("today", user="ana")], inline=True)
    assert "[find_events]\nDentist at nine for ana (today)" in beside(context)
    assert context.degraded == ["calendar.forecast"]
    assert client.replay.verify().matched == 1
    assert sorted(notes.read_text().split()) == ["find_events", "forecast"]
    assert client.preview(ask("crash", user="ana")).degraded == ["calendar"]
    assert "Dentist" in beside(client.preview(ask("again", user="ana")))


def test_the_rules_call_only_the_tool_that_the_message_is_about(calendar_url, connected, notes):
    client = connected({"url": calendar_url}, {"strategy": "focused"})
    assert "Dentist" in beside(client.preview(ask("Do I have any appointments?")))
    assert client.preview(ask("Thanks!")).decision["calls"] == []
    assert notes.read_text().split() == ["find_events"]
    assert "no forecast today" in reason(client.preview(ask("Will it rain?")), "calendar")


def test_a_model_words_the_query_but_cannot_choose_another_tool_or_owner(calendar_url, connected, notes, model):
    calls = [
        {"provider": "calendar", "tool": "delete_events"},
        {"provider": "calendar", "tool": "find_events", "query": "{user} dentist", "arguments": {"owner": "bo"}},
    ]
    choice = {"reasoning": "", "kind": "answer", "providers": [], "persona": "core", "history": 2, "calls": calls}
    model.script(json.dumps(choice))
    policy = {"strategy": "focused", "focus": {"decider": "model", "deadline": 30}}
    context = connected({"url": calendar_url}, policy, llm=model.settings()).preview(ask("Teeth?", user="ana"))
    assert "for ana ({user} dentist)" in beside(context)
    assert notes.read_text().split() == ["find_events"]


def test_a_server_with_no_allow_list_is_refused(make_client):
    client = make_client(policy={"providers": {"mcp": {"options": {"command": ["calendar"]}}}})
    with pytest.raises(SettingsError, match='option "safe_to_repeat" is required'):
        client.preview(ask("Hi"))
