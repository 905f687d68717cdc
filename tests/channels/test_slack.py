import json

import pytest

from tests.channels.vendors import SECRETS, png, slack, slack_raw, slack_stamp, with_file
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
    assert site.texts() == ["1 < 2 &amp; see this (https://a.test) in #bikes"]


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


@pytest.mark.parametrize("comment", ["", "is this right?"])
def test_a_shared_message_is_quoted_with_its_files_and_makes_no_fact(make_site, vendor, comment):
    site, vendor.files["a"] = make_site("slack"), png()
    file = {"mimetype": "image/png", "url_private": f"{vendor.url}/files-pri/a"}
    shared = {"is_share": True, "author_name": "Ben", "text": "Hi &amp; bye.\nI live in Oslo.", "files": [file]}
    site.post(slack(comment, attachments=[shared]))
    assert site.awaiting_reply() == [f"{comment}\n\n> [shared from Ben]\n> Hi & bye.\n> I live in Oslo.".strip()]
    assert (site.facts(), site.files()) == ([], [("image/png", png())])


def rich(kind, *runs):
    return {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": list(runs)}]}


SEE = rich("section", {"type": "text", "text": "see "}, {"type": "link", "url": "https://a.test", "text": "this"})
TABLE = {"type": "table", "rows": [[{"type": "raw_text", "text": "a"}, SEE]]}
ALERT = {"type": "section", "text": {"type": "mrkdwn", "text": "disk &gt; 90%"}}


@pytest.mark.parametrize(
    ("text", "fields", "seen"),
    [
        ("", {"blocks": [SEE]}, "see this (https://a.test)"),
        ("*see* <https://a.test|this>", {"blocks": [SEE]}, "*see* this (https://a.test)"),
        ("", {"blocks": [rich("quote", {"type": "text", "text": "Hi.\nI live in Oslo."})]}, "> Hi.\n> I live in Oslo."),
        ("sum", {"blocks": [TABLE]}, "sum\n\na | see this (https://a.test)"),
        ("sum", {"attachments": [{"blocks": [TABLE]}]}, "sum\n\n> [attached]\n> a | see this (https://a.test)"),
        (
            "",
            {"attachments": [{"is_msg_unfurl": True, "message_blocks": [{"message": {"blocks": [ALERT]}}]}]},
            "> [shared from someone]\n> disk > 90%",
        ),
    ],
)
def test_blocks_are_read_once(make_site, text, fields, seen):
    site = make_site("slack")
    site.post(slack(text, **fields))
    assert (site.awaiting_reply(), site.facts()) == ([seen], [])


def test_an_external_file_is_not_fetched_and_a_clip_keeps_its_transcript(make_site, vendor):
    site, vendor.files["a"] = make_site("slack"), png()
    external = {"mimetype": "image/png", "is_external": True, "url_private": f"{vendor.url}/files-pri/a"}
    clip = {"mimetype": "audio/mp4", "name": "clip", "transcription": {"preview": {"content": "hello"}}}
    site.post(slack("", files=[external, clip]))
    assert site.events()[0]["attachments"] == [
        {"media_type": "image/png", "name": "file.png"},
        {"media_type": "audio/mp4", "name": "clip", "text": "hello"},
    ]
    assert not vendor.fetches


def test_the_sign_in_page_is_not_taken_for_the_file(make_site, vendor, monkeypatch, caplog):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "a-token-that-lacks-the-scope")
    site, vendor.files["a"] = make_site("slack"), b"notes"
    site.post(with_file("slack", vendor.url, "a", media_type="text/plain"))
    assert site.files() == [("text/plain", None)]
    assert "files:read" in caplog.text
