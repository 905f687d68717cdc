import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from prebrief import InputError
from prebrief.pipeline.steps import respond_external
from prebrief.web import bodies
from tests.support.nodes import Cluster
from tests.support.servers import eventually, free_port

CALLS = {"conversation": "c", "role": "assistant"}


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        (CALLS | {"tool_calls": [{}] * 2000}, "1,024"),
        (CALLS | {"tool_calls": [{}] * 400_000}, "500,000"),
        (CALLS | {"text": "", "extra": {"list": [0] * 600_000}}, "500,000"),
        (dict.fromkeys(map(str, range(20_000)), 1), "10,000"),
    ],
    ids=["calls", "more calls", "extra", "fields"],
)
def test_a_body_past_a_limit_is_refused_with_its_name(http, body, limit):
    answer = http.post("/v1/events", json=body)
    assert answer.status_code == 422 and limit in answer.json()["detail"]


def test_only_values_count_and_not_what_their_strings_hold(monkeypatch):
    monkeypatch.setattr(bodies, "MOST_VALUES", 50)
    chance = random.Random(18)
    for _ in range(300):
        count = chance.choice([20, 80])
        body = json.dumps(["".join(chance.choices('\\",[{é', k=chance.randrange(30))) for _ in range(count)]).encode()
        try:
            bodies.check_values(body)
        except InputError:
            count = -count
        assert count in (20, -80)


def test_wrong_keys_are_slowed_and_a_right_one_is_not(http, client, key_for):
    right = key_for(client, "default")
    assert http.get("/v1/status", headers=right).status_code == 200
    guess = (http.get("/v1/status", headers={"Authorization": f"Bearer {n}"}).status_code for n in range(5000))
    assert next(guess) == 401 and 429 in guess
    assert http.get("/v1/status", headers=right).status_code == 200


def test_one_claim_is_tried_for_a_message_however_many_workers_wait(make_client, listening, monkeypatch):
    client, tries, claim = make_client(reply="external"), [], respond_external.claim
    monkeypatch.setattr(respond_external, "claim", lambda *given: tries.append(1) or claim(*given))
    address = listening(client)
    with client.workers(), ThreadPoolExecutor(30) as threads, httpx2.Client(timeout=60) as http:
        waits = [threads.submit(http.post, f"{address}/v1/claims", json={"timeout": 50}) for _ in range(30)]
        for number in range(30):
            client.send({"conversation": str(number), "text": "Hello"})
            eventually(lambda: sum(each.done() for each in waits) > number)  # noqa: B023
    assert {len(each.result().json()["items"]) for each in waits} == {1} and len(tries) < 150


@pytest.mark.slow
def test_silent_sockets_and_half_sent_requests_are_closed(tmp_path, sqlite_url):
    port, head = free_port(), b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
    with Cluster(tmp_path, database_url=sqlite_url, server={"request_seconds": 1}) as cluster:
        cluster.start("-m", "prebrief", "serve", "--port", str(port))
        for sent, answer in ((b"", b""), (head, b""), (head + b"Content-Length: 99\r\n\r\n{", b"408")):
            with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
                connection.sendall(sent)
                assert answer in connection.makefile("rb").read()
