"""The stream's route, and what readers see when a process goes away."""

import json
import signal
from contextlib import contextmanager, suppress
from itertools import islice

import httpx2
import openai
import pytest

from tests.streaming.conftest import replies, text_of, until_paused
from tests.support.events import user
from tests.support.gateway import Gateway
from tests.support.servers import eventually, free_port

pytestmark = pytest.mark.slow


@contextmanager
def reading(address, event, **headers):
    """Yields each event's name, data and id."""

    def events(lines):
        fields = {}
        for line in lines:
            if not line and "data" in fields:
                yield fields["event"], json.loads(fields["data"]), fields.get("id")
            fields = fields | dict([line.split(": ", 1)]) if line else {}

    query = {"conversation": "c", "event": event.id}
    with httpx2.stream("GET", f"{address}/v1/stream", params=query, headers=headers, timeout=60) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        yield events(answer.iter_lines())


def test_a_restart_an_error_and_a_wrong_request_are_named(make_client, settings, listening, model, pause):
    address = listening(client := make_client(**settings))
    model.script("One WAIT two", "New", 400)
    with client.workers():
        with reading(address, sent := client.send(user("Hi"))[0]) as events:
            assert [data["text"] for _, data, _ in islice(events, 2)] == ["One", " WAIT"]
            pause.go_on(cut=True)
            *middle, (last, status, _) = events
        assert middle[0][0] == "restart" and "".join(data["text"] for _, data, _ in middle) == "New"
        assert (last, status["reply"]["text"]) == ("done", "New")
        with reading(address, client.send(user("Again"))[0]) as events:
            [(name, data, _)] = events
        assert name == "error" and "answered 400" in data["detail"]
    route = f"{address}/v1/stream?conversation=c&event="
    assert httpx2.get(route + "missing").status_code == 404
    assert httpx2.get(route + sent.id, headers={"Last-Event-ID": "x"}).status_code == 422


def test_a_server_stops_with_a_reader_attached_who_resumes_on_another(make_cluster, settings, listening, model, pause):
    cluster, port = make_cluster(**settings, worker={"drain_seconds": 600}), free_port()
    server, first = cluster.spawn("-m", "prebrief", "serve", "--port", str(port)), f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{first}/healthz")

    model.script("One WAIT two three")
    with cluster.client.workers():
        [sent] = cluster.client.send(user("Hi"))
        eventually(is_up)
        with reading(first, sent) as events:
            seen = list(islice(events, 2))
            server.send_signal(signal.SIGTERM)
            assert not list(events) and server.wait(60) == 0
        with reading(listening(cluster.client), sent, **{"Last-Event-ID": seen[-1][2]}) as events:
            pause.go_on()
            seen += events
    assert "".join(data["text"] for _, data, _ in seen[:-1]) == "One WAIT two three" and seen[-1][0] == "done"
    assert "Traceback" not in cluster.logs()


def test_a_killed_worker_gives_a_restart_or_an_error_and_one_reply(make_cluster, settings, listening, model, pause):
    cluster = make_cluster(**settings, worker={"lease_seconds": 2})
    client, doomed = cluster.client, cluster.start()
    sdk = Gateway(client, listening(client), "test-model").openai.chat.completions
    asked = {"model": "test-model", "messages": [{"role": "user", "content": "Hello"}], "stream": True}
    model.reply = lambda call: "First WAIT try" if model.received <= 2 else f"Re: {call.last_text[-2:]}"
    seen = until_paused(deltas := client.stream_reply(client.send(user("Hi"))[0]))
    chunks = iter(sdk.create(**asked))
    next(each for each in chunks if each.choices[0].delta.content == " WAIT")
    cluster.kill(doomed)
    with client.workers():
        with pytest.raises(openai.APIError, match="Send the request again"):
            list(chunks)
        rest = list(deltas)
        assert rest[0].restart and text_of(seen + rest) == "Re: Hi"
        assert "".join(each.choices[0].delta.content or "" for each in sdk.create(**asked)) == "Re: lo"
    assert replies(client).count("Re: Hi") == 1 and not any("WAIT" in text for text in replies(client))
