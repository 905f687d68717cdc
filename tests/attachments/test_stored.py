import pytest

from prebrief import InputError
from tests.support.assistant import converse
from tests.support.events import assistant, exchanges, user
from tests.support.files import attached, noise, pdf
from tests.support.model_server import Reply
from tests.support.requests import rows
from tests.support.tables import select

PHOTO = noise(300)


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.glob("test.db*"))


def test_an_image_that_stays_in_fifty_requests_is_stored_once(client):
    events = [user("Look", attachments=[attached(PHOTO)])]
    events += [each for n in range(49) for each in (assistant("Yes."), user(f"And {n}?"))]
    assert [len(rows(context, "attachments", "kept")) for context in client.run(events)] == [1] * 50
    ((pages,),), ((size,),) = select(client, "PRAGMA page_count"), select(client, "PRAGMA page_size")
    assert select(client, "SELECT data FROM blobs WHERE length(data) > 99") == [(PHOTO,)]
    assert pages * size < 3 * len(PHOTO)


def test_an_export_imports_as_the_same_conversation(make_client, database_url):
    first, second = (make_client(tenant, database_url=database_url) for tenant in "ab")
    files = [attached(PHOTO, name="a", text="b"), attached(pdf(), "application/pdf"), attached(b"\xe9", "text/plain")]
    files += [{"media_type": "image/png", "url": "https://example.com/a"}, {"media_type": "audio/ogg", "name": "lost"}]
    first.import_history([user(None, attachments=files), assistant("Seen.")])
    exported = list(first.export())
    assert exported[0]["attachments"] == files
    second.import_history(exported)
    first.import_history(exported)
    assert list(second.export()) == list(first.export()) == exported
    asked = user("Again", at=exported[-1]["at"])
    assert first.preview(asked).request == second.preview(asked).request


def test_a_file_goes_with_the_last_message_that_has_it(make_client, database_url, tmp_path):
    client = make_client(database_url=database_url)
    files = [attached(PHOTO, name="zebrafish.png", text="quokka"), attached(b"axolotl", "text/plain")]
    for name in "ab":
        list(client.run([user("Look", name, id="m", attachments=files), assistant("Ok", name), user("More", name)]))
    client.erase(conversation="a")
    assert files[0]["data"] in str(client.preview(user("Again", "b")).request)
    client.erase_message("b", "m")
    assert not select(client, "SELECT hash FROM blobs WHERE length(data) > 99")
    left = str([client.preview(user("Again", "b")), *client.turns(), *client.export()]).encode() + on_disk(tmp_path)
    assert not [trace for trace in (PHOTO[9000:9040], b"zebrafish", b"quokka", b"axolotl") if trace in left]


def test_an_erased_caption_leaves_the_turns_that_recalled_it(make_client, tmp_path):
    client = make_client(policy={"budget": 3000})
    note = attached(PHOTO, text="Remember that the boiler's serial number is KX-4471.")
    client.import_history([user(None, id="m", attachments=[note], at="2026-03-01T09:00:00Z"), *exchanges(120, 20)])
    (context,) = client.run([user("What is the serial number of the boiler?")])
    assert "KX-4471" in str(context.request)
    client.erase_message("c", "m")
    left = [*client.turns(), client.preview(user("And the boiler's serial number?"))]
    assert b"KX-4471" not in str(left).encode() + on_disk(tmp_path)


@pytest.mark.parametrize("taken_back", ["KX-4471", "cellar"])
def test_a_search_that_quoted_a_captioned_message_follows_it(make_client, model, taken_back):
    client = make_client(reply="llm", llm=model.settings(recall_rounds=1), policy={"budget": 3000})
    note = attached(PHOTO, text="The boiler's serial number is KX-4471.")
    first = user(
        "From the cellar" if taken_back == "cellar" else None, id="m", attachments=[note], at="2026-03-01T09:00:00Z"
    )
    client.import_history([first, *exchanges(120, 20)])
    model.script(Reply(tool_calls=[("recall_past_conversation", {"query": "boiler serial number"})]))
    with client.workers():
        converse(client, "Hello")
    assert taken_back in model.calls[1].last_text
    if taken_back == "cellar":
        client.edit("c", "m", "From the attic")
    else:
        client.erase_message("c", "m")
    assert taken_back not in str(client.preview(user("Hello")).request)


def test_a_message_past_its_limit_is_refused(client):
    with pytest.raises(InputError, match="21 attachments"):
        client.send(user("Look", attachments=[attached(PHOTO)] * 21))
