"""The inspector as a newcomer tries it: in a browser, on a narrow phone, and by keyboard."""

import json
import re
from statistics import mean

import pytest
from playwright.sync_api import expect

from prebrief.pipeline.admin import keys
from tests.inspector.pages import addresses, chat, dead_turn, last_as_turn
from tests.inspector.test_browser import browser, visit  # noqa: F401
from tests.support.events import assistant, user, words
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(visit):  # noqa: F811
    return lambda client: visit(client, viewport={"width": 320, "height": 640})


def press(page, name, role="button"):
    """By keyboard."""
    control = (
        page.locator("summary", has_text=name) if role == "summary" else page.get_by_role(role, name=name, exact=True)
    )
    control.first.focus()
    page.keyboard.press("Enter")


def search(page, text):
    page.get_by_role("searchbox").first.fill(text)
    page.keyboard.press("Enter")


def test_a_remedy_works_and_the_difference_is_true_and_adds_up(phone, make_client):
    client = make_client(policy={"budget": 900, "recall": {"cap": 40}})
    kayaks = [f"Kayak {n} is on shelf {n}, {words(12)}." for n in range(8)]
    context = last_as_turn(client, chat(*kayaks, "Where are the kayaks?", filler=60))
    recalled = {row.first_seq for row in context.receipt if row.section == "recalled"}
    page = phone(client)
    page.goto(f"/inspector/turns/{context.turn}/why?seq={min(set(range(1, 16, 2)) - recalled)}")
    expect(page.get_by_text("kept out by cap = 40")).to_be_visible()
    press(page, "Try it", "link")
    expect(page.get_by_role("status").first).to_contain_text("recalled")
    expect(page.locator(".chips").first).to_contain_text("is on shelf")
    sizes = [int(each.replace(",", "")) for each in page.locator(".compare td:nth-child(3)").all_inner_texts()]
    assert sum(sizes[:-1]) == sizes[-1]


def test_a_bad_value_is_named_beside_its_field_and_back_and_reload_keep_the_text(phone, tour, last_turn):
    page = phone(tour)
    page.goto(f"/inspector/turns/{last_turn.turn}/what-if")
    for text, budget, field in (
        ("", "900", "text"),
        ("Which tyres?", "4,5", "budget"),
        ("Which tyres?", "1,500", None),
    ):
        page.locator("textarea").fill(text)
        page.locator("[name=budget]").fill(budget)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator(f"#{field}-problem" if field else ".compare")).to_be_visible()
    press(page, "Receipt", "link")
    expect(page.get_by_role("heading", name="Timing")).to_be_visible()
    for step in (page.go_back, page.reload):
        step()
        expect(page.locator("textarea")).to_have_value("Which tyres?")
        expect(page.locator(".compare")).to_be_visible()
    assert "tyres" not in page.url


def test_a_search_finds_counts_marks_and_pages_and_why_offers_only_what_the_turn_saw(phone, client):
    events = [user(f"Order 12 of ÉCLAIRS, note {n}", id=str(n), user=f"member{n % 2}") for n in range(40)]
    client.import_history(events[:19])
    (context,) = client.run(events[19:20], inline=True)
    client.import_history(events[20:])
    page = phone(client)
    page.goto("/inspector/conversation?name=c")
    expect(page.locator("article").first).to_contain_text("member0")
    for wanted in ("12", "éclairs"):
        search(page, wanted)
        expect(page.locator("mark").first).to_have_text(re.compile(wanted, re.I))
        expect(page.get_by_text("40 messages hold that.")).to_be_visible()
    page.goto(f"/inspector/turns/{context.turn}/why?q=order")
    expect(page.get_by_text("20 messages hold that.")).to_be_visible()
    press(page, "← Earlier", "link")
    expect(page.locator(".pick")).to_have_count(6)


def test_a_conversation_is_found_by_any_part_of_its_name_or_its_users(phone, client):
    client.import_history([user("Hello", f"Ticket-{n}", user=f"Ana.Silva{n}") for n in range(60)])
    page = phone(client)
    page.goto("/inspector/conversations")
    search(page, "cket-59")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Ana.Silva59")])
    search(page, "SILVA")
    press(page, "Older →", "link")
    expect(page.locator("tbody tr")).to_have_count(10)
    assert not re.search(r"conversations/\d{1,6}\b|before=\d{1,6}\b", page.content() + page.url)


