import hashlib
import re

import pytest

from prebrief.pipeline.queries import traffic
from prebrief.pipeline.queries.what_if import what_if
from prebrief.pipeline.store import contexts
from tests.inspector.pages import (
    HOSTILE,
    addresses,
    browser_of,
    chat,
    dead_turn,
    everything_stored,
    last_as_turn,
    text_of,
)


def test_every_page_shows_hostile_text_as_text_on_both_databases(make_client, database_url):
    client = make_client(HOSTILE, database_url=database_url, policy={"budget": 900})
    texts = (f"We decided to live in {HOSTILE}", "I live in Oslo.", "I moved to Lyon.", f"Where do I live? {HOSTILE}")
    client.facts.add(HOSTILE, HOSTILE, pinned=True)
    context = last_as_turn(client, chat(*texts, name=HOSTILE, filler=30, speaker=HOSTILE))
    dead_turn(client, HOSTILE + "2")
    pages = browser_of(client)
    responses = [pages.get(path) for path in ("/", "/?period=week", "/conversations", *addresses(context.turn))]
    responses += [
        pages.get("/conversations", params={"q": HOSTILE}),
        pages.post("/conversations/1/preview", data={"text": HOSTILE, "about": HOSTILE}),
        pages.post(f"/turns/{context.turn}/what-if", data={"text": HOSTILE, "about": HOSTILE}),
    ]
    for response in responses:
        assert response.status_code == 200, response.url
        assert "&lt;/textarea&gt;" in response.text
        assert not re.search(r"<script|<img src=x| style=", response.text), response.url
        assert response.headers["content-security-policy"].startswith("default-src 'none'; style-src 'self';")


def test_the_root_leads_to_the_overview_which_tells_a_newcomer_what_to_do(client):
    pages = browser_of(client)
    assert "prebrief import" in text_of(pages.get("http://localhost/"))
    client.import_history(chat("The kayak is red.", "Thanks."))
    assert "preview its next message" in text_of(pages.get("http://localhost/inspector"))
    assert not any("inspector" in path for path in pages.app.openapi()["paths"])


def test_links_keep_the_prefix_of_a_proxy(tour):
    page = browser_of(tour, root_path="/tools").get("http://localhost/tools/inspector/conversations/1").text
    assert all(link.startswith(("/tools/inspector/", "#")) for link in re.findall(r'(?:href|action|src)="(.*?)"', page))


def test_the_overview_counts_every_turn_even_where_it_samples(tour, pages, monkeypatch):
    monkeypatch.setattr(traffic, "SAMPLE", 2)
    assert f"Turns {len(list(tour.turns()))} in this period" in text_of(pages.get("/"))
    assert "Turns 0 in this period" in text_of(pages.get("/?period=month"))


def test_a_live_turn_shows_its_fan_out_its_model_call_and_its_usage(make_client, model):
    client = make_client(reply="llm", llm={"base_url": model.base_url, "model": "stub"})
    with client.workers():
        (event,) = client.send({"conversation": "live", "text": "Hello"})
        client.wait_for_reply(event)
    pages = browser_of(client)
    page = text_of(pages.get(f"/turns/{next(client.turns()).turn}"))
    assert re.search(r"Backlog .* History .* Fitting .* Model call .* stub counted \d+ tokens in", page)
    assert "as reported" in text_of(pages.get("/"))


def test_the_turn_page_has_every_reason_and_the_json_is_the_request_byte_for_byte(pages, last_turn):
    page = text_of(pages.get(f"/turns/{last_turn.turn}"))
    assert f"{last_turn.tokens} of {last_turn.budget} tokens" in page
    assert all(row.reason in page for row in last_turn.receipt)
    assert re.search(r"\d+% of the request is the same opening", page)
    assert (
        hashlib.sha256(pages.get(f"/turns/{last_turn.turn}/request.json").content).hexdigest() == last_turn.request_hash
    )


