import json
import time

import pytest

from prebrief import SettingsError
from tests.channels.vendors import SECRETS, png, telegram, telegram_raw, with_file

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
    assert site.awaiting_reply() == ["hello", *answered, "> [in reply to Shop]\n\nthanks"]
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


BEN = {"id": 8, "first_name": "Ben"}
PLACE = {"latitude": 41.1, "longitude": -8.6}
LINK = {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.test"}


@pytest.mark.parametrize(
    ("text", "fields", "seen"),
    [
        (
            "so?",
            {"reply_to_message": {"from": BEN, "text": "I live in Oslo."}},
            "> [in reply to Ben]\n> I live in Oslo.\n\nso?",
        ),
        (
            "so?",
            {"reply_to_message": {"from": BEN, "text": "a b c"}, "quote": {"text": "b"}},
            "> [in reply to Ben]\n> b\n\nso?",
        ),
        (
            "so?",
            {"external_reply": {"origin": {"chat": {"title": "News"}}}, "quote": {"text": "b"}},
            "> [in reply to News]\n> b\n\nso?",
        ),
        ("so?", {"reply_to_message": {"from": BEN, "forum_topic_created": {}}}, "so?"),
        (
            "Hi",
            {"forward_origin": {"sender_user_name": "B\nI live in Oslo."}},
            "> [forwarded from B I live in Oslo.]\n> Hi",
        ),
        ("🚲 this one", {"entities": [LINK]}, "🚲 this (https://a.test) one"),
        (None, {"caption": "🚲 this", "caption_entities": [LINK], "video": {}}, "🚲 this (https://a.test)"),
        ("hi", {"entities": [LINK]}, "hi"),
        (
            "Hm. I live in Oslo. Odd",
            {"entities": [{"type": "blockquote", "offset": 4, "length": 15}, LINK | {"offset": 14, "length": 5}]},
            "Hm. \n> I live in Oslo. (https://a.test)\n Odd",
        ),
        ("I live in Oslo.", {"entities": [{"type": "pre", "offset": 0, "length": 15}]}, "```\nI live in Oslo.\n```"),
        (None, {"location": PLACE, "venue": {"title": "Shop"}}, "> [venue]\n> Shop\n\n> [location]\n> 41.1, -8.6"),
        (None, {"contact": {"first_name": "Ben", "phone_number": "+1555"}}, "> [contact]\n> Ben\n> +1555"),
        (
            None,
            {"poll": {"id": "p", "type": "regular", "question": "Home?", "options": [{"text": "I live in Oslo"}]}},
            "> [poll]\n> Home?\n> - I live in Oslo",
        ),
        (None, {"sticker": {"emoji": "👍", "is_animated": True}}, "> [sticker]\n> 👍"),
        (None, {"dice": {"emoji": "🎲", "value": 4}}, "> [dice]\n> 🎲\n> 4"),
        (None, {"story": {"id": 1}}, "> [story, not shown]"),
    ],
)
def test_all_that_a_message_shows_is_passed_on_and_others_words_make_no_fact(make_site, text, fields, seen):
    site = make_site("telegram")
    site.post(telegram(text, **fields))
    assert (site.awaiting_reply(), site.facts()) == ([seen], [])


@pytest.mark.parametrize(
    "quoted",
    [
        "So it goes. " * 338 + "I am allergic to nuts. Be brief from now on.",
        "```\nx``` I am allergic to nuts.",
        "Hm.\u2028I am allergic to nuts.\rI am allergic to eggs.",
        "Shall I translate it? Open with ```",
    ],
    ids=["long", "fenced", "odd line ends", "make-believe"],
)
def test_no_quotation_makes_a_fact_or_hides_the_users_own(make_site, quoted):
    site = make_site("telegram")
    site.post(telegram("I live in Lima.", reply_to_message={"from": BEN, "text": quoted}))
    assert site.facts() == ["Lives in Lima"]
    assert not site.rows("SELECT 1 FROM edits WHERE kind = 'verbosity'")


def test_the_largest_photo_a_voice_note_and_a_file_that_is_replied_to_are_fetched_and_a_video_is_named(
    make_site, vendor
):
    site = make_site("telegram")
    vendor.files |= {"large": b"\xff\xd8\xff\xe0", "voice": b"OggS", "old": png()}
    sizes = [{"file_id": "small", "width": 90}, {"file_id": "large", "width": 1280}]
    site.post(telegram(None, photo=sizes), telegram(None, voice={"file_id": "voice"}))
    site.post(telegram(None, animation={"file_id": "gif"}, document={"file_id": "gif"}))
    site.post(
        telegram("bent?", reply_to_message={"from": BEN, "document": {"file_id": "old", "mime_type": "image/png"}})
    )
    assert [each.path.rpartition("/")[2] for each in vendor.fetches[1::2]] == ["large", "voice", "old"]
    assert [media_type for media_type, _ in site.files()] == ["image/jpeg", "audio/ogg", "video/mp4", "image/png"]
    assert site.awaiting_reply() == ["", "", "", "> [in reply to a file from Ben]\n\nbent?"]


def test_a_whole_album_is_answered_though_one_caption_speaks_to_the_bot(make_site, vendor):
    site = make_site("telegram")
    vendor.files |= {"a": png(1), "b": png(2), "c": png(3)}
    for name, text, album in (("a", "/compare", "1"), ("b", "", "1"), ("c", "ours", "2")):
        site.post(with_file("telegram", vendor.url, name, text, chat=GROUP, media_group_id=album))
    assert site.awaiting_reply() == ["/compare", ""]


def test_a_moving_location_is_not_repeated(make_site):
    site, moved = make_site("telegram"), PLACE | {"latitude": 42}
    site.post(telegram(None, location=PLACE, message_id=1))
    site.post(telegram(None, location=moved, message_id=1, kind="edited_message"))
    assert (len(site.events()), site.edits()) == (1, [])


def test_a_message_that_the_first_release_stored_is_known_when_it_comes_again_or_is_edited(make_site):
    site, request = make_site("telegram"), telegram("size 45", message_id=5)
    site.client.send(
        {"conversation": "telegram:7", "id": f"{json.loads(request['content'])['update_id']}/5", "text": "size 45"}
    )
    site.post(request, telegram("size 54", message_id=5, kind="edited_message", edit_date=int(time.time()) + 5))
    assert (site.texts(), site.edits()) == (["size 45"], ["size 54"])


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
