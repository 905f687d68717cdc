import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from prebrief import Provider
from prebrief.pipeline.store import metrics
from prebrief.pipeline.telemetry.metrics import merge
from tests.conftest import needing
from tests.support.events import exchanges, user
from tests.support.model_server import Reply
from tests.support.servers import eventually, program

ROOT = Path(__file__).parents[2]


class Broken(Provider):
    name = "crm"

    def build(self, turn):
        raise RuntimeError


def scraped(http):
    return {
        "|".join([sample.name.removeprefix("prebrief_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }


def counters(samples):
    return {name: value for name, value in samples.items() if re.search("_(total|sum|count|bucket)", name)}


def test_a_server_that_did_none_of_the_work_reports_it_all_even_after_erasure(
    make_client, serving, database_url, model, monkeypatch
):
    monkeypatch.setattr("prebrief.Broken", Broken, raising=False)
    policy = {"budget": 600, "providers": {"crm": {"use": "prebrief:Broken"}}}
    working = make_client("acme", database_url=database_url, reply="llm", llm=model.settings("openai"), policy=policy)
    http = serving(make_client(database_url=database_url))
    working.import_history(exchanges(10, size=50))
    sent = working.send([user("Hello")])
    assert (scraped(http)["backlog_events"], scraped(http)["workers|assemble"]) == (1, 0)

    model.script(Reply("Hi", input_tokens=500, cached_tokens=200), 401)
    with working.workers():
        working.wait_for_reply(sent[0])
        working.send(user("Hello", "new"))
        eventually(lambda: model.received == 2 and not working.status().open_turns)
        assert scraped(http)["workers|assemble"] == 1
    seen = scraped(http)
    expected = {
        "backlog_events": 0,
        "dead_letters": len(working.dead_letters.list()),
        "contexts_total|live": 2,
        "truncated_contexts_total": 1,
        "degraded_contexts_total": 2,
        "missing_parts_total|crm": 2,
        "model_replies_total": 1,
        "model_tokens_total|input": 500,
        "model_tokens_total|cache_read": 200,
        "model_errors_total|fatal": 1,
        "stage_seconds_count|model": 1,
        "context_seconds_bucket|+Inf": 2,
    } | {f"stage_seconds_count|{stage}": 2 for stage in ("backlog", "facts", "history", "summary", "join")}
    assert {name: seen[name] for name in expected} == expected
    by_section = sum(value for name, value in seen.items() if name.startswith("context_tokens_total"))
    assert by_section == sum(context.tokens for context in working.turns())

    working.erase(user="c")
    merge(working._services)
    assert counters(scraped(http)) == counters(seen)


def test_totals_never_fall_or_lose_a_count_while_rows_are_added_and_merged(make_client, database_url):
    services = make_client(database_url=database_url)._services

    def totals():
        with services.database.read() as tx:
            return metrics.totals(tx)

    def work(_):
        last = 0
        for _ in range(20):
            with services.database.write() as tx:
                metrics.add(tx, {"n": 1})
            merge(services)
            assert last < (last := totals()[0]["n"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    merge(services)
    assert totals() == ({"n": 80}, 1)


def test_readiness_fails_while_an_event_has_waited_too_long(make_client, serving):
    client = make_client(server={"ready_seconds": 0.05})
    http = serving(client)
    assert http.get("/readyz").status_code == 200
    client.for_tenant("acme").send(user("Hello"))
    eventually(lambda: http.get("/readyz").status_code == 503, pause=0.2)
    assert http.get("/healthz").status_code == 200
    with client.workers():
        eventually(lambda: http.get("/readyz").status_code == 200, pause=0.2)


@pytest.mark.parametrize(
    "command",
    [
        "check rules alerts.yml",
        "test rules alerts_test.yml",
        "check config --syntax-only prometheus.yml",
        "check metrics",
    ],
)
def test_promtool_accepts_the_rules_the_configuration_and_the_metrics(http, client, command):
    list(client.run([user("Hello")], inline=True))
    arguments = [needing(lambda: program("promtool")), *command.split()]
    done = subprocess.run(arguments, input=http.get("/metrics").content, cwd=ROOT / "deploy", capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_the_docs_list_every_metric_and_the_alerts_use_no_other(http):
    def named(text):
        return {name.removesuffix("_bucket") for name in re.findall(r"prebrief_\w+", text)}

    served = set(re.findall(r"# TYPE (\w+)", http.get("/metrics").text))
    assert named((ROOT / "docs/reference/metrics.md").read_text("utf-8")) == served
    assert named((ROOT / "deploy/alerts.yml").read_text("utf-8")) <= served
