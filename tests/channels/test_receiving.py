"""What holds for every channel that takes messages in."""

import logging

import pytest

from prebrief import SettingsError
from tests.channels.vendors import CONVERSATIONS, SAYS, SECRETS, slack_raw, telegram_raw
from tests.conftest import needing
from tests.support.servers import PostgresServer

each_chat = pytest.mark.parametrize("kind", SAYS)


@each_chat
def test_a_wrong_missing_or_garbled_signature_stores_nothing(make_site, kind):
    site, good = make_site(kind), SAYS[kind]("hello")
    garbled = {name: "é".encode() for name in good["headers"]}
    for request in (SAYS[kind]("hello", key="wrong"), good | {"headers": {}}, good | {"headers": garbled}):
        assert site.http.post(**request).status_code == 401
    assert site.http.post(good["url"], content=b"\xff\x00").status_code == 401
    assert not site.rows("SELECT 1 FROM conversations UNION SELECT 1 FROM users")
    site.post(good)
    assert site.texts() == ["hello"]


@pytest.mark.parametrize("kind", ["twilio", "slack"])
def test_a_signature_does_not_cover_another_text(make_site, kind):
    site, good = make_site(kind), SAYS[kind]("hello")
    assert site.http.post(**good | {"content": good["content"].replace("hello", "jello")}).status_code == 401
    assert not site.events()


@each_chat
def test_a_message_waits_two_seconds_for_the_rest_of_its_burst(make_site, kind):
    site = make_site(kind)
    site.post(SAYS[kind]("hello"))
    assert site.rows("SELECT quiet_until - received_at FROM inbox")[0][0] == pytest.approx(2, abs=0.01)


@each_chat
def test_odd_text_is_stored_as_it_was_written(make_site, kind):
    site, text = make_site(kind), "a+b=c; 100% {x} 'q' \"r\" \\ 你好 🚲\nnext line"
    site.post(SAYS[kind](text), SAYS[kind]("nul \x00"))
    assert site.texts() == [text, "nul \u2400"]


@pytest.mark.parametrize("kind", ["telegram", "slack"])
def test_half_an_emoji_does_not_lose_the_message(make_site, kind):
    site = make_site(kind)
    site.post(SAYS[kind]("cut \ud83d"))
    assert site.texts() == ["cut \ufffd"]


@pytest.mark.parametrize(("kind", "signed"), [("telegram", telegram_raw), ("slack", slack_raw)])
def test_a_signed_body_that_cannot_be_read_gets_422(make_site, kind, signed):
    site = make_site(kind)
    misshapen = '{"update_id": 1, "message": {"date": 1e99}, "type": "event_callback", "event": {"type": "message"}}'
    for body in ("", "[]", "{}", "[" * 100_000, misshapen):
        assert site.http.post(**signed(body)).status_code == 422
    assert not site.events()


@each_chat
def test_a_redelivery_does_not_bring_an_erased_message_back(make_site, kind):
    site, request = make_site(kind), SAYS[kind]("my marker")
    site.post(request)
    assert site.client.erase(user=site.events()[0]["user"]).events == 1
    site.post(request)
    assert not site.rows("SELECT 1 FROM conversations UNION SELECT 1 FROM events")


def test_two_channels_keep_one_person_apart_and_each_writes_to_its_own_tenant(make_site, vendor):
    others = {"second": {}, "third": {"tenant": "acme"}}
    common = {"kind": "telegram", "base_url": vendor.url}
    site = make_site("telegram", channels={name: common | own for name, own in others.items()})
    request = SAYS["telegram"]("hello")
    site.post(request, *(request | {"url": f"/v1/channels/{name}"} for name in others))
    assert [(event["conversation"], event["user"]) for event in site.events()] == [
        ("telegram:7", "telegram:7"),
        ("second:7", "second:7"),
    ]
    assert [event["conversation"] for event in site.client.for_tenant("acme").export()] == ["third:7"]


def test_an_unknown_name_and_an_outgoing_webhook_take_nothing_in(make_site):
    site = make_site("webhook", whole=True)
    assert [site.http.post(f"/v1/channels/{name}", json={}).status_code for name in ("webhook", "x")] == [404, 404]


def test_a_database_outage_gives_503_and_the_retry_is_stored(make_site, vendor):
    with needing(PostgresServer) as server:
        others = {kind: {"kind": kind, "base_url": vendor.url} for kind in SAYS}
        site = make_site("slack", whole=True, channels=others, database_url=server.new_database())
        requests = [says("hello") for says in SAYS.values()]
        server.stop()
        assert [site.http.post(**request).status_code for request in requests] == [503] * 3
        server.start()
        site.post(*requests)
        assert [event["conversation"] for event in site.events()] == list(CONVERSATIONS.values())
        site.client.close()


@each_chat
def test_logs_hold_no_text_sender_or_secret(make_site, vendor, caplog, kind):
    caplog.set_level(logging.DEBUG)
    site = make_site(kind)
    site.http.post(**SAYS[kind]("marker", key="wrong"))
    site.post(SAYS[kind]("marker"))
    site.reply("marker")
    vendor.script += ["drop", (400, {"ok": False, "message": "marker", "description": "marker", "error": "a marker"})]
    site.deliver()
    (letter,) = site.client.dead_letters.list()
    assert "refused a request" in caplog.text
    for hidden in ("marker", "15550100", *SECRETS.values()):
        assert hidden not in caplog.text + letter.cause


@pytest.mark.parametrize("variable", SECRETS)
@pytest.mark.parametrize("value", [" ", "sécret"])
def test_a_missing_or_misshapen_secret_stops_the_server_and_the_worker(
    make_site, make_client, vendor, monkeypatch, variable, value
):
    kind = variable.partition("_")[0].lower()
    monkeypatch.setenv(variable, value)
    with pytest.raises(SettingsError, match=f'Channel "{kind}".*{variable}'):
        make_site(kind)
    if value == " ":
        client = make_client(channels={kind: {"kind": kind, "url" if kind == "webhook" else "base_url": vendor.url}})
        with pytest.raises(SettingsError, match=variable), client.workers(queues=["background"]):
            pass