def test_a_users_page_shows_sources_and_corrects_exports_and_erases(phone, client):
    client.import_history([user("I live in Oslo.", "first", user="ana"), user("Mine too.", "other", user="bo")])
    page = phone(client)
    page.goto("/inspector/user?user=ana")
    expect(page.locator(".rows li")).to_contain_text("said in first")
    for text in (" ", "Lives in Bergen"):
        if not page.get_by_label("The fact's words").is_visible():
            press(page, "Correct", "summary")
        page.get_by_label("The fact's words").fill(text)
        with page.expect_navigation():
            press(page, "Pin")
        expect(page.get_by_role("alert" if text == " " else "status")).to_be_visible()
    assert [(fact.text, fact.pinned) for fact in client.facts.list("ana")] == [("Lives in Bergen", True)]
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)
    press(page, "Correct", "summary")
    press(page, "Forget", "summary")
    assert client.facts.list("ana") and page.get_by_role("button", name="Forget for good").is_visible()
    with page.expect_download() as download:
        press(page, "Export", "link")
    assert [each["text"] for each in json.loads(download.value.path().read_text())["events"] if "text" in each] == [
        "I live in Oslo."
    ]
    for typed, role in (("bo", "alert"), ("ana", "status")):
        page.get_by_label("Type the user's name").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_role(role)).to_contain_text("erased")
    assert {event["user"] for event in client.export()} == {"bo"}


def test_dead_letters_warn_are_retried_once_and_all_together(phone, make_client):
    client = make_client(policy={"budget": 10})
    with client.workers():
        client.send([user("Refund me.", f"c{n}") for n in range(30)])
        eventually(lambda: client.status().dead_letters == 30)
    letter = client.dead_letters.list()[0]
    client.import_history([assistant("Sorry.", letter.conversation), user("Never mind.", letter.conversation)])
    page = phone(client)
    press(page, "Retry", "summary")
    expect(page.get_by_text("may have withdrawn")).to_be_visible()
    client.dead_letters.retry(client.dead_letters.list()[1].id)
    press(page, "Retry")
    expect(page.get_by_role("status")).to_contain_text("already")
    press(page, "Retry all")
    expect(page.get_by_role("status")).to_contain_text("28 dead letters")
    assert [each.id for each in client.dead_letters.list()] == [letter.id]


def test_signing_in_leads_to_the_page_asked_for_and_an_operator_sees_the_tenants(phone, client):
    dead_turn(client.for_tenant("big shop"))
    client.for_tenant("empty one").set_state("c", {})
    key = keys.create(client._services, None, ["read"]).secret
    page = phone(client)
    page.goto("/inspector/conversations?q=x")
    for typed in ("wrong", key):
        page.get_by_label("API key").fill(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.reload()
    assert page.url.endswith("/inspector/conversations?q=x")
    press(page, "default", "summary")
    expect(page.get_by_role("button", name="big shop")).to_be_visible()
    page.get_by_label("Show another tenant").fill("new shop")
    page.keyboard.press("Enter")
    expect(page.locator("pre")).to_contain_text("prebrief import chats.jsonl --tenant 'new shop'")


def test_every_tab_is_in_reach_the_words_are_plain_and_the_chart_agrees_with_the_turns(phone, tour, last_turn, pages):
    page = phone(tour)
    for path in ("/", "/conversations", "/user?user=sam", *addresses(last_turn.turn)):
        page.goto(f"/inspector{path}{'&' if '?' in path else '?'}done=retry")
        edges = page.evaluate(
            "[...document.querySelectorAll('nav a, .account summary')].map(a => a.getBoundingClientRect().right)"
        )
        assert max(edges) <= 320 == page.evaluate("document.documentElement.scrollWidth"), path
        assert not re.search(r"tier \d|last roll|\bratio\b|tried again", page.inner_text("main"), re.I), path
    shares = (
        re.search(r"<b>(\d+)%</b> of the request", pages.get(f"/turns/{each.turn}").text) for each in tour.turns()
    )
    page.goto("/inspector/?period=all")
    shown = int(re.search(r"(\d+)%", page.locator(".tile", has_text="Cache reuse").inner_text())[1])
    assert abs(shown - mean(int(found[1]) for found in shares if found)) <= 1
    assert min(page.evaluate("[...document.querySelectorAll('.chart rect')].map(r => r.getBBox().height || 9)")) > 3


def test_versions_of_a_models_summary_show_their_difference(phone, make_client, model):
    client = make_client(llm=model.settings(), policy={"budget": 700, "summary_writer": "model"})
    model.reply = lambda call: (
        f"They talk of one gear, and it is noted in a note: {words(12)}. It is version {model.received}."
    )
    with client.workers():
        for number in range(16):
            client.wait_for_reply(client.send(user(f"Note {number}: {words(100)}"))[0])
            eventually(lambda: not client.status().jobs)
    page = phone(client)
    page.goto("/inspector/conversations/1/summary")
    expect(page.locator(".summary mark", has_text="It is version")).to_have_count(1)
    expect(page.locator(".summary mark", has_text="They talk")).to_have_count(0)
    expect(page.locator(".summary.muted")).to_contain_text("It is version")
