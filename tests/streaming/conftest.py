import threading

import pytest

from tests.api.conftest import listening  # noqa: F401
from tests.workers.conftest import make_cluster  # noqa: F401

PLAIN = {"extractor": "none", "policy": {"counter": "bytes", "recall": {"enabled": False}}}


class Pause:
    """The stand-in stops each stream after the event that holds "WAIT", until `go_on`."""

    def __init__(self):
        self._over, self._is_cut = threading.Event(), False

    def __call__(self, call, events):
        for event in events:
            yield event
            if b"WAIT" in event and not self._over.is_set():
                self._over.wait()
                if self._is_cut:
                    return

    def go_on(self, *, cut=False):
        self._is_cut = cut
        self._over.set()


@pytest.fixture
def pause(model):
    model.on_stream = own = Pause()
    yield own
    own.go_on()


@pytest.fixture
def settings(model):
    return PLAIN | {"reply": "llm", "llm": {"base_url": model.base_url, "model": "test-model"}}


def until_paused(deltas):
    """The deltas up to the stand-in's pause."""
    seen = [next(deltas)]
    while "WAIT" not in text_of(seen):
        seen.append(next(deltas))
    return seen


def text_of(deltas):
    text = ""
    for delta in deltas:
        text = delta.text if delta.restart else text + delta.text
    return text


def replies(client):
    return [event["text"] for event in client.export() if event.get("role") == "assistant"]
