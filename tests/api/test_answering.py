import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.events import assistant, call, result, user
from tests.support.servers import eventually


@pytest.fixture
def outside(make_client, database_url):
    client = make_client(database_url=database_url, reply="external")
    with client.workers():
        yield client


def claimed(http, **asked):
    return http.post("/v1/claims", json=asked).json()["items"]


def test_a_sender_that_waits_gets_the_reply_of_a_worker_that_waits(outside, serving):
    http = serving(outside)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(claimed, http, timeout=60)
        sending = pool.submit(http.post, "/v1/events?wait=reply&timeout=60", json=user("Hello"))
        (context,) = working.result()
        assert claimed(http) == []
        first, second = (http.post(f"/v1/turns/{context['turn']}/reply", json={"text": text}) for text in ("Hi", "Yo"))
        answer = sending.result()
    assert (first.json()["status"], second.json()["status"]) == ("stored", "repeat")
    assert (answer.status_code, answer.json()["state"], answer.json()["reply"]["text"]) == (202, "closed", "Hi")


def test_a_tool_round_is_a_turn_and_an_acknowledgement_closes_one(outside, serving):
    http = serving(outside)
    turn = http.post("/v1/events?wait=context", json=user("Order 7?")).json()["turn"]
    assert http.post(f"/v1/turns/{turn}/reply", json={}).status_code == 422
    assert http.post(f"/v1/turns/{turn}/reply", json={"tool_calls": [call("a")]}).status_code == 202
    context = http.post("/v1/events?wait=context", json=result("a", "Shipped")).json()["context"]
    assert context["request"]["messages"][-1]["content"] == "Shipped"
    assert context == http.get(f"/v1/turns/{context['turn']}").json()
    assert http.post(f"/v1/turns/{context['turn']}/acknowledge").status_code == 204
    assert http.get(f"/v1/turns/{context['turn']}/status").json()["state"] == "closed"
    assert http.post(f"/v1/turns/{context['turn']}/extend").status_code == 409


def test_a_context_comes_again_when_its_lease_ends_unless_that_is_extended(outside, serving):
    http = serving(outside)
    for event in outside.send([user("Hello", "kept"), user("Hello", "dropped")]):
        outside.wait_for_context(event)
    turns = {context["conversation"]: context["turn"] for context in claimed(http, limit=5, lease_seconds=1)}
    assert http.post(f"/v1/turns/{turns['kept']}/extend", json={"lease_seconds": 600}).status_code == 204
    assert [context["turn"] for context in claimed(http, limit=5, timeout=60)] == [turns["dropped"]]


def test_our_own_worker_answers_a_sender_that_waits(make_client, serving, model):
    client = make_client(reply="llm", llm=model.settings("openai"))
    model.script("Hello there", 401)
    with client.workers():
        good, bad = (serving(client).post("/v1/events?wait=reply", json=user("Hi")).json() for _ in range(2))
    assert good["reply"]["text"] == "Hello there"
    assert (bad["state"], bad["reply"], "401" in bad["error"]) == ("dead", None, True)


def test_a_wait_that_runs_out_is_still_a_202_and_can_be_taken_up_again(http, client):
    event = user("Hello", id="1")
    late = http.post("/v1/events?wait=context&timeout=0.05", json=event)
    assert (late.status_code, late.json()["timed_out"]) == (202, True)
    with client.workers():
        again = http.post("/v1/events?wait=context", json=event).json()
    assert (again["events"][0]["status"], again["timed_out"], again["context"]["event_ids"]) == ("repeat", False, ["1"])


def test_a_wait_ends_when_its_event_is_erased(http, client):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.post, "/v1/events?wait=reply&timeout=200", json=user("Hello"))
        eventually(lambda: list(client.export()))
        client.erase(conversation="c")
        assert waiting.result().json()["error"] == "The event was erased."


def test_what_can_have_no_turn_cannot_be_waited_for_or_claimed(http, client):
    assert http.post("/v1/events?wait=reply", json=assistant("Hello")).status_code == 422
    assert http.post("/v1/events?wait=reply", json=[]).status_code == 422
    assert 'reply = "external"' in http.post("/v1/claims").json()["detail"]
    (turn,) = http.post("/v1/run", json=[user("Hello", id="1")]).json()["turns"]
    assert http.post(f"/v1/turns/{turn}/reply", json={"text": "Hi"}).status_code == 409


def test_far_more_waiting_requests_than_threads_leave_the_server_free(make_client, serving):
    app = serving(make_client(reply="external")).app
    runtime = app.state.runtime

    async def scene():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1") as http:
            waits = [http.post("/v1/events?wait=reply&timeout=250", json=user("Hi", f"c{n}")) for n in range(60)]
            waits += [http.post("/v1/claims", json={"timeout": 250}) for _ in range(60)]
            waiting = asyncio.gather(*waits)
            while (await http.get("/v1/status")).json()["backlog"] < 60:
                await asyncio.sleep(0.05)
            assert not waiting.done()
            runtime.stop_waiting()
            return [answer.status_code for answer in await waiting]

    assert asyncio.run(asyncio.wait_for(scene(), 100)) == [202] * 60 + [200] * 60
