import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.files import attached, noise, png
from tests.support.servers import eventually

NAME = "team/a b?c#d"
CALL = {"id": "c1", "function": {"name": "look", "arguments": "{}"}}


@pytest.fixture
def api(make_client, serving):
    client = make_client(reply="external")
    with client.workers():
        yield serving(client)


def post(http, path, status=None, **body):
    answer = http.post(f"/v1/{path}", json={"conversation": NAME} | body)
    assert answer.status_code in ([status] if status else (200, 202, 204)), answer.text
    return answer.json() if answer.content else None


def exchange(http, id, text, reply, **fields):
    context = post(http, "events?wait=context", id=id, text=text, **fields)["context"]
    assert http.post(f"/v1/turns/{context['turn']}/reply", json={"text": reply}).status_code == 202
    return context


def log(http):
    return http.get("/v1/events", params={"conversation": NAME}).json()["items"]


def next_request(http):
    return json.dumps(post(http, "preview", text="And now?")["request"])


def test_an_edit_a_rewind_and_an_erasure_change_the_next_request_and_show_in_the_log(api):
    for number, word in enumerate(("apples", "pears", "plums"), 1):
        exchange(api, f"m/{number}", f"Order {word}", f"Reply {number}")
    post(api, "edit", id="m/1", text="Order figs")
    post(api, "rewind", id="m/3")
    assert post(api, "erase-message", id="m/2")["events"] == 1

    request = next_request(api)
    assert [word for word in ("apples", "figs", "pears", "plums", "Reply 3") if word in request] == ["figs"]
    assert [(each["text"], each["edited_to"], each["set_aside"]) for each in log(api)] == [
        ("Order apples", "Order figs", False),
        ("Reply 1", None, False),
        ("Reply 2", None, False),
        ("Order plums", None, True),
        ("Reply 3", None, True),
    ]
    post(api, "edit", id="m/1", text="")
    assert log(api)[0]["edited_to"] == ""
    post(api, "edit", 404, id="m/3", text="Too late")
    post(api, "erase-message", 422, id=None)


def test_regenerate_waits_for_the_new_turn_and_not_the_old(api):
    old = exchange(api, "m1", "Tell a joke", "A poor one")
    new = post(api, "regenerate?wait=context")
    assert (new["events"][0]["id"], new["turn"] != old["turn"]) == ("m1", True)
    assert "A poor one" not in json.dumps(new["context"]["request"])


def test_a_cancelled_turn_keeps_what_the_user_saw_and_refuses_a_late_reply(api):
    turn = post(api, "events?wait=context", id="m1", text="Go on")["turn"]
    status = api.post(f"/v1/turns/{turn}/cancel", json={"text": "Once upon"}).json()
    assert (status["cancelled"], status["reply"]["text"]) == (True, "Once upon")
    api.post(f"/v1/turns/{turn}/reply", json={"text": "Once upon a time"})
    assert [each["text"] for each in log(api)] == ["Go on", "Once upon"]
    assert post(api, "events?wait=reply", id="m1", text="Go on")["cancelled"]


def test_an_event_is_cancelled_before_any_worker_has_seen_it(http):
    post(http, "events", id="m1", text="Go on")
    assert post(http, "cancel", id="m1")["cancelled"]
    assert post(http, "events", role="assistant", reply_to="m1", text="Late")["events"][0]["status"] == "cancelled"
    waited = post(http, "events?wait=context", id="m1", text="Go on")
    assert (waited["cancelled"], waited["context"], waited["timed_out"]) == (True, None, False)


def test_a_wait_for_an_event_that_was_set_aside_ends_and_says_so(http):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, http, "events?wait=context&timeout=60", id="m1", text="Go on")
        eventually(lambda: log(http))
        post(http, "rewind", id="m1")
        assert waiting.result(30)["error"] == "The event was set aside."


