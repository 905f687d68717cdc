"""Through the whole API, real Redis, a node and the model's HTTP API, to a stand-in for the vendor."""

import pytest
from standardwebhooks import Webhook

from prebrief.api.routes.channels import router_for
from tests.channels.vendors import CONVERSATIONS, SAYS, SECRETS, slack, telegram
from tests.support import events as made
from tests.support.servers import eventually

BURST = ["hi", "about my order", "number 4471"]


@pytest.fixture
def make_live(make_site, redis_server, model):
    def make(kind, own=None, **settings):
        return make_site(
            kind, own, whole=True, redis_url=redis_server.url, reply="llm", llm=model.settings(), **settings
        )

    return make


def settle(site):
    busy = "SELECT 1 FROM jobs UNION SELECT 1 FROM inbox UNION SELECT 1 FROM turns WHERE state != 'closed'"
    eventually(lambda: not site.rows(busy))


@pytest.mark.parametrize("kind", SAYS)
def test_a_burst_with_duplicates_gets_one_model_call_and_one_reply(make_live, vendor, model, database_url, kind):
    # The silence never comes, so the burst ends only when the test says so, however slow the machine is.
    site = make_live(kind, {"quiet_seconds": 600}, bursts={"longest_seconds": 600}, database_url=database_url)
    model.reply = lambda call: "Order 4471 left today."
    first, second, third = map(SAYS[kind], BURST)
    with site.client.workers():
        assert site.http.post(**SAYS[kind]("forged", key="wrong")).status_code == 401
        site.post(first, second, first, third)
        eventually(lambda: site.awaiting_reply() == BURST)
        with site.client._services.database.write() as tx:
            tx.run("UPDATE conversations SET ready_at = 0")
            assert tx.run("UPDATE inbox SET quiet_until = 0 WHERE quiet_until - received_at > 599") == 3
        vendor.texts(1)
        site.post(third)
        settle(site)

    assert [each.text for each in vendor.tried] == ["Order 4471 left today."]
    (call,) = model.calls
    assert all(text in call.last_text for text in BURST)
    assert site.texts() == [*BURST, "Order 4471 left today."]
    (context,) = site.client.turns()
    assert (context.conversation, len(context.event_ids)) == (CONVERSATIONS[kind], 3)


def test_the_outgoing_webhook_gets_one_reply_that_the_standards_package_verifies(make_live, vendor, model):
    site = make_live("webhook")
    model.reply = lambda call: "Order 4471 left today. Ça va 🚲"
    burst = [{"conversation": "web-1", "id": str(number), "text": text} for number, text in enumerate(BURST)]
    with site.client.workers():
        for events in (burst, burst[0]):
            assert site.http.post("http://127.0.0.1/v1/events", json=events).status_code == 202
        vendor.texts(1)
        settle(site)

    (got,) = vendor.tried
    payload = Webhook(SECRETS["WEBHOOK_SECRET"]).verify(got.raw, got.headers)
    assert payload["type"] == "reply.created"
    assert payload["data"] | {"conversation": "web-1", "reply_to": "2", "text": model.reply(None)} == payload["data"]
    assert len(model.calls) == 1


@pytest.mark.parametrize(
    ("kind", "says", "in_group"),
    [
        ("telegram", telegram, {"text": "/ask where do I live?", "chat": {"id": -5, "type": "supergroup"}}),
        ("slack", slack, {"text": "<@UBOT> where do I live?", "channel": "C1"}),
    ],
)
def test_a_private_fact_is_remembered_in_private_and_kept_from_a_group_in_which_nobody_else_has_spoken(
    make_live, vendor, model, kind, says, in_group
):
    site = make_live(kind, {"quiet_seconds": 0})
    with site.client.workers():
        for count, request in enumerate([says("I live in Porto."), says(**in_group), says("where do I live?")], 1):
            site.post(request)
            vendor.texts(count)

    _, public, private = site.client.turns()
    assert "Porto" not in str(model.calls[1].body)
    assert (public.facts_included, private.facts_included) == (0, 1)


