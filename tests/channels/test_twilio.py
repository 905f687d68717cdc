from base64 import b64decode

import pytest

from prebrief import SettingsError
from tests.channels.vendors import SECRETS, twilio


def test_a_whatsapp_reply_goes_back_from_the_number_that_was_written_to(make_site, vendor):
    site = make_site("twilio")
    site.post(twilio("olá", From="whatsapp:+15550100", To="whatsapp:+15550199", ProfileName="Ana 🚲"))
    site.reply("a&b=<c> +1")
    site.deliver()
    (sent,), asked = vendor.taken, site.events()[0]
    assert (asked["user"], asked["speaker"]) == ("twilio:whatsapp:+15550100", "Ana 🚲")
    assert sent.path == "/2010-04-01/Accounts/AC1/Messages.json"
    assert sent.fields == {"To": "whatsapp:+15550100", "From": "whatsapp:+15550199", "Body": "a&b=<c> +1"}
    assert b64decode(sent.headers["authorization"].split()[1]).decode() == f"AC1:{SECRETS['TWILIO_AUTH_TOKEN']}"


def test_the_answer_is_empty_twiml(make_site):
    response = make_site("twilio").post(twilio("hello"))
    assert (response.text, response.headers["content-type"].split(";")[0]) == ("<Response/>", "text/xml")


@pytest.mark.parametrize(
    ("public", "signed", "status"),
    [
        ("https://a.test/", "https://a.test:443", 200),
        ("https://a.test:8443/bot", "https://a.test/bot", 200),
        ("https://a.test:8443/bot", "https://a.test:8443/bot", 200),
        ("https://a.test", "http://a.test", 401),
        ("https://a.test", "http://inside.test", 401),
    ],
)
def test_the_signature_is_over_the_public_address_with_or_without_its_port(make_site, public, signed, status):
    site = make_site("twilio", server={"public_url": public})
    assert site.http.post(**twilio("hello", public=signed, query="?from=a%20b")).status_code == status


def test_a_shared_key_takes_the_auth_tokens_place(make_site, monkeypatch):
    monkeypatch.setenv("SHARED_KEY", "made-up-key")
    site = make_site("twilio", {"secret_env": "SHARED_KEY"})
    site.post(twilio("hello", key="made-up-key", algorithm="HMAC_SHA256"))
    assert site.http.post(**twilio("forged")).status_code == 401
    assert site.texts() == ["hello"]


def test_the_server_does_not_start_without_its_public_address(make_site):
    with pytest.raises(SettingsError, match="needs public_url in"):
        make_site("twilio", server={})


def test_opt_out_words_get_no_reply_and_ordinary_words_do(make_site):
    site = make_site("twilio")
    site.post(twilio("hello"), twilio(" Stop "), twilio("HELP"), twilio("arret", OptOutType="STOP"), twilio("start"))
    site.post(twilio("Yes"), twilio("stop by at five"), twilio("cancel", From="whatsapp:+15550100"))
    assert site.awaiting_reply() == ["hello", "Yes", "stop by at five", "cancel"]
    assert site.texts()[1:5] == ["Stop", "HELP", "arret", "start"]


def test_callbacks_empty_messages_and_our_own_store_nothing(make_site, caplog):
    site = make_site("twilio")
    site.post(twilio("x", MessageStatus="delivered"), twilio(" "), twilio("x", From="+15550199"))
    site.post(twilio("x", SmsStatus="undelivered", ErrorCode="30007"))
    assert not site.events()
    assert "could not deliver a message, error 30007" in caplog.text


def test_a_call_pointed_at_the_channel_gets_422(make_site):
    response = make_site("twilio").http.post(**twilio("", MessageSid="", CallSid="CA1"))
    assert (response.status_code, "MessageSid" in response.text) == (422, True)


def test_a_whatsapp_reply_quotes_its_message_or_says_that_it_could_not(make_site, vendor):
    site = make_site("twilio")
    vendor.files |= {"SM1.json": (200, {"body": "I live in Oslo."}), "SM2.json": (403, {})}
    site.post(*(twilio("is this right?", OriginalRepliedMessageSid=sid) for sid in ("SM1", "SM2")))
    assert site.awaiting_reply() == [
        "> [in reply to an earlier message]\n> I live in Oslo.\n\nis this right?",
        "> [in reply to an earlier message, not shown]\n\nis this right?",
    ]
    assert site.facts() == []


@pytest.mark.parametrize(
    ("body", "fields", "seen"),
    [
        ("I live in Oslo.", {"Forwarded": "true"}, "> [forwarded]\n> I live in Oslo."),
        ("", {"Latitude": "41.1", "Longitude": "-8.6", "Label": "Shop"}, "> [location]\n> Shop\n> 41.1, -8.6"),
        ("", {"ButtonText": "Confirm", "ButtonPayload": "c1"}, "Confirm"),
        ("item-2", {"ListId": "item-2", "ListTitle": "Tuesday"}, "Tuesday"),
        ("", {"FlowData": '{"size": 54}'}, '> [answers to a form]\n> {"size": 54}'),
        ("price?", {"ReferralHeadline": "Bikes"}, "> [in reply to an advertisement]\n> Bikes\n\nprice?"),
    ],
)
def test_all_that_a_whatsapp_message_shows_is_passed_on(make_site, body, fields, seen):
    site = make_site("twilio")
    site.post(twilio(body, **fields))
    assert (site.awaiting_reply(), site.facts()) == ([seen], [])
