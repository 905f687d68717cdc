import json
import time

import pytest

from prebrief import SettingsError
from tests.channels.vendors import SECRETS, telegram, telegram_raw

GROUP = {"id": -5, "type": "supergroup"}
BOT = {"id": 4242, "is_bot": True, "first_name": "Shop"}
OTHER_BOT = {"id": 9, "is_bot": True, "first_name": "Other"}


def test_a_reply_is_plain_text(make_site, vendor):
    site = make_site("telegram")
    site.post(telegram("hello"))
    site.reply("<b>a_b *c</b>")
    site.deliver()
    (sent,) = vendor.taken
    assert sent.path == f"/bot{SECRETS['TELEGRAM_BOT_TOKEN']}/sendMessage"
    assert sent.fields == {"chat_id": 7, "text": "<b>a_b *c</b>", "link_preview_options": {"is_disabled": True}}


def test_each_topic_is_a_conversation_and_a_reply_quotes_the_message_that_it_answers(make_site, vendor):
    site, topic = make_site("telegram", {"groups": "all"}), {"is_topic_message": True, "message_thread_id": 3}
    site.post(*(telegram("a question", chat=GROUP, message_id=number, **topic) for number in (11, 12)))
    site.post(telegram("a reply outside topics", chat=GROUP, message_thread_id=2))
    assert [event["conversation"] for event in site.events()] == ["telegram:-5:3", "telegram:-5:3", "telegram:-5"]
    site.reply("an answer", site.events()[0])
    site.deliver()
    sent = vendor.taken[0].fields
    assert (sent["chat_id"], sent["message_thread_id"], sent["reply_parameters"]["message_id"]) == (-5, 3, 11)


def test_in_a_group_only_what_speaks_to_the_bot_is_answered(make_site):
    site = make_site("telegram", {"username": "@ShopBot"})
    site.post(telegram("before anyone asked", chat=GROUP))
    assert not site.events()
    answered = ["ask @shopbot now", "/price", "/price@ShopBot"]
    overheard = ["lunch?", "@ShopBotFan hi", "me@shopbot.test", "/price@OtherBot", "/usr/bin"]
    site.post(*(telegram(text, chat=GROUP) for text in ["@ShopBot, hello", *answered, *overheard]))
    site.post(telegram("thanks", chat=GROUP, reply_to_message={"from": BOT}))
    site.post(telegram("to another", chat=GROUP, reply_to_message={"from": OTHER_BOT}))
    site.post(telegram("in its topic", chat=GROUP, reply_to_message={"from": BOT, "forum_topic_created": {}}))
    assert site.awaiting_reply() == ["hello", *answered, "thanks"]
    assert site.texts()[4:9] == overheard


def test_groups_can_be_turned_off(make_site):
    site = make_site("telegram", {"groups": "off"})
    site.post(telegram("/price", chat=GROUP), telegram("in private"))
    assert site.texts() == ["in private"]


def test_bots_notices_and_other_updates_store_nothing(make_site):
    site = make_site("telegram", {"groups": "all"})
    site.post(telegram("ours", sender=BOT), telegram("theirs", sender=OTHER_BOT), telegram("news", kind="channel_post"))
    site.post(telegram(None, chat=GROUP, new_chat_members=[]), telegram("news", chat=GROUP, is_automatic_forward=True))
    site.post(telegram_raw(json.dumps({"update_id": 1, "an_update_of_next_year": {}})))
    assert not site.events()


def test_an_anonymous_admin_is_not_taken_for_a_bot(make_site):
    site = make_site("telegram")
    site.post(telegram("/price", chat=GROUP, sender=OTHER_BOT, sender_chat=GROUP | {"title": "Riders"}))
    assert [(event["user"], event["speaker"]) for event in site.events()] == [("telegram:-5", "Riders")]


def test_media_is_named_and_a_moving_location_is_not_repeated(make_site):
    site = make_site("telegram")
    site.post(telegram(None, photo=[{}], caption="is this bent?"), telegram(None, animation={}, document={}))
    site.post(telegram(None, location={}), telegram(None, location={}, kind="edited_message"))
    assert site.texts() == ["is this bent?\n[image not shown]", "[video not shown]", "[location not shown]"]


def test_a_forwarded_message_says_nothing_about_its_sender(make_site):
    site = make_site("telegram")
    site.post(telegram("Hi!\nI live in Oslo.", forward_origin={"type": "user"}))
    assert site.client.facts.list("telegram:7") == []
    site.post(telegram("Hi!\nI live in Oslo."))
    assert len(site.client.facts.list("telegram:7")) == 1


def test_a_retry_that_comes_after_a_later_update_is_stored_and_does_not_undo_a_newer_fact(make_site):
    site = make_site("telegram")
    older, newer = telegram("I live in Oslo.", date=int(time.time()) - 60), telegram("I live in Lima.")
    site.post(newer, older, newer, older)
    assert site.texts() == ["I live in Lima.", "I live in Oslo."]
    (fact,) = site.client.facts.list("telegram:7")
    assert "Lima" in fact.text


@pytest.mark.parametrize("token", ["no-colon", "4242:a/../b"])
def test_a_token_of_the_wrong_form_is_refused_and_not_quoted(make_site, monkeypatch, token):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token)
    with pytest.raises(SettingsError, match="TELEGRAM_BOT_TOKEN does not hold") as caught:
        make_site("telegram")
    assert token not in str(caught.value)
