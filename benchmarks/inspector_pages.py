"""The CPU time of each page of the inspector on one long conversation, at the default budget, on SQLite.

Usage: python -m benchmarks.inspector_pages [MESSAGES] [DATABASE_FILE]

A database file is kept, so that a second run need not import the conversation again.
"""

import random
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient

from prebrief import Client, Settings, demo
from prebrief.api import create_app

TURNS = 12
REPEATS = 3
QUESTION = "Which size of inner tubes did I need for the old bike?"


def conversation(length: int) -> Iterator[dict[str, str]]:
    """The demo's sentences in a seeded order, each with a few other words, and a pause every 200 messages."""
    chance, at = random.Random(7), datetime(2024, 1, 1, tzinfo=UTC)
    said = {
        role: [each["text"] for each in demo.events() if each["role"] == role and "text" in each]
        for role in ("user", "assistant")
    }
    words = " ".join(said["assistant"]).split()
    for number in range(length):
        role = "assistant" if number % 2 else "user"
        at += timedelta(hours=9) if number % 200 == 0 else timedelta(seconds=40)
        text = f"{chance.choice(said[role])} {' '.join(chance.sample(words, 4))}"
        yield {"conversation": "long", "id": str(number), "role": role, "at": at.isoformat(), "text": text}


def fill(client: Client, length: int) -> None:
    events = list(conversation(length))
    events[-2]["text"] = QUESTION
    client.import_history(events[: -2 * TURNS])
    list(client.run(events[-2 * TURNS :], inline=True))


def pages(turn: str, length: int) -> dict[str, tuple[str, dict[str, str] | None]]:
    here, there = "/conversations/1", f"/turns/{turn}"
    return {
        "Overview": ("/", None),
        "Conversations": ("/conversations", None),
        "Transcript, in the middle": (f"{here}?upto={length // 2}", None),
        "Transcript, a search": (f"{here}?q=night+ferry", None),
        "Turns": (f"{here}/turns", None),
        "Summary": (f"{here}/summary", None),
        "Facts": (f"{here}/facts", None),
        "Turn": (there, None),
        "Request": (f"{there}/request", None),
        "Why was this left out?": (f"{there}/why?seq={length // 2}", None),
        "Preview": (f"{here}/preview", {"text": QUESTION}),
        "What if: another message": (f"{there}/what-if", {"text": "How do we cross the Channel?"}),
        "What if: another budget": (f"{there}/what-if", {"budget": "16000"}),
    }


def measure(client: Client, length: int) -> None:
    turn = list(client.turns("long"))[-1].turn
    browser = TestClient(create_app(client), base_url="http://localhost/inspector")

    def load(path: str, form: dict[str, str] | None) -> tuple[float, int]:
        started = time.process_time()
        response = browser.post(path, data=form) if form else browser.get(path)
        response.raise_for_status()
        return 1000 * (time.process_time() - started), len(response.content)

    # Loads the vocabulary, the word vectors and the shared templates, which a server does once.
    load("/conversations/1/preview", {"text": QUESTION})
    print(f"| Page, at {length:,} messages | First, with empty caches | Again | Size |\n|---|---|---|---|")
    for name, request in pages(turn, length).items():
        client._services.cache.clear()
        first, size = load(*request)
        again = median(load(*request)[0] for _ in range(REPEATS))
        print(f"| {name} | {first:,.0f} ms | {again:,.0f} ms | {size / 1000:,.0f} kB |", flush=True)


def main(messages: str = "100000", file: str | None = None) -> None:
    with TemporaryDirectory() as folder:
        path = Path(file or f"{folder}/pages.db")
        is_new = not path.exists()
        with Client(Settings(database_url=f"sqlite:///{path}")) as client:
            if is_new:
                fill(client, int(messages))
            measure(client, int(messages))


if __name__ == "__main__":
    main(*sys.argv[1:])