def test_a_finished_agent_run_is_recorded_whole_or_not_at_all_and_opens_no_turn(api):
    post(api, "events?wait=context", id="m1", text="Look it up")
    run = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "text": "42"},
        {"role": "assistant", "reply_to": "m1", "text": "It is 42."},
    ]
    run = [each | {"conversation": NAME} for each in run]
    assert api.post("/v1/events", json=[*run[:2], run[2] | {"id": "m1"}]).status_code == 409
    assert len(log(api)) == 1
    assert api.post("/v1/events", json=run).status_code == 202
    assert post(api, "events?wait=reply", id="m1", text="Look it up")["reply"]["text"] == "It is 42."
    assert api.get("/v1/status").json()["backlog"] == 0
    assert len(api.get("/v1/turns").json()["items"]) == 1


def test_a_stored_assistant_that_alone_replies_from_outside_is_claimed_with_its_options_and_files(client, http):
    assert http.post("/v1/claims").status_code == 409
    assert http.put("/v1/assistants/desk", json={"reply": "external"}).json()["version"] == 1
    event = {"id": "m1", "assistant": "desk", "options": {"system": "Be dry."}, "metadata": {"ticket": 7}}
    event |= {"attachments": [attached(png())]}
    with client.workers():
        post(http, "events", **event)
        (context,) = http.post("/v1/claims", json={"timeout": 60}).json()["items"]
        answer = {"text": "A red", "ending": "cut_off", "metadata": {"cost": 2}}
        http.post(f"/v1/turns/{context['turn']}/reply", json=answer)
        reply = post(http, "events?wait=reply", **event)["reply"]
    assert (context["assistant"], context["assistant_version"], context["metadata"]) == ("desk", 1, {"ticket": 7})
    assert "Be dry." in json.dumps(context["request"])
    assert (reply["ending"], reply["metadata"]) == ("cut_off", {"ticket": 7})
    asked, answered = log(http)
    assert (asked["options"]["system"], answered["metadata"]) == ("Be dry.", {"cost": 2})
    assert "hash" in asked["attachments"][0]
    assert attached(png())["data"] not in json.dumps(asked) + http.get("/v1/turns").text
    assert attached(png())["data"] in http.get("/v1/export").text


def test_versions_are_listed_compared_and_rolled_back(api):
    api.put("/v1/assistants/desk", json={"policy": {"persona": "Be brief."}})
    exchange(api, "m1", "Hello", "Hi", assistant="desk")
    longer = {"policy": {"persona": "Be thorough, patient and very polite to everyone."}}
    assert api.put("/v1/assistants/desk?share=0.5", json=longer).json()["share"] == 0.5
    compared = api.post("/v1/assistants/desk/compare", json={"before": 1, "after": 2}).json()
    assert (compared["changed"], compared["tokens_after"] > compared["tokens_before"]) == (1, True)
    assert api.post("/v1/assistants/desk/rollback").json()["settings"] == {"policy": {"persona": "Be brief."}}
    refused = api.put("/v1/assistants/desk", json={"policy": {"tools": "tools.json"}})
    assert (refused.status_code, "cannot name a file" in refused.text) == (422, True)
    assert [each["version"] for each in api.get("/v1/assistants/desk/versions").json()["items"]] == [1, 2, 3]
    assert [(each["name"], each["version"]) for each in api.get("/v1/assistants").json()["items"]] == [("desk", 3)]


def test_a_key_that_posts_messages_cannot_store_an_assistant_by_any_route(client, http, key_for):
    client.assistants.put("desk", {"policy": {"persona": "Be brief."}})
    records, other = list(client.export()), client.for_tenant("acme")
    for path, status in (("import", 403), ("run", 403), ("events", 422)):
        assert http.post(f"/v1/{path}", json=records, headers=key_for(client, "acme")).status_code == status
    assert not other.assistants.list()
    assert http.post("/v1/import", json=records, headers=key_for(client, "acme", "admin")).json()["stored"] == 1


def test_by_default_only_routes_that_take_events_have_room_for_the_largest_attachments(client, listening):
    event = {"conversation": NAME, "attachments": [attached(noise(1850, seed)) for seed in (1, 2)]}
    with httpx2.Client(base_url=listening(client), trust_env=False, timeout=120) as http:
        assert http.post("/v1/events", json=event).status_code == 202
        for path, megabytes in (("events", 64), ("edit", 16), ("channels/any", 16)):
            assert http.post(f"/v1/{path}", content=bytes(megabytes * 2**20 + 1)).status_code == 413
