import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from prebrief import InputError, NotFoundError, SettingsError
from prebrief.api import serve
from prebrief.cli.commands.operate.keys import keys as app
from prebrief.pipeline.admin import keys
from prebrief.web.rate import RateLimit
from tests.support.events import user


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example"},
        {"Host": "127.0.0.1.shop.example"},
        {"Host": "localhost@shop.example"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"X-Forwarded-For": "203.0.113.9"},
    ],
)
def test_with_no_key_a_foreign_request_is_refused_and_stores_nothing(http, client, headers):
    assert http.post("/v1/events", json=user("Hello"), headers=headers).status_code == 403
    assert http.get("/", headers=headers).status_code == 403
    assert not list(client.export())


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_with_no_key_a_local_request_is_answered(http, host):
    assert http.get("/v1/turns", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_with_no_key_a_peer_on_another_machine_is_refused_whatever_host_it_names(serving, client):
    assert serving(client, client=("203.0.113.9", 4000)).get("/v1/turns").status_code == 403


def test_with_no_key_webhooks_get_past_the_test_of_host(http):
    assert http.post("/v1/channels/unknown", headers={"Host": "tunnel.example"}).status_code == 404


def test_with_no_key_the_server_listens_only_on_loopback(client):
    with pytest.raises(SettingsError, match="keys create"):
        serve(client, host="0.0.0.0", port=-1)


def test_a_key_works_from_any_host_and_not_once_it_is_revoked(serving, make_client, database_url):
    client = make_client(database_url=database_url)
    http = serving(client)
    assert http.get("/v1/turns").status_code == 200
    key, secret = keys.create(client._services, "acme")
    headers = {"Authorization": f"bearer {secret}", "Host": "api.example"}
    assert http.get("/v1/turns").status_code == 401
    assert http.get("/v1/turns", headers=headers).status_code == 200

    keys.revoke(client._services, key.id)
    assert http.get("/v1/turns", headers=headers).status_code == 401
    assert serving(client).get("/v1/turns").status_code == 401, "revoking the last key must not open the server"


def test_only_the_operator_chooses_a_tenant_and_reads_metrics(http, client, key_for):
    operator, own = key_for(client, None), key_for(client, "café")
    choice = {"Prebrief-Tenant": "café".encode()}
    assert http.post("/v1/events", json=user("Hello"), headers=operator | choice).status_code == 202
    assert [len(http.get("/v1/conversations", headers=each).json()["items"]) for each in (own, operator)] == [1, 0]
    assert http.get("/v1/turns", headers=own | choice).status_code == 200
    assert http.get("/v1/turns", headers=own | {"Prebrief-Tenant": "default"}).status_code == 403
    assert http.get("/v1/turns", headers=operator | {"Prebrief-Tenant": "x" * 200}).status_code == 422
    assert [http.get("/metrics", headers=each).status_code for each in (operator, own)] == [200, 403]


def test_waiting_for_a_context_needs_the_scope_read(http, client, key_for):
    answer = http.post("/v1/events?wait=context", json=user("Hi"), headers=key_for(client, "default", "ingest"))
    assert answer.status_code == 403
    assert not list(client.export())


def test_a_key_over_its_rate_gets_429_and_other_keys_do_not(make_client, serving, key_for):
    client = make_client(server={"requests_per_second": 2})
    http, busy, quiet = serving(client), key_for(client, "a"), key_for(client, "b")
    now = [0.0]
    http.app.state.runtime.rate = RateLimit(client.settings.server.requests_per_second, lambda: now[0])

    def statuses(count, headers):
        return [http.get("/v1/status", headers=headers).status_code for _ in range(count)]

    assert statuses(5, busy) == [200] * 4 + [429]
    assert http.get("/v1/status", headers=busy).headers["retry-after"] == "1"
    assert statuses(1, quiet) == [200]
    now[0] += 1
    assert statuses(3, busy) == [200, 200, 429]


def test_the_commands_make_list_and_revoke_a_key_whose_secret_is_stored_nowhere(http, sqlite_url, monkeypatch):
    monkeypatch.setenv("PREBRIEF_DATABASE_URL", sqlite_url)
    monkeypatch.setattr("prebrief.logs.configure", lambda *_: None)

    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    made = json.loads(run("create", "--tenant", "acme", "--json"))
    plain = run("create", "--operator", "--scopes", "Read", "--name", "[bold]metrics").strip()
    assert (made["tenant"], made["scopes"]) == ("acme", ["ingest", "read"])
    assert http.get("/metrics", headers={"Authorization": f"Bearer {plain}"}).status_code == 200
    assert made["id"] in run("list") and "[bold]metrics" in run("list")
    stored = b"".join(file.read_bytes() for file in Path().glob("test.db*"))
    assert made["id"].encode() in stored
    assert made["key"][-48:].encode() not in stored + run("list", "--json").encode()

    run("revoke", made["key"])
    assert json.loads(run("list", "--tenant", "acme", "--json"))["revoked_at"]
    with pytest.raises(NotFoundError):
        run("revoke", "nonsense")
    for bad in (["--scopes", "root"], ["--operator", "--tenant", "a"], ["--tenant", ""]):
        with pytest.raises(InputError):
            run("create", *bad)


@pytest.mark.parametrize("probe", ["/healthz", "/readyz"])
def test_a_probe_answers_head_with_no_key(http, client, key_for, probe):
    key_for(client, "acme")
    assert http.head(probe).status_code == 200
