import base64
from types import SimpleNamespace

import pytest

from prebrief.pipeline.admin import keys
from tests.inspector.pages import addresses, browser_of, place, revised_chat, text_of
from tests.support.files import attached, png


@pytest.fixture
def shop(make_client, database_url):
    client = make_client(database_url=database_url, reply="external")
    return SimpleNamespace(client=client, turns=revised_chat(client), pages=browser_of(client))


def test_the_pages_tell_what_was_chosen_attached_and_taken_back(shop):
    def page(path):
        return text_of(shop.pages.get(path))

    first, rewound, cancelled, regenerated, last = shop.turns
    for path in {path for turn in shop.turns for path in addresses(turn)} | {"/", "/conversations"}:
        assert attached(png(64, 64))["data"] not in page(path)

    turn = page(f"/turns/{first}")
    for words in ("desk , version 1", "System Be dry.", "Tools look", "Budget 9000", '{"ticket": 7}', "square.png"):
        assert words in turn
    assert f"image/png · {len(png(64, 64))} bytes A red square" in turn
    assert "Edited since, to Order figs" in turn
    assert "cancelled" in page(f"/turns/{cancelled}")
    assert "Reply set aside" in page(f"/turns/{regenerated}")

    transcript = page("/conversations/1")
    assert transcript.index("Order figs") < transcript.index("Before Order apples")
    assert transcript.count("set aside") == 3
    listed = page("/conversations/1/turns")
    assert all(words in listed for words in ("Order apples", "regenerated", "cancelled"))
    assert "Order figs" in page("/conversations/1?q=figs")
    assert page("/conversations/1?q=plums").count("set aside") == 1

    assert "had set it aside before this turn" in page(f"/turns/{last}/why?seq=3")
    assert "word for word" in page(f"/turns/{rewound}/why?seq=3")
    assert "Order apples" in page(f"/turns/{rewound}/why?seq=1")
    assert "apples" not in page(f"/turns/{last}/request")
    tried = text_of(shop.pages.post("/conversations/1/preview", data={"text": "And now?", "about": "3"}))
    assert ("Be brief." in tried, "had set it aside" in tried) == (True, True)


def test_only_a_stored_raster_image_is_served_and_only_to_its_tenant(client):
    files = [attached(png()), {"media_type": "text/plain", "data": base64.b64encode(b"<script>1</script>").decode()}]
    files.append({"media_type": "image/png", "url": "https://example.com/a.png"})
    client.import_history([{"conversation": "a", "attachments": files}])
    pages, own, other = (
        browser_of(client),
        *({"Authorization": f"Bearer {keys.create(client._services, name)[1]}"} for name in ("default", "rival")),
    )
    path = f"/conversations/{place(client)}/messages/1/images"
    image = pages.get(f"{path}/1", headers=own)
    assert (image.content, image.headers["content-type"]) == (png(), "image/png")
    assert [pages.get(f"{path}/{number}", headers=own).status_code for number in (2, 3, 4)] == [404] * 3
    assert (pages.get(f"{path}/1", headers=other).status_code, pages.get(f"{path}/1").status_code) == (404, 401)
    assert pages.get(f"/conversations/{place(client)}", headers=own).text.count(f"{path}/") == 1


def test_a_refused_message_shows_as_withheld_beside_its_words(make_client):
    client = make_client(reply="external")
    with client.workers():
        context = client.wait_for_context(client.send({"conversation": "a", "text": "Something rude"})[0])
        client.reply(context, "No.", ending="refused")
    pages = browser_of(client)
    assert "withheld" in (transcript := text_of(pages.get("/conversations/1")))
    assert "Before Something rude" in transcript
    assert "Something rude Withheld since" in text_of(pages.get(f"/turns/{context.turn}"))
