import jsonschema_rs
import pytest

from tests.support.events import exchanges, user, words
from tests.support.servers import eventually

AWKWARD = ["+351 900/1?a=b#c", "..", "群", "<b>"]


def pages(http, path, **asked):
    while True:
        page = http.get(path, params=asked | {"limit": 2}).json()
        yield page["items"]
        if page["next"] is None:
            return
        asked["cursor"] = page["next"]


def test_cursors_go_through_turns_events_and_conversations_once(make_client, serving, database_url):
    http, name = serving(make_client(database_url=database_url)), AWKWARD[0]
    events = [user(f"Message {number}", name, id=str(number)) for number in range(4)]
    turns = http.post("/v1/run", json=events + [user("Hi", other, id="1") for other in AWKWARD[1:]]).json()["turns"]

    def through(path, field, **asked):
        return [[item[field] for item in page] for page in pages(http, path, **asked)]

    assert through("/v1/turns", "turn", conversation=name) == [turns[:2], turns[2:4]]
    assert through("/v1/turns", "turn") == [turns[:2], turns[2:4], turns[4:6], turns[6:]]
    assert through("/v1/turns", "turn", until="2001-01-01T00:00:00Z") == [[]]
    assert through("/v1/events", "seq", conversation=name) == [[1, 2], [3, 4]]
    assert through("/v1/conversations", "conversation") == [sorted(AWKWARD)[:2], sorted(AWKWARD)[2:]]
    assert http.get("/v1/turns?conversation=nobody").json() == {"items": [], "next": None}
    for path in ("/v1/turns", "/v1/conversations", "/v1/events"):
        assert http.get(path, params={"conversation": name, "cursor": "\x00?"}).status_code == 422


def test_the_published_schemas_describe_real_events_and_contexts(http):
    event, context = (http.get(f"/v1/schemas/{name}").json() for name in ("event", "context"))
    built = http.post("/v1/preview?budget=300", json=user("Hello")).json()
    assert built["budget"] == 300
    assert jsonschema_rs.is_valid(event, user("Hello")) and not jsonschema_rs.is_valid(event, {"text": "Hello"})
    assert jsonschema_rs.is_valid(context, built) and not jsonschema_rs.is_valid(context, built | {"tokens": "many"})


def test_an_export_is_imported_whole_by_another_tenant(http):
    assert http.post("/v1/import", json=[user("I live in Oslo."), user("Hi", "d")]).json()["stored"] == 2
    http.patch("/v1/state?conversation=c", json={"step": 1})
    exported, other = http.get("/v1/export").content, {"Prebrief-Tenant": "other"}
    assert http.post("/v1/import", content=exported, headers=other).status_code == 200
    assert http.get("/v1/export", headers=other).content == exported
    assert "Oslo" in http.get("/v1/facts?user=c", headers=other).text
    assert http.get("/v1/state?conversation=c", headers=other).json() == {"step": 1}


@pytest.mark.parametrize("name", AWKWARD[:2])
def test_facts_profile_and_state_reach_the_context(http, name):
    own = {"user": name, "conversation": name}

    def request():
        return str(http.post("/v1/preview", json=user("Hello", name)).json()["request"])

    added = http.post("/v1/facts", params=own, json={"text": "Rides a tandem"}).json()
    changed = http.patch(f"/v1/facts/{added['id']}", params=own, json={"text": "Rides a trike", "pinned": True}).json()
    http.patch("/v1/profile", params=own, json={"name": "Ada", "timezone": "Europe/Lisbon"})
    assert "trike" in request() and "Ada" in request() and "tandem" not in request()
    assert len(http.get("/v1/facts", params=own | {"history": True}).json()["items"]) == 2

    assert http.delete(f"/v1/facts/{changed['id']}", params=own).status_code == 204
    assert http.patch("/v1/profile", params=own, json={"name": None}).json()["timezone"] == "Europe/Lisbon"
    assert "trike" not in request() and "Ada" not in request()
    http.patch("/v1/state", params=own, json={"a": 1, "b": 2})
    assert http.patch("/v1/state", params=own, json={"a": None}).json() == {"b": 2}


def test_recall_packages_and_handoffs_answer_as_the_client_does(http, client):
    client.import_history([*exchanges(3), user("The locker code is 4471.")])
    found = http.post("/v1/recall", json={"conversation": "c", "query": "locker code", "limit": 1}).json()
    assert [item["text"] for item in found["items"]] == ["The locker code is 4471."]
    handoff = http.post("/v1/handoff", json={"conversation": "c", "budget": 500}).json()
    assert handoff["text"] == client.handoff("c", budget=500).text
    packing = {"purpose": "review", "items": [{"text": words(100), "tier": 1}]}
    assert http.post("/v1/packages", json=packing | {"budget": 200}).json()["tokens"] <= 200
    assert "the budget is 20" in http.post("/v1/packages", json=packing | {"budget": 20}).json()["detail"]


def test_replay_rebuild_and_erasure(http, client):
    list(client.run(exchanges(3, size=200), inline=True))
    assert http.post("/v1/replay/verify").json()["matched"] == 3
    assert http.post("/v1/replay/diff", json={"policy": {"budget": 400}}).json()["changed"] == 2
    assert http.post("/v1/rebuild").json() == {"conversations": 1}
    assert http.post("/v1/erase", json={}).status_code == 422
    assert http.post("/v1/erase", json={"user": "c"}).json()["events"] == 6
    assert http.get("/v1/export").content == b""


@pytest.mark.parametrize("setting", ["providers", "recall", "focus"])
def test_a_caller_cannot_change_settings_that_name_code_files_or_urls(http, setting):
    for path in ("/v1/replay/diff", "/v1/replay/publish"):
        assert http.post(path, json={"policy": {setting: {}}}).json()["detail"] == f'unknown field "policy.{setting}"'


def test_a_dead_letter_is_listed_retried_and_dropped(make_client, serving):
    client = make_client(policy={"budget": 100, "oversize": "fail"})
    http = serving(client)
    with client.workers():
        answer = http.post("/v1/events?wait=context", json=user(words(500))).json()
        assert (answer["state"], answer["context"], "budget is 100" in answer["error"]) == ("dead", None, True)
        assert http.post(f"/v1/dead-letters/{answer['turn']}/retry").status_code == 204
        (letter,) = eventually(lambda: http.get("/v1/dead-letters").json()["items"])
    assert [http.delete(f"/v1/dead-letters/{letter['id']}").status_code for _ in range(2)] == [204, 404]
