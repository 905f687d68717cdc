"""Edits and deletions, in any order and any number of times."""

import itertools
import time

import pytest

from prebrief.schemas.revision import DELETED
from tests.channels.vendors import CONVERSATIONS, slack, slack_stamp, telegram

each_chat = pytest.mark.parametrize("kind", ["telegram", "slack"])
MOVES = ["I live in Oslo.", "I live in Lima.", "I live in Porto."]


def wordings(kind, texts, age=0, **fields):
    """A message, and then its edits."""
    began = int(time.time()) - age - 10
    if kind == "telegram":
        same = {"message_id": 5, "date": began}
        edits = (
            telegram(text, kind="edited_message", edit_date=began + age + number, **same)
            for number, text in enumerate(texts[1:], 1)
        )
        return [telegram(texts[0], **same), *edits]
    said = [{"user": "UANA", "ts": f"{began}.000001", "text": text} | fields for text in texts]
    return [slack(**said[0]), *itertools.starmap(changed, itertools.pairwise(said))]


def changed(old, new, **fields):
    return slack(None, subtype="message_changed", user=None, previous_message=old, message=new, **fields)


@each_chat
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_last_wording_stands_and_is_answered_once(make_site, kind, order):
    site, requests = make_site(kind), wordings(kind, MOVES)
    site.post(*(requests[at] for at in order * 2))
    assert [*site.texts(), *site.edits()][-1] == MOVES[-1]
    assert (len(site.events()), len(site.awaiting_reply()), site.facts()) == (1, 1, ["Lives in Porto"])


@each_chat
def test_an_edit_of_a_message_that_is_erased_set_aside_or_long_gone_starts_nothing(make_site, kind):
    site, (first, second, third) = make_site(kind), wordings(kind, MOVES)
    site.post(wordings(kind, MOVES, age=90_000)[1])
    assert not site.events()
    site.post(first)
    site.client.rewind(CONVERSATIONS[kind], site.events()[0]["id"])
    site.post(second)
    assert (site.awaiting_reply(), site.facts()) == ([], [])
    site.client.erase(conversation=CONVERSATIONS[kind])
    site.post(third)
    assert not site.events()


def test_an_edit_finds_a_reply_in_a_thread_and_a_message_that_has_become_a_thread(make_site):
    site, top = make_site("slack"), {"user": "UANA", "ts": slack_stamp(), "text": "size 45"}
    site.post(slack(**top), *wordings("slack", ["red", "blue"], thread_ts=top["ts"]))
    site.post(changed(top, top | {"text": "size 54", "thread_ts": top["ts"]}))
    assert (site.texts(), site.edits()) == (["size 45", "red"], ["blue", "size 54"])


def test_a_links_preview_is_no_edit(make_site):
    site, old = make_site("slack"), {"user": "UANA", "ts": slack_stamp(), "text": "<https://a.test>"}
    site.post(slack(**old), changed(old, old | {"attachments": [{"title": "A page"}]}))
    assert (site.texts(), site.edits()) == (["https://a.test"], [])


@pytest.mark.parametrize("has_thread", [False, True])
def test_a_deleted_message_becomes_a_note_that_a_late_edit_does_not_undo(make_site, has_thread):
    site, old = make_site("slack"), {"user": "UANA", "ts": slack_stamp(), "text": MOVES[0]}
    late = changed(old, old | {"text": MOVES[1]})
    tombstone = changed(old, old | {"subtype": "tombstone", "user": "USLACKBOT", "text": "This message was deleted."})
    deletion = slack(None, subtype="message_deleted", user=None, deleted_ts=old["ts"], previous_message=old)
    site.post(slack(**old), tombstone if has_thread else deletion, late)
    assert (site.edits(), site.facts()) == ([DELETED], [])
