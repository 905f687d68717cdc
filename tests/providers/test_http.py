import json
import logging
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from prebrief import SettingsError
from tests.providers.samples import ask, beside, reason, sent

AWKWARD = "a/b?c=d&e#f {user}\r\nX-Other: é"


@pytest.fixture
def calling(make_client, service):
    def make(path="/users/{user}", cache_seconds=0, **options):
        crm = {"use": "http", "timeout": 30, "cache_seconds": cache_seconds}
        return make_client(policy={"providers": {"crm": crm | {"options": {"url": service.url + path} | options}}})

    return make


def test_a_users_text_stays_text_in_the_address_the_headers_and_the_body(calling, service, caplog):
    caplog.set_level(logging.INFO)
    client = calling(
        "/users/{user}/notes?q={text}", headers={"X-Asked": "{text}"}, body={"asked": ["{text}"], "top": 3}
    )
    assert "plan: gold" in beside(client.preview(ask(AWKWARD, user="../admin")))
    (call,) = service.calls
    assert urlsplit(call.path).path == "/users/..%2Fadmin/notes"
    assert parse_qs(urlsplit(call.path).query) == {"q": [AWKWARD]}
    assert (unquote(call.headers["X-Asked"]), call.headers["X-Other"]) == (AWKWARD, None)
    assert json.loads(call.body) == {"asked": [AWKWARD], "top": 3}
    assert "admin" not in caplog.text


def test_a_name_of_only_dots_reaches_no_other_resource(calling, service):
    assert calling("/users/{user}/notes").preview(ask("Hi", user="..")).degraded == ["crm"]
    assert service.calls == []


def test_secrets_come_from_the_environment_and_are_not_stored(calling, service, monkeypatch, tmp_path):
    client = calling(token_env="CRM_TOKEN", headers_env={"X-Api-Key": "CRM_TOKEN"})
    with pytest.raises(SettingsError, match="CRM_TOKEN is not set"):
        client.preview(ask("Hi"))
    monkeypatch.setenv("CRM_TOKEN", "sesame-4471")
    list(client.run([ask("Hi")], inline=True))
    assert service.calls[0].headers["Authorization"] == "Bearer sesame-4471"
    assert service.calls[0].headers["X-Api-Key"] == "sesame-4471"
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.glob("test.db*"))
    assert (client.replay.verify().matched, len(service.calls)) == (1, 1)


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("{user}/x", {}, "only after the host"),
        ("/{usr}", {}, "{usr} is not a placeholder"),
        ("/x?api_key=sesame", {}, "must not hold a secret"),
        ("/x", {"headers": {"Authorization": "Bearer sesame"}}, "token_env or headers_env"),
    ],
)
def test_unsafe_settings_are_refused(calling, service, path, options, cause):
    with pytest.raises(SettingsError, match=cause) as refused:
        calling(path, **options).preview(ask("Hi"))
    assert "sesame" not in str(refused.value)
    assert service.calls == []


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (500, {}, "answered 500"),
        (302, {}, "Redirects are not followed"),
        (200, b"<html>", "not JSON"),
        (200, b"[" * 900, "not JSON"),
        (200, {"a": "x" * 2000}, "over max_bytes"),
    ],
)
def test_a_bad_answer_degrades_the_context(calling, service, status, body, cause):
    service.status, service.body, service.headers = status, body, {"location": f"{service.url}/elsewhere"}
    context = calling(max_bytes=1000).preview(ask("Hi"))
    assert (context.degraded, len(service.calls)) == (["crm"], 1)
    assert cause in reason(context, "crm")


def test_an_unknown_user_is_no_failure_and_cookies_are_not_passed_on(calling, service):
    service.status, service.headers = 404, {"set-cookie": "session=ana"}
    client = calling()
    context = client.preview(ask("Hi", user="ana"))
    client.preview(ask("Hi", user="bo"))
    assert (context.degraded, "crm" in sent(context)) == ([], False)
    assert service.calls[1].headers["Cookie"] is None


def test_a_users_record_stays_out_of_a_group_unless_allowed(calling):
    calling().import_history([ask("Hi", user="bo")])
    assert "gold" not in sent(calling().preview(ask("Hi", user="ana")))
    assert "gold" in sent(calling(in_groups=True).preview(ask("Hi", user="ana")))


def test_a_call_waits_for_its_state_and_is_cached_by_its_address(calling, service):
    client = calling("/accounts/{state._account}?q={text}", cache_seconds=3600)
    assert client.preview(ask("one")).degraded == []
    client.set_state("c", {"_account": 7})
    for text in ("one", "one", "two"):
        client.preview(ask(text))
    assert [call.path for call in service.calls] == ["/accounts/7?q=one", "/accounts/7?q=two"]
