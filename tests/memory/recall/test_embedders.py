import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from prebrief.pipeline.providers.facts import Facts
from tests.memory.recall import embedders
from tests.memory.recall.chats import Chat, chatter, policy

OWN = "tests.memory.recall.embedders"
SAID = "User: I keep the zorblat upstairs."


@pytest.fixture(autouse=True)
def _history(chat: Chat) -> None:
    chat.say([*chatter(20), SAID.removeprefix("User: "), *chatter(80, seed=1)])


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rows = [{"index": n, "embedding": row} for n, row in enumerate(embedders.private_words(asked["input"]))]
        is_known = (self.path, self.headers["Authorization"], asked["model"]) == ("/v1/embeddings", "Bearer key", "m")
        self.send_response(200 if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": rows[::-1]}).encode())

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture
def endpoint() -> Iterator[dict[str, str]]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "model": "m", "api_key_env": "EMBED_KEY"}
        server.shutdown()


def test_a_change_of_embedder_indexes_again_and_never_mixes_vectors(chat: Chat) -> None:
    before = chat.section("Where is the kettle?")
    assert SAID not in chat.recalled("quinx?")
    for embedder in (f"{OWN}:private_words", f"{OWN}:Wider"):
        assert chat.recalled("quinx?", embedder=embedder)[0] == SAID
    assert chat.recalled("zorblat?", embedder="none")[0] == SAID
    assert chat.section("Where is the kettle?") == before


def test_an_outside_embedder_sees_each_message_once(chat: Chat) -> None:
    chat.recalled("quinx?", embedder=f"{OWN}:private_words")
    chat.services.cache.clear()
    embedders.seen.clear()
    chat.say(["one", "two"])
    chat.recalled("quinx?", embedder=f"{OWN}:private_words")
    assert len(embedders.seen) == 3, "the query, and the two messages that left the window"


def test_an_endpoint_is_used_and_recall_outlives_its_refusal(
    chat: Chat, endpoint: dict[str, str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("EMBED_KEY", "wrong")
    assert chat.section("zorblat?", embedder="openai", endpoint=endpoint).data == {"degraded": ["embedder"]}
    monkeypatch.setenv("EMBED_KEY", "key")
    section = chat.section("quinx?", embedder="openai", endpoint=endpoint)
    assert (section.items[0].text, section.data) == (SAID, {})


@pytest.mark.parametrize("name", ["broken", "ragged", "missing"])
def test_recall_goes_on_without_an_embedder_that_fails(chat: Chat, name: str, caplog: pytest.LogCaptureFixture) -> None:
    chat.index(policy(embedder=f"{OWN}:{name}"), chat.head)
    section = chat.section("Where is the zorblat?", embedder=f"{OWN}:{name}")
    assert (section.items[0].text, section.data) == (SAID, {"degraded": ["embedder"]})
    assert name in caplog.text
    assert "zorblat" not in caplog.text


def test_only_a_built_in_embedder_lets_a_replay_build_the_section_again() -> None:
    assert Facts().follows_from_log(policy(embedder="none"))
    assert not Facts().follows_from_log(policy(embedder=f"{OWN}:Wider"))
