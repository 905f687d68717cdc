"""`chat` and `doctor`, against a model server on loopback."""

import json

import pytest

from tests.support.assistant import MODELS, tool
from tests.support.model_server import Failure, Reply
from tests.support.servers import eventually, free_port


@pytest.fixture
def llm(cli, model):
    table = f'[llm]\nmodel = "test-model"\nbase_url = "{model.base_url}"\n'
    cli.configure(table)
    return table


def findings(cli, *flags, status=0):
    done = cli("doctor", "--json", *flags)
    assert done.status == status, done.out
    return {each["check"]: (each["status"], each["detail"]) for each in done.lines}


def test_chat_needs_a_model(cli):
    assert "[llm]" in cli.refusal("chat")


def test_chat_answers_explains_and_remembers_next_time(cli, model, llm):
    model.script(Reply("Hello [bold]Ana\x1b[2J"))
    shown = cli.ok("chat", stdin="I live in Porto\n\n/show\n/quit\nnever sent\n").out

    assert shown.startswith("Hello [bold]Ana\\x1b[2J\n")
    assert "the new message" in shown
    assert [reply["text"] for reply in cli.json("chat", stdin="Where do I live?\n")] == ["Noted."]
    assert len(model.calls) == 2
    assert "Porto" in str(model.calls[1].body)
    assert "Reply: Noted." in cli.ok("show").out


def test_in_chat_the_user_stands_in_for_tools(cli, model, llm):
    model.script(Reply(tool_calls=(("stock", {"part": "chain"}),)), Reply("Three are left."))

    assert cli.ok("chat", stdin="Any chains?\n3 in stock\n").out == "Three are left.\n"
    assert model.calls[1].answers_a_tool
    assert model.calls[1].last_text == "3 in stock"


def test_chat_goes_on_after_a_failed_turn_and_then_exits_1(cli, model, llm):
    model.script(Failure(400, {"error": {"message": "Bad request"}}))
    done = cli("chat", stdin="first\nsecond\n")

    assert (done.status, done.out) == (1, "Noted.\n")
    assert "Error: Turn" in done.err


def test_chat_says_so_when_the_running_worker_makes_no_replies(cli, client, llm):
    with client.workers():
        eventually(lambda: client.status().workers)
        assert client.status().workers[0].id in cli.ok("status").out
        assert 'reply = "llm"' in cli.refusal("chat", stdin="Hello\n")


def test_doctor_passes_a_fresh_installation_and_makes_nothing(cli, tmp_path):
    found = findings(cli)

    assert {status for status, _ in found.values()} == {"ok", "skipped"}
    assert found["vocabulary"] == ("ok", "o200k_base")
    assert "o200k_base" in cli.ok("doctor").out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("toml", "check", "named"),
    [
        ("[policy]\nbugdet = 4", "settings", "bugdet"),
        ("[policy]\nbudget = 5", "context", "the budget is 5"),
        ('[policy.providers.crm]\nuse = "absent_module:Crm"', "providers", "absent_module"),
        ('[policy.recall]\nembedder = "absent_module:embed"', "embedder", "absent_module"),
        ('database_url = "sqlite:///absent/x.db"', "database", "absent"),
        ('database_url = "sqlite:///prebrief.toml"', "database", "not a database"),
        ('database_url = "postgresql://u:hunter2@127.0.0.1:{port}/x"', "database", "PREBRIEF_DATABASE_URL"),
        ('redis_url = "redis://:hunter2@127.0.0.1:{port}"', "redis", "PREBRIEF_REDIS_URL"),
        ('[llm]\nmodel = "m"\nbase_url = "http://127.0.0.1:{port}/v1"', "model", "base_url"),
        ('[channels.slack]\nkind = "slack"\ntoken_env = "UNSET_A"\nsecret_env = "UNSET_B"', "channels", "UNSET_"),
    ],
)
def test_doctor_names_what_is_broken_and_exits_1(cli, toml, check, named):
    cli.configure(toml.format(port=free_port()))
    found = findings(cli, status=1)

    assert found[check][0] == "failed"
    assert named in found[check][1]
    assert "hunter2" not in str(found)


def test_doctor_reaches_postgres_redis_and_the_model(cli, model, llm, postgres_url, redis_server):
    cli.configure(f'database_url = "{postgres_url}"\nredis_url = "{redis_server.url}"\n{llm}')

    assert findings(cli, "--no-call-model")["model"][0] == "skipped"
    assert not model.calls
    found = findings(cli)
    assert [found[check][0] for check in ("database", "redis", "workers", "model")] == ["ok"] * 4
    assert "no turn yet" in cli.refusal("show")


