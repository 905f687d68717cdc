"""Files come from the vendor alone, and a message outlives any trouble with them."""

import logging
import threading

import pytest

from prebrief.pipeline.adapters.channels import twilio
from prebrief.pipeline.adapters.channels.slack import Slack
from tests.channels.vendors import SAYS, SECRETS, StandIn, png, with_file

each_chat = pytest.mark.parametrize("kind", SAYS)


@pytest.fixture
def elsewhere():
    with StandIn() as server:
        server.files["a"] = png()
        yield server


@each_chat
def test_a_file_is_fetched_once_and_no_token_is_kept(make_site, vendor, caplog, kind):
    caplog.set_level(logging.DEBUG)
    site, request = make_site(kind), with_file(kind, vendor.url, "a", "is this bent?")
    vendor.files["a"] = png()
    site.post(request, request)
    assert (site.awaiting_reply(), site.files()) == (["is this bent?"], [("image/png", png())])
    assert len([each for each in vendor.fetches if each.path.endswith("/a")]) == 1
    kept = str(site.events()) + str(site.rows("SELECT route FROM conversations")) + caplog.text
    assert not [secret for secret in (*SECRETS.values(), vendor.url) if secret in kept]


@each_chat
@pytest.mark.parametrize("trouble", ["refused", "too large"])
def test_a_file_that_cannot_be_had_is_named_and_its_redelivery_is_a_repeat(make_site, vendor, kind, trouble):
    site, request = make_site(kind), with_file(kind, vendor.url, "a")
    vendor.files["a"] = (403, {}) if trouble == "refused" else png() + bytes(20 * 2**20)
    site.post(request)
    vendor.files["a"] = png()
    site.post(request)
    assert (site.awaiting_reply(), site.files()) == ([""], [("image/png", None)])


def test_a_file_that_is_said_to_be_too_large_or_comes_with_a_skipped_message_is_not_asked_for(make_site, vendor):
    site = make_site("slack")
    site.post(with_file("slack", vendor.url, "a", channel="C1"), with_file("slack", vendor.url, "a", size=2**30))
    assert (site.files(), vendor.fetches) == ([("image/png", None)], [])


def test_a_file_that_hangs_does_not_hold_its_message_back(make_site, vendor, monkeypatch):
    monkeypatch.setattr(Slack, "FETCH_SECONDS", 0.2)
    site, answered = make_site("slack"), threading.Event()
    vendor.files["a"] = lambda: answered.wait(30) and png()
    site.post(with_file("slack", vendor.url, "a", "look"))
    answered.set()
    assert (site.awaiting_reply(), site.files()) == (["look"], [("image/png", None)])


def test_a_file_that_is_not_there_yet_is_asked_for_again(make_site, vendor):
    site, vendor.files["a"] = make_site("twilio"), iter([(404, {}), png()]).__next__
    site.post(with_file("twilio", vendor.url, "a"))
    assert site.files() == [("image/png", png())]


@each_chat
def test_no_other_host_is_asked_directly_or_by_a_redirect(make_site, vendor, elsewhere, kind):
    site, vendor.files["a"] = make_site(kind), (302, b"", {"location": f"{elsewhere.url}/cdn/a"})
    site.post(with_file(kind, vendor.url, "a"), with_file(kind, elsewhere.url, "a"))
    assert (site.files(), elsewhere.fetches) == ([("image/png", None)] * 2, [])


def test_twilios_mirror_is_followed_without_the_token(make_site, vendor, elsewhere, monkeypatch):
    monkeypatch.setattr(twilio, "_MIRRORS", (f"{elsewhere.url}/",))
    site, vendor.files["a"] = make_site("twilio"), (307, b"", {"location": f"{elsewhere.url}/cdn/a"})
    site.post(with_file("twilio", vendor.url, "a"))
    assert site.files() == [("image/png", png())]
    assert "authorization" not in elsewhere.fetches[0].headers


def test_files_that_the_schema_refuses_alone_or_together_do_not_lose_their_message(make_site, vendor):
    site, large = make_site("twilio"), png() + bytes(12 * 2**20)
    vendor.files |= {"a": b"not a picture", "b": large, "c": large}
    fields = {f"MediaContentType{at}": "image/png" for at in range(3)}
    fields |= {f"MediaUrl{at}": f"{vendor.url}/2010-04-01/{name}" for at, name in enumerate("abc")}
    site.post(SAYS["twilio"]("look", **fields))
    assert (site.awaiting_reply(), len(site.files())) == (["look"], 3)
    assert [bool(data) for _, data in site.files()] == [False, True, False]
