"""The outbox: order, parts, retries and dead letters."""

from base64 import b64encode

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from prebrief import SettingsError
from prebrief.schemas.recall_tool import RECALL, RESULT_PREFIX
from tests.channels.vendors import CONVERSATIONS, DROP, SAYS, SECRETS
from tests.support.events import assistant, call, calling, user


@pytest.fixture
def asked(make_site):
    """A site whose one conversation waits for a reply."""

    def make(kind, **settings):
        site = make_site(kind, **settings)
        site.client.send(user("hello")) if kind == "webhook" else site.post(SAYS[kind]("hello"))
        return site

    return make


@pytest.mark.parametrize(("kind", "limit"), [("twilio", 1600), ("telegram", 4096), ("slack", 40_000)])
def test_a_long_reply_goes_in_order_and_a_retry_repeats_no_part(asked, vendor, kind, limit):
    site = asked(kind)
    text = " ".join(f"Step {number} takes 🚲 & 🚲 uphill." for number in range(limit // 12))
    vendor.script += [None, (503, {}), DROP]
    site.reply(text)
    site.client.send(assistant("And one more thing.", CONVERSATIONS[kind]))
    site.deliver()
    *parts, last = vendor.texts(4)
    assert (" ".join(parts).replace("&amp;", "&"), last) == (text, "And one more thing.")
    assert all(part.endswith("uphill.") for part in parts)
    assert limit - 50 < max(len(part.encode("utf-16-le")) // 2 for part in parts) <= limit
    assert len(vendor.tried) == len(vendor.taken) + 2


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("twilio", (429, {"code": 20429}, {"retry-after": 40})),
        ("telegram", (429, {"ok": False, "parameters": {"retry_after": 40}})),
        ("slack", (200, {"ok": False, "error": "ratelimited"}, {"retry-after": 40})),
        ("webhook", (404, "gone fishing", {"retry-after": 40})),
    ],
)
def test_a_retry_waits_as_long_as_the_vendor_asks(asked, vendor, kind, answer):
    site = asked(kind)
    vendor.script.append(answer)
    site.reply("Hi.")
    site.try_jobs()
    assert site.rows("SELECT due_at - created_at FROM jobs")[0][0] >= 39.9
    site.deliver()
    assert vendor.texts(1) == ["Hi."]


@pytest.mark.parametrize(
    ("kind", "answer", "cause"),
    [
        ("twilio", (400, {"code": 21610}), "opted out"),
        ("telegram", (403, {"ok": False}), "blocked"),
        ("slack", (200, {"ok": False, "error": "not_in_channel"}), "Invite the app"),
        ("webhook", (410, {}), "410"),
    ],
)
def test_a_refusal_is_a_dead_letter_at_once_that_holds_up_nothing_and_can_be_retried(
    asked, vendor, kind, answer, cause
):
    site = asked(kind)
    vendor.script.append(answer)
    site.reply("First.")
    site.reply("Second.", reply_to=None)
    site.deliver()
    (letter,) = site.client.dead_letters.list()
    assert (letter.kind, letter.attempts) == ("deliver", 1)
    assert cause in letter.cause
    site.client.dead_letters.retry(letter.id)
    site.deliver()
    assert vendor.texts(2) == ["Second.", "First."]


def test_a_vendor_that_stays_down_gives_a_dead_letter_that_goes_on_from_its_part(asked, vendor):
    site = asked("twilio", worker={"job_attempts": 3, "outage_hours": 0})
    vendor.script += [None, DROP, DROP, DROP]
    site.reply("a" * 1600 + " b")
    site.deliver()
    (letter,) = site.client.dead_letters.list()
    assert letter.cause.startswith('Channel "twilio", part 2 of 2: no answer came')
    site.client.dead_letters.retry(letter.id)
    site.deliver()
    assert vendor.texts(2) == ["a" * 1600, "b"]


def test_a_failing_webhook_does_not_hold_up_the_chat(asked, vendor):
    site = asked("telegram", channels={"app": {"kind": "webhook", "url": f"{vendor.url}/hook"}})
    site.reply("First.")
    site.reply("Second.", reply_to=None)
    with site.client._services.database.write() as tx:
        tx.run("UPDATE jobs SET state = 'running', due_at = {now} + 600 WHERE lane LIKE :lane", lane="%:app")
    site.deliver()
    assert vendor.texts(2) == ["First.", "Second."]


def test_history_recorded_traffic_replays_and_repeats_deliver_nothing(asked, vendor):
    site, name = asked("telegram", channels={"app": {"kind": "webhook", "url": vendor.url}}), CONVERSATIONS["telegram"]
    site.client.import_history([assistant("Imported.", name)])
    assert len(list(site.client.run([user("again", name, user=name), assistant("Recorded.", name)], inline=True))) == 1
    assert site.client.replay.verify().matched == 1
    assert not site.rows("SELECT 1 FROM jobs")
    site.reply("Live.", site.events()[0])
    site.reply("A second reply to one turn.", site.events()[0])
    assert "Live" not in str(site.rows("SELECT * FROM jobs"))
    site.deliver()
    assert vendor.texts(2) == ["Live.", "Live."]


def test_an_erased_reply_is_not_sent(asked, vendor):
    site = asked("telegram")
    site.reply("Private.")
    site.client.erase(user="telegram:7")
    assert (site.try_jobs(), vendor.tried) == (0, [])


def test_a_chat_gets_text_and_the_webhook_tool_calls_too_but_neither_a_search_of_the_past(asked, vendor):
    hook = {"app": {"kind": "webhook", "url": f"{vendor.url}/hook"}}
    site, name = asked("telegram", channels=hook, policy={"recall_rounds": 1}), CONVERSATIONS["telegram"]
    search = call("c0") | {"function": {"name": RECALL, "arguments": "{}"}}

    def found(call_id):
        return {
            "conversation": name,
            "role": "tool",
            "id": RESULT_PREFIX + call_id,
            "tool_call_id": call_id,
            "text": "-",
        }

    site.client.send([assistant("Let me think back.", name, tool_calls=[search]), found("c0"), assistant(" ", name)])
    site.client.send(
        [
            calling("c1", conversation=name),
            assistant("One moment.", name, tool_calls=[search | {"id": "c2"}, call("c3")]),
            found("c2"),
        ]
    )
    site.deliver()
    assert [each.text for each in vendor.taken if each.path != "/hook"] == ["One moment."]
    hooked = [each.fields["data"] for each in vendor.taken if each.path == "/hook"]
    assert [(data["channel"], data["tool_calls"]) for data in hooked] == [("telegram", [call(c)]) for c in ("c1", "c3")]


def test_a_webhook_hears_only_its_own_tenant(asked, vendor):
    site = asked("webhook")
    site.client.for_tenant("other").send(assistant("Theirs."))
    site.reply("Ours.")
    site.deliver()
    assert vendor.texts(1) == ["Ours."]


@pytest.mark.parametrize("now", [{"kind": "telegram", "tenant": "other"}, {"kind": "slack"}, None])
def test_a_channel_that_was_removed_or_given_away_sends_nothing(asked, make_site, vendor, now):
    asked("telegram").reply("Private.")
    site = make_site("twilio", channels={"telegram": now | {"base_url": vendor.url}} if now else {})
    site.deliver()
    (letter,) = site.client.dead_letters.list()
    assert (letter.cause.startswith('Channel "telegram" is'), vendor.tried) == (True, [])


def test_a_webhooks_retry_keeps_its_id_and_follows_no_redirect_and_returns_no_cookie(asked, vendor):
    site = asked("webhook")
    vendor.script.append((307, {}, {"location": f"{vendor.url}/elsewhere", "set-cookie": "a=b"}))
    site.reply("Hi.")
    site.reply("Hi.", reply_to=None)
    site.deliver()
    first, retry, other = vendor.tried
    assert (first.raw, first.headers["webhook-id"], "/") == (retry.raw, retry.headers["webhook-id"], retry.path)
    assert other.headers["webhook-id"] != first.headers["webhook-id"]
    assert "cookie" not in retry.headers


def test_while_a_secret_is_changed_both_verify_and_no_other(asked, vendor, monkeypatch):
    old, new, other = SECRETS["WEBHOOK_SECRET"], *(f"whsec_{b64encode(key * 32).decode()}" for key in (b"n", b"o"))
    monkeypatch.setenv("WEBHOOK_SECRET", f"{old} {new}")
    site = asked("webhook")
    site.reply("Hi.")
    site.deliver()
    (got,) = vendor.taken
    assert [Webhook(key).verify(got.raw, got.headers)["data"]["text"] for key in (old, new)] == ["Hi.", "Hi."]
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(got.raw, got.headers)


@pytest.mark.parametrize("secret", ["whsec_", "whsec_c2hvcnQ=", "a-password-that-is-long-but-not-base64!"])
def test_a_weak_webhook_secret_is_refused(make_site, monkeypatch, secret):
    monkeypatch.setenv("WEBHOOK_SECRET", secret)
    with pytest.raises(SettingsError, match="24 or more random bytes"):
        make_site("webhook")