def test_doctor_warns_when_reported_usage_exceeds_our_count(cli, model, llm):
    model.script(Reply("Fine.", input_tokens=10))
    cli.ok("chat", stdin="one\n")
    assert findings(cli, "--no-call-model")["usage"][0] == "ok"

    model.script(Reply("Fine.", input_tokens=9000), Reply("ok", input_tokens=9000))
    cli.ok("chat", stdin="two\n")
    found = findings(cli)

    assert found["usage"][0] == found["model"][0] == "warning"
    assert "1 of 2 recent calls" in found["usage"][1]
    assert "margin_factor" in found["usage"][1]


@pytest.fixture
def declare(cli, model, tmp_path):
    """Writes settings with one tool, and a table for each model. `top` is the lines before the tables."""
    (tmp_path / "tools.json").write_text(json.dumps([tool("refund")]))

    def write(top='reply = "llm"', **models):
        lines = [top, '[policy]\ntools = "tools.json"']
        for name, settings in models.items():
            lines += ["[llm]" if name == "llm" else f"[models.{name}]", f'base_url = "{model.base_url}"']
            lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        cli.configure("\n".join(lines))

    return write


def test_doctor_fails_on_tools_that_need_responses_and_passes_once_they_have_it(cli, declare):
    declare(llm={"model": "gpt-6.2-sol"})
    status, detail = findings(cli, status=1)["model"]
    assert status == "failed" and 'api = "responses" in [llm]' in detail

    declare(llm={"model": "gpt-6.2-sol", "api": "responses"})
    assert findings(cli)["model"][0] != "failed"


@pytest.mark.parametrize("name", ["responses", "anthropic", "deepseek", "gemini"])
@pytest.mark.parametrize("obeys", [True, False])
def test_doctor_goes_through_a_tool_round_on_each_api(cli, model, declare, name, obeys):
    declare(llm={"api": MODELS[name][0], "model": MODELS[name][1]})
    model.script(
        Reply(tool_calls=[("refund", {})] * 2 * obeys, text="Well.", input_tokens=9), Reply("ok", input_tokens=9)
    )

    status, detail = findings(cli)["model"]
    assert status == "ok" and "2 tools, and a tool's result" in detail
    assert [(call.tool_names[0], call.answers_a_tool) for call in model.calls] == [("refund", False), ("refund", True)]
    if obeys and name != "gemini":
        assert any(block.kind == "thinking" for block in model.calls[1].blocks)


def test_doctor_tries_a_fallback_with_the_tools_and_a_side_model_without(cli, model, declare):
    llm = {"model": "main", "fallback": "backup", "side_model": "cheap"}
    declare(llm=llm, backup={"model": "gpt-6.2-sol"}, cheap={"model": "gpt-6-luna"})
    found = findings(cli, status=1)

    assert found["model backup"][0] == "failed" and 'api = "responses" in [models.backup]' in found["model backup"][1]
    assert found["model cheap"][0] == "ok"
    assert [call.tool_names for call in model.calls if call.body["model"] == "gpt-6-luna"] == [[]]


def test_doctor_sends_no_tools_to_a_model_that_only_finds_facts(cli, model, declare):
    declare('reply = "external"', llm={"model": "gpt-6-luna", "extract_facts": True})
    assert findings(cli)["model"][0] == "ok" and model.received == 1


def test_doctor_names_the_table_that_holds_a_fallbacks_margin(cli, model, declare):
    declare(llm={"model": "main", "fallback": "backup"}, backup={"model": "other"})
    model.reply = lambda call: Reply("ok", input_tokens=9000)
    assert "margin_tokens in [models.backup]" in findings(cli)["model backup"][1]


def test_doctor_fills_a_batch_for_an_embeddings_endpoint_that_takes_sixteen_inputs(cli, model):
    cli.configure(f'[policy.recall]\nembedder = "openai"\nendpoint = {{ base_url = "{model.base_url}", model = "e" }}')
    model.most_inputs = 0
    assert findings(cli, status=1)["embedder"][0] == "failed"
    model.most_inputs = 16
    found = findings(cli)
    assert found["embedder"] == ("ok", "openai, 64 dimensions") and found["context"][0] == "ok"
    assert [len(texts) for texts in model.embedded[:2]] == [16, 16]


def test_chat_prints_a_reply_as_it_is_written_and_says_when_it_begins_again(cli, model, llm):
    def cut_once(call, events):
        yield from list(events)[: 3 if model.received == 1 else None]

    model.on_stream = cut_once
    model.script("It breaks off here.", "Second try.")
    done = cli.ok("chat", stdin="Hello\n")
    assert done.out == "It breaks\nSecond try.\n" and "begins again" in done.err
