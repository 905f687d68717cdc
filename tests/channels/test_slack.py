import json

import pytest

from tests.channels.vendors import SECRETS, slack, slack_raw, slack_stamp
from tests.support.events import call


@pytest.mark.parametrize("age", [330, -400])
def test_a_stale_signature_stores_nothing(make_site, age):
    site = make_site("slack")
    assert site.http.post(**slack("stale", age=age)).status_code == 401
    site.post(slack("late but fresh", age=200))
    assert site.texts() == ["late but fresh"]


def test_a_challenge_is_echoed_as_plain_text_and_only_if_signed(make_site):
    site, body = make_site("slack"), json.dumps({"type": "url_verification", "challenge": "<b>abc"})
    response = site.post(slack_raw(body))
    assert (response.text, response.headers["content-type"].split(";")[0]) == ("<b>abc", "text/plain")
    assert site.http.post(**slack_raw(body, "wrong")).status_code == 401


def test_a_reply_cannot_notify_the_channel(make_site, vendor):
    site = make_site("slack")
    site.post(slack("hello"))
    site.reply("<!channel> & *you* <@UANA>")
    site.deliver()
    (sent,) = vendor.taken
    assert (sent.path, sent.headers["authorization"]) == ("/chat.postMessage", f"Bearer {SECRETS['SLACK_BOT_TOKEN']}")
    assert sent.fields == {
        "channel": "D1",
        "text": "&lt;!channel&gt; &amp; *you* &lt;@UANA&gt;",
        "parse": "none",
    } | dict.fromkeys(["mrkdwn", "unfurl_links", "unfurl_media"], False)


def test_slacks_markup_becomes_what_the_user_saw(make_site):
    site = make_site("slack")
    site.post(slack("1 &lt; 2 &amp;amp; see <https://a.test|this> in <#C1|bikes>", files=[{"mimetype": "image/png"}]))
    assert site.texts() == ["1 < 2 &amp; see this (https://a.test) in #bikes\n[image not shown]"]


@pytest.mark.parametrize("bot", ["UBOT", None])
@pytest.mark.parametrize("types", [("message", "app_mention"), ("app_mention", "message")])
def test_a_mention_that_comes_as_two_events_is_answered_once(make_site, types, bot):
    site, thread, ts = make_site("slack"), slack_stamp(), slack_stamp()
    site.post(slack("<@UBOT> first", type="app_mention", channel="C1", ts=thread))
    same = {"channel": "C1", "thread_ts": thread, "ts": ts, "bot": bot}
    site.post(slack("ask <@UBOT>", type=types[0], **same), slack("ask <@UBOT>", type=types[1], files=[{}], **same))
    assert site.awaiting_reply() == site.texts()
    assert [text.split("\n")[0] for text in site.texts()] == ["first", "ask @UBOT"]


def test_each_thread_of_a_channel_is_a_conversation_and_is_answered_in_place(make_site, vendor):
    site, thread, other = make_site("slack"), slack_stamp(), slack_stamp()
    site.post(slack("not for the bot", channel="C1"), slack("<@UBOT> hello", channel="C1", ts=thread))
    site.post(slack("overheard", channel="C1", thread_ts=thread, user="UBEN"), slack("<@UBOT>", channel="C1", ts=other))
    assert [(event["conversation"], event["speaker"], event["text"]) for event in site.events()] == [
        (f"slack:C1:{thread}", "@UANA", "hello"),
        (f"slack:C1:{thread}", "@UBEN", "overheard"),
        (f"slack:C1:{other}", "@UANA", "@UBOT"),
    ]
    assert site.awaiting_reply() == ["hello", "@UBOT"]
    site.reply("Hi.", site.events()[0])
    site.deliver()
    assert vendor.taken[0].fields["thread_ts"] == thread


def test_direct_threads_share_a_conversation_and_a_reply_finds_its_thread_after_a_tool_round(make_site, vendor):
    site, thread = make_site("slack"), slack_stamp()
    site.post(slack("in a thread", thread_ts=thread), slack("at the top"))
    threaded, top = site.events()
    site.reply(None, threaded, tool_calls=[call("c1")])
    site.client.send({"conversation": "slack:D1", "role": "tool", "tool_call_id": "c1", "id": "r1", "text": "42"})
    site.reply("It is 42.", threaded, reply_to="r1")
    site.reply("Up here.", top)
    site.deliver()
    assert [(each.text, each.fields.get("thread_ts")) for each in vendor.taken] == [
        ("It is 42.", thread),
        ("Up here.", None),
    ]


def test_bots_notices_and_other_events_store_nothing(make_site):
    site = make_site("slack")
    site.post(slack("ours", user="UBOT"), slack("theirs", bot_id="B2"), slack("a reminder", user="USLACKBOT"))
    site.post(*(slack("x", subtype=subtype) for subtype in ("bot_message", "channel_join", "message_deleted")))
    site.post(slack("x", type="user_change", user={"id": "U1"}), slack_raw('{"type": "app_rate_limited"}'))
    assert not site.events()


def test_an_edit_is_kept_once_with_no_reply_and_a_links_preview_is_no_edit(make_site):
    site, old = make_site("slack"), {"user": "UANA", "ts": slack_stamp(), "text": "size 45"}
    change = {"subtype": "message_changed", "user": None, "previous_message": old}
    edit = slack(None, message=old | {"text": "size 54"}, **change)
    site.post(slack(**old), edit, edit, slack(None, message=old | {"attachments": []}, **change))
    assert site.texts() == ["size 45", "(edited) size 54"]
    assert site.awaiting_reply() == ["size 45"]