def test_paging_reaches_every_message_and_every_conversation_once(client):
    client.import_history(chat("First.", "Last.", filler=60))
    client.import_history([{"conversation": f"c{number}", "text": "Hi"} for number in range(70)])
    pages = browser_of(client)

    def walk(path, label, pattern):
        page = pages.get(path).text
        link = re.search(rf'href="/inspector([^"]*)">[← ]*{label}', page)
        return re.findall(pattern, page) + (walk(link[1].replace("&amp;", "&"), label, pattern) if link else [])

    assert sorted(map(int, walk("/conversations/1", "Earlier", r'id="m(\d+)"'))) == list(range(1, 124))
    listed = walk("/conversations", "Older", r'conversations/(\w+)"')
    assert len(listed) == len(set(listed)) == 71


def test_a_conversation_is_found_by_its_name_its_user_or_a_turn(pages, last_turn):
    for words in ("loire", "maya", last_turn.turn):
        assert "loire-tour" in text_of(pages.get("/conversations", params={"q": words}))
    assert "Nothing found" in text_of(pages.get("/conversations?q=%25"))
    assert "New session after" in text_of(pages.get("/conversation?name=loire-tour"))


def test_each_version_of_the_summary_can_be_opened(pages):
    versions = re.findall(r"version=(\d+)", pages.get("/conversations/1/summary").text)
    assert len(versions) > 2
    assert f"Messages #1–{int(versions[-1]) - 1}," in text_of(
        pages.get(f"/conversations/1/summary?version={versions[-1]}")
    )


def test_a_fact_is_corrected_pinned_and_forgotten(tour, pages):
    def change(action, text=""):
        fact = tour.facts.list("maya")[-1].id
        return pages.post("/conversations/1/facts", data={"user": "maya", "fact": fact, "action": action, "text": text})

    assert "The fact was added" in text_of(change("add", "Rides a tandem"))
    assert "Rides a trike" in text_of(change("correct", "Rides a trike"))
    assert "Rides a tandem" in text_of(pages.get("/conversations/1/facts?past=1"))
    assert "must not be blank" in text_of(change("correct", " "), 422)
    change("pin")
    assert "Rides a trike" in str(tour.preview({"conversation": "loire-tour", "user": "maya", "text": "Hi"}).request)
    change("forget")
    assert not any("Rides a" in fact.text for fact in tour.facts.list("maya"))


@pytest.mark.parametrize(("action", "state"), [("retry", "queued"), ("drop", "dropped")])
def test_a_dead_letter_is_retried_or_dropped(client, action, state):
    pages, letter = browser_of(client), dead_turn(client)
    assert "the budget is 20" in text_of(pages.get("/"))
    assert "This turn has no context" in text_of(pages.get(f"/turns/{letter}"))
    text_of(pages.post("/dead-letters", data={"letter": letter, "action": action}))
    assert client.turn_status(letter).state == state
    assert "already" in text_of(pages.post("/dead-letters", data={"letter": letter, "action": action}))


def test_a_what_if_and_a_preview_store_nothing(tour, pages, last_turn):
    before, path = everything_stored(tour), f"/turns/{last_turn.turn}/what-if"
    assert "the same, byte for byte" in text_of(pages.post(path, data={"budget": "900", "strategy": "full"}))
    for strategy in ("full", "focused", "minimal"):
        form = {"budget": "1,500", "strategy": strategy, "text": "I moved to Ghent. Where is the ferry?", "about": "7"}
        assert "of 1,500 tokens" in text_of(pages.post(path, data=form))
        assert "of 1,500 tokens" in text_of(pages.post("/conversations/1/preview", data=form))
    assert everything_stored(tour) == before


