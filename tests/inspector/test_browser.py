import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from prebrief.api import create_app
from prebrief.pipeline.admin import keys
from tests.conftest import needing
from tests.inspector.pages import HOSTILE, addresses, chat, dead_turn, last_as_turn, revised_chat
from tests.support.servers import eventually, program

pytestmark = pytest.mark.slow
PATIENCE = 90_000


@pytest.fixture(scope="module")
def browser():
    path = needing(lambda: program("chromium"))
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Serves a client, and opens a page on it. No page may load an outside address or break the security policy."""
    complaints = []
    with ExitStack() as stack:

        def open_page(client, **options):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            base = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(uvicorn.Config(create_app(client), lifespan="off", ws="none", log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.started)
            page = stack.enter_context(browser.new_context(base_url=base, **options)).new_page()
            page.set_default_timeout(PATIENCE)
            page.on("request", lambda request: request.url.startswith(base) or complaints.append(request.url))
            page.on("console", lambda note: "Content Security Policy" in note.text and complaints.append(note.text))
            page.goto("/")
            return page

        yield open_page
    assert not complaints


def test_an_operator_signs_in_and_walks_from_the_overview_to_why_and_to_a_what_if(visit, tour):
    secret = keys.create(tour._services, "default")[1]
    page = visit(tour)
    page.get_by_label("API key").fill(secret)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="which snacks should I pack").click()
    assert "prebrief_key" not in page.evaluate("document.cookie")
    page.get_by_role("link", name="Why was this left out?").click()
    page.get_by_label("Find a message").fill("royal castle in Amboise")
    page.keyboard.press("Enter")
    expect(page.locator("#answer blockquote")).to_contain_text("royal castle")
    expect(page.locator(".verdict")).to_contain_text("It was left out")

    page.get_by_role("link", name="Try it").last.click()
    expect(page.get_by_role("status")).to_contain_text("→ kept")
    old, new = (page.get_by_role("region", name=name) for name in ("As it was", "As it would be"))
    assert "royal castle" in new.text_content()
    assert "royal castle" not in old.text_content()

    page.get_by_label("Budget").fill("800")
    page.get_by_role("textbox", name="Message").fill("Which town has the royal castle?")
    page.get_by_role("button", name="Compare").click()
    expect(new).to_contain_text("of 800 tokens")
    expect(page.get_by_role("status")).to_contain_text("→ recalled")


def test_a_newcomer_previews_imported_history_and_corrects_a_fact_by_keyboard_alone(visit, make_client):
    client = make_client(policy={"budget": 700})
    client.import_history(chat("I live in Oslo.", "The spare key is under the blue flowerpot.", "Thanks.", filler=40))
    page = visit(client)

    def reach(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("(document.activeElement.name || document.activeElement.innerText).trim()") == text:
                return
        pytest.fail(f"Tab never reaches {text}")

    def press(text):
        reach(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    press("Preview")
    reach("text")
    page.keyboard.insert_text("Where is the spare key?")
    press("Preview")
    expect(page.get_by_role("table", name="Recalled messages", exact=True)).to_contain_text("blue flowerpot")
    press("Facts")
    reach("Correct")
    page.keyboard.press("Enter")
    reach("text")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text("Lives in Bergen")
    press("action")
    assert [fact.text for fact in client.facts.list("chat")] == ["Lives in Bergen"]


def test_html_and_script_show_as_text_and_no_page_is_wider_than_a_phone(visit, make_client):
    client, odd = make_client(policy={"budget": 1200}), HOSTILE + "W" * 150
    context = last_as_turn(client, chat(f"We decided to live in {odd}", odd, name=odd, filler=40, speaker=odd))
    client.facts.add(odd, odd)
    dead_turn(client)
    # With the security policy off, only the escaping stands between the text and the browser.
    page = visit(client, viewport={"width": 360, "height": 700}, color_scheme="dark", bypass_csp=True)
    for path in ("/", "/conversations", *addresses(context.turn)):
        page.goto(f"/inspector{path}")
        text, title, elements, width = page.evaluate(
            """[document.body.innerText, document.title, document.querySelectorAll('script, main img').length,
            document.documentElement.scrollWidth]"""
        )
        assert "</textarea></pre><script>" in text, path
        assert (title != "ran", elements, width) == (True, 0, 360), path
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 17, 20)"


def test_an_attached_image_is_drawn_and_an_attached_address_is_never_loaded(visit, make_client):
    client = make_client(reply="external")
    first, *_ = revised_chat(client)
    page = visit(client, viewport={"width": 360, "height": 700})
    for path in ("/conversations/1", f"/turns/{first}"):
        page.goto(f"/inspector{path}")
        page.get_by_alt_text("Attached image").scroll_into_view_if_needed()
        expect(page.get_by_alt_text("Attached image")).to_have_js_property("naturalWidth", 64)
        expect(page.get_by_text("https://example.com/a.png", exact=True)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
