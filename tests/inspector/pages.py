"""Load the inspector's pages with no browser, and the chats that the tests look at."""

import html
import re
from contextlib import suppress

from fastapi.testclient import TestClient

from prebrief import PrebriefError
from prebrief.api import create_app
from tests.support.files import attached, png

HOSTILE = "</textarea></pre><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">{{7*7}}"


def browser_of(client, **options):
    return TestClient(create_app(client), base_url="http://localhost/inspector", **options)


def text_of(response, status=200):
    assert response.status_code == status, response.text[-1500:]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def place(client, pk=1):
    """A tenant's key opens a conversation by its address, never by its number."""
    with client._services.database.read() as tx:
        return tx.value("SELECT address FROM conversations WHERE pk = :pk", pk=pk)


def addresses(turn, pk=1):
    """Every page that shows a conversation or a turn."""
    of_conversation = (
        "",
        "?q=1",
        "?q=live+in",
        "/messages/1",
        "/turns",
        "/summary",
        "/facts",
        "/facts?past=1",
        "/preview",
    )
    of_turn = ("", "/request", "/why", "/why?seq=1", "/why?q=live+in", "/what-if", "/what-if?budget=2000&about=1")
    return [*(f"/conversations/{pk}{end}" for end in of_conversation), *(f"/turns/{turn}{end}" for end in of_turn)]


def chat(*texts, name="chat", filler=0, **fields):
    """Each of a user's texts gets a reply. The filler comes before the last text."""
    asked = [*texts[:-1], *(f"What is {number} times seven, roughly?" for number in range(filler)), texts[-1]]
    events = []
    for number, text in enumerate(asked):
        events += [{"text": text, **fields}, {"role": "assistant", "text": f"Here is answer {number} for you."}]
    return [event | {"conversation": name, "id": f"e{seq}"} for seq, event in enumerate(events[:-1], 1)]


def last_as_turn(client, events):
    client.import_history(events[:-1])
    (context,) = client.run(events[-1:], inline=True)
    return context


def dead_turn(client, name="failing"):
    with suppress(PrebriefError):
        list(
            client.run(
                [{"conversation": name, "id": "1", "text": "Hello there, and how are you on this fine day?"}],
                budget=20,
                inline=True,
            )
        )
    (letter,) = client.dead_letters.list()
    return letter.id


def everything_stored(client):
    with client._services.database.read() as tx:
        tables = ("conversations", "events", "users", "edits", "turns", "contexts", "policies", "jobs", "inbox")
        return {table: tx.all(f"SELECT * FROM {table}") for table in tables}


def revised_chat(client):
    """Gives its turns: one whose message is edited, one rewound, one cancelled, one regenerated, and the last."""
    client.assistants.put("desk", {"policy": {"persona": "Be brief."}})
    options = {"system": "Be dry.", "tools": [{"name": "look"}], "budget": 9000}
    files = [
        attached(png(64, 64), name="square.png", text="A red square"),
        {"media_type": "image/png", "url": "https://example.com/a.png"},
    ]

    def ask(id, text, **fields):
        return client.wait_for_context(client.send({"conversation": "shop", "id": id, "text": text} | fields)[0])

    with client.workers():
        first = ask("m1", "Order apples", assistant="desk", options=options, metadata={"ticket": 7}, attachments=files)
        client.reply(first, "Done.")
        client.reply(rewound := ask("m2", "Order plums"), "Those too.")
        client.edit("shop", "m1", "Order figs")
        client.rewind("shop", "m2")
        client.cancel(cancelled := ask("m3", "Tell a story"), "Once upon")
        client.reply(regenerated := ask("m4", "Tell a joke"), "A poor one.")
        client.reply(last := client.wait_for_context(client.regenerate("shop")), "A better one.")
    return [each.turn for each in (first, rewound, cancelled, regenerated, last)]