@pytest.mark.parametrize("strategy", ["full", "focused", "minimal"])
def test_a_what_if_gives_the_request_that_the_other_message_would_really_have_had(make_client, strategy):
    def built(tenant, last, policy):
        client = make_client(tenant, policy=policy)
        events = [each | {"at": "2025-01-01T10:00:00Z"} for each in chat("I live in Oslo.", last, filler=40)]
        return client, last_as_turn(client, events)

    client, real = built("real", "I moved to Lyon.", {"budget": 700})
    other, expected = built("other", "Where do I live, and why there?", {"budget": 800, "strategy": strategy})
    with client._services.database.read() as tx:
        row = contexts.by_id(tx, "real", [real.turn])[real.turn]
    tried = what_if(client._services, row, other.settings.policy, "Where do I live, and why there?")
    assert tried.context.request == expected.request


@pytest.mark.parametrize(
    ("form", "words"),
    [({"budget": "20"}, "Raise the budget"), ({"budget": "-1"}, "whole number"), ({"strategy": "x"}, "strategy")],
)
def test_a_what_if_that_cannot_be_built_says_why_and_keeps_what_was_typed(pages, last_turn, form, words):
    page = text_of(pages.post(f"/turns/{last_turn.turn}/what-if", data=form | {"text": "My own words"}), 422)
    assert words in page
    assert "My own words" in page


def test_on_a_long_conversation_the_stored_summary_stands_in_until_the_exact_one_is_asked_for(make_client, monkeypatch):
    monkeypatch.setattr("prebrief.pipeline.queries.what_if.MOST_FOLDED", 100)
    client = make_client(policy={"budget": 900})
    last_turn, pages = (
        last_as_turn(client, chat("We decided to start in Oslo.", "Thanks.", filler=90)),
        browser_of(client),
    )
    for path, budget in ((f"/turns/{last_turn.turn}/what-if", "700"), ("/conversations/1/preview", "1100")):
        form = {"budget": budget, "text": "Which snacks?"}
        assert "The summary is approximate" in text_of(pages.post(path, data=form))
        assert "approximate" not in text_of(pages.post(path, data=form | {"exact": "true"}))
        assert "approximate" not in text_of(pages.post(path, data=form))


def test_odd_addresses_get_a_page_and_never_a_crash(pages, last_turn):
    turn = f"/turns/{last_turn.turn}"
    odd = ("0", "9" * 30, "%00", "nan", "%ED%A0%80", "+")
    paths = ("/?period=", "/conversations?q=", "/conversations?before=1&at=", "/conversations/", "/turns/", "/x/")
    paths += (f"{turn}/why?q=", f"{turn}/why?upto=", f"{turn}/what-if?budget=", "/conversations/1?q=")
    paths += ("/conversations/1/facts?user=", "/conversations/1/facts?skip=", "/conversation?name=")
    for path in paths:
        for value in odd:
            response = pages.get(path + value)
            assert response.status_code in (200, 404, 422), path + value
            assert response.headers["content-type"].startswith("text/html"), path + value


def test_an_expired_turn_keeps_its_receipt_and_its_answers(tour, pages, last_turn):
    with tour._services.database.write() as tx:
        contexts.expire(tx, -1, 1000)
    for path in ("/", *addresses(last_turn.turn)):
        text_of(pages.get(path))
    assert "no longer kept" in text_of(pages.get(f"/turns/{last_turn.turn}/request"))
    assert "The request has expired" in text_of(pages.get(f"/turns/{last_turn.turn}/why?seq=2"))


def test_no_page_of_a_group_shows_an_erased_user(make_client):
    client = make_client(policy={"budget": 700})
    events = chat(
        "I live in Oslo.", "We decided on Zanzibar.", "Who said Zanzibar?", "Where to?", filler=30, user="ann"
    )
    events[2]["user"] = events[4]["user"] = "bob"
    client.import_history(events[:4])
    *_, context = client.run(events[4:], inline=True)
    pages = browser_of(client)
    assert "Zanzibar" in text_of(pages.get(f"/turns/{context.turn}/why?seq=3"))
    client.erase(user="bob")
    for path in ("/", *addresses(context.turn), f"/turns/{context.turn}/why?seq=3", "/conversations/1?upto=9"):
        assert "zanzibar" not in text_of(pages.get(path)).lower(), path
