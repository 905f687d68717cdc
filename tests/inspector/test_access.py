import pytest

from prebrief.pipeline.admin import keys
from tests.inspector.pages import addresses, browser_of, chat, dead_turn, everything_stored, place, text_of

FACT = {"user": "maya", "action": "add", "text": "Rides a tandem"}


def signed_in(client, tenant, *scopes):
    key, secret = keys.create(client._services, tenant, scopes or ("read",))
    pages = browser_of(client)
    assert "Overview" in text_of(pages.post("/sign-in", data={"key": secret}))
    return pages, key


def test_once_a_key_exists_every_page_and_form_asks_for_one(tour, last_turn):
    keys.create(tour._services, "default")
    pages = browser_of(tour)
    for path in (
        "/",
        "/conversations",
        "/nowhere",
        f"/turns/{last_turn.turn}/request.json",
        *addresses(last_turn.turn),
    ):
        page = text_of(pages.get(path), 401)
        assert "Sign in" in page
        assert "loire" not in page
    forms = ("/dead-letters", "/tenant", "/conversations/1/facts", "/conversations/1/preview")
    for path in (*forms, f"/turns/{last_turn.turn}/what-if"):
        assert pages.post(path, data=FACT).status_code == 401


def test_signing_in_sets_a_guarded_cookie_and_returns_to_the_page_but_never_to_another_site(tour):
    secret = keys.create(tour._services, "default")[1]
    pages = browser_of(tour, follow_redirects=False)
    assert 'name="to" value="/conversations/1?upto=5"' in pages.get("/conversations/1?upto=5").text
    assert "wrong or revoked" in text_of(pages.post("/sign-in", data={"key": "pb_wrong"}, follow_redirects=True), 401)
    for to in ("/conversations/1", "//example.org", "https://example.org", "/\r\nx: y"):
        response = pages.post("/sign-in", data={"key": f" {secret} ", "to": to})
        assert response.headers["location"] in ("/inspector/", f"/inspector{to}")
    cookie = response.headers["set-cookie"].lower()
    assert all(word in cookie for word in ("httponly", "samesite=strict", "path=/inspector"))
    assert secret not in pages.get("/").text
    pages.post("/sign-out")
    assert pages.get("/").status_code == 401
    assert "Secure" in pages.post("https://localhost/inspector/sign-in", data={"key": secret}).headers["set-cookie"]


def test_a_revoked_key_is_signed_out(tour):
    pages, key = signed_in(tour, "default")
    keys.revoke(tour._services, key.id)
    assert pages.get("/").status_code == 401


def test_a_cookie_of_another_server_does_not_lock_a_keyless_one(pages):
    assert pages.get("/", headers={"cookie": "prebrief_key=pb_other"}).status_code == 200


def test_no_page_shows_or_changes_another_tenants_data(tour, last_turn):
    letter = dead_turn(tour)
    pages, _ = signed_in(tour, "other", "admin")
    before = everything_stored(tour)
    pages.cookies.set("prebrief_tenant", "default")
    for path in (
        *addresses(last_turn.turn, place(tour)),
        "/conversations/1",
        f"/turns/{last_turn.turn}/request.json",
        f"/turns/{letter}",
    ):
        assert "loire" not in text_of(pages.get(path), 404)
    for path in (
        "/",
        "/conversations",
        "/conversations?q=l",
        "/conversations?q=maya",
        f"/conversations?q={last_turn.turn}",
    ):
        page = text_of(pages.get(path))
        assert "loire" not in page
        assert "failing" not in page
    for path in (
        f"/conversations/{place(tour)}/facts",
        f"/conversations/{place(tour)}/preview",
        f"/turns/{last_turn.turn}/what-if",
    ):
        assert pages.post(path, data=FACT).status_code == 404
    assert "already" in text_of(pages.post("/dead-letters", data={"letter": letter, "action": "retry"}))
    assert pages.post("/tenant", data={"tenant": "default"}).status_code == 403
    assert everything_stored(tour) == before
    tour.for_tenant("other").import_history(chat("Hello."))
    assert "peanuts" not in text_of(pages.get(f"/conversations/{place(tour, 3)}/facts?user=maya"))


def test_the_operator_chooses_the_tenant(tour):
    tour.for_tenant("zoë; co").import_history(chat("Hello.", name="theirs"))
    pages, _ = signed_in(tour, None)
    page = text_of(pages.post("/tenant", data={"tenant": "zoë; co"}))
    assert "theirs" in page
    assert "loire" not in page


@pytest.mark.parametrize(
    ("scopes", "fact", "retry"), [(("read",), 403, 403), (("read", "ingest"), 200, 403), (("admin",), 200, 200)]
)
def test_changes_need_the_scopes_that_the_api_asks_for(tour, scopes, fact, retry):
    letter = dead_turn(tour)
    pages, _ = signed_in(tour, "default", *scopes)
    assert ('value="retry"' in pages.get("/").text) == (retry == 200)
    assert ('value="correct"' in pages.get(f"/conversations/{place(tour)}/facts").text) == (fact == 200)
    assert pages.post(f"/conversations/{place(tour)}/facts", data=FACT).status_code == fact
    assert pages.post("/dead-letters", data={"letter": letter, "action": "retry"}).status_code == retry


def test_a_key_that_cannot_read_cannot_sign_in(client):
    secret = keys.create(client._services, "default", ["ingest"])[1]
    assert "scope read" in text_of(browser_of(client).post("/sign-in", data={"key": secret}), 403)


def test_a_post_from_another_site_changes_nothing_even_with_the_cookie(tour):
    pages, _ = signed_in(tour, "default", "admin")
    before = everything_stored(tour)
    foreign = [{"sec-fetch-site": site} for site in ("cross-site", "same-site")]
    foreign += [{"origin": origin} for origin in ("null", "http://localhost:9", "http://localhost.example.org")]
    for headers in foreign:
        assert "another site" in text_of(
            pages.post(f"/conversations/{place(tour)}/facts", data=FACT, headers=headers), 403
        )
    assert everything_stored(tour) == before
    assert (
        pages.post(f"/conversations/{place(tour)}/facts", data=FACT, headers={"origin": "http://localhost"}).status_code
        == 200
    )