def test_what_was_overheard_and_edited_is_in_the_next_request_and_made_no_turn(make_live, vendor, model):
    site = make_live("telegram", {"quiet_seconds": 0, "username": "ShopBot"})
    group, ben = {"id": -5, "type": "group"}, {"id": 8, "first_name": "Ben"}
    site.post(telegram("@shopbot book us a tour", chat=group), telegram("a short one", chat=group, sender=ben))
    site.post(telegram("@shopbot by the sea", chat=group), telegram("with lunch", chat=group, sender=ben))
    with site.client.workers():
        vendor.texts(1)
        site.post(telegram("Friday suits me", chat=group, sender=ben, message_id=1))
        site.post(telegram("Sunday suits me", chat=group, sender=ben, message_id=1, kind="edited_message"))
        site.post(telegram("@ShopBot which day, then?", chat=group))
        vendor.texts(2)
        settle(site)

    assert len(model.calls) == 2
    assert all(text in str(model.calls[0].body) for text in ("book us a tour", "a short one", "by the sea"))
    for text in ("a short one", "with lunch", "Sunday suits me"):
        assert str(model.calls[1].body).count(f"Ben: {text}") == 1
    assert "Friday suits" not in str(model.calls[1].body)
    assert model.calls[1].last_text.endswith("Ana: which day, then?")
    assert site.client.replay.verify().matched == 2


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_channels_assistant_answers_it(make_site, vendor, model, caplog, is_stored):
    shop = {"reply": "llm", "policy": {"persona": "You sell bikes."}}
    settings = {"llm": model.settings(), "assistants": {} if is_stored else {"shop": shop}}
    site = make_site("telegram", {"assistant": "shop", "quiet_seconds": 0}, **settings)
    assert ('"shop", which does not exist' in caplog.text) == is_stored
    if is_stored:
        site.client.assistants.put("shop", shop)
        caplog.clear()
        router_for(site.client)
    assert not caplog.text
    with site.client.workers():
        site.post(telegram("hello"))
        vendor.texts(1)
    assert "You sell bikes." in str(model.calls[0].body)


@pytest.mark.parametrize(("in_code", "reply"), [({}, "none"), ({"reply": "none"}, "external")])
def test_an_assistant_that_answers_nothing_is_warned_of(make_site, caplog, in_code, reply):
    make_site("slack", {"assistant": "mute"}, assistants={"mute": {"reply": reply}}, **in_code)
    assert 'reply is "none" for channel slack' in caplog.text


def test_a_message_for_an_unknown_assistant_is_kept_and_its_turn_names_the_cause(make_site):
    site = make_site("telegram", {"assistant": "shop", "quiet_seconds": 0})
    with site.client.workers():
        site.post(telegram("hello"))
        eventually(site.client.dead_letters.list)
    assert "assistants.shop" in site.client.dead_letters.list()[0].cause
    assert site.texts() == ["hello"]


def test_the_outgoing_webhook_names_the_assistant_and_returns_the_metadata_through_a_tool_loop(make_site, vendor):
    site = make_site("webhook", reply="external", assistants={"shop": {}})
    asked = {"conversation": "web-1", "id": "m1", "text": "where is it?", "assistant": "shop", "metadata": {"n": 7}}
    result = {"conversation": "web-1", "id": "r1", "role": "tool", "tool_call_id": "c1", "text": "Porto"}
    with site.client.workers():
        site.client.wait_for_context(site.client.send(asked)[0])
        site.reply(None, tool_calls=[made.call("c1")])
        site.client.wait_for_context(site.client.send(result)[0])
        site.reply("In Porto.", reply_to="r1")
        eventually(lambda: len(vendor.taken) == 2)
    sent = [each.fields["data"] for each in vendor.taken]
    assert [(each["assistant"], each["metadata"]) for each in sent] == [("shop", {"n": 7})] * 2
