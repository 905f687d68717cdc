"""The walk over every route, with each key that must not open it."""

import json

import pytest
from fastapi.routing import iter_route_contexts

from prebrief.pipeline.store import turns
from tests.support.events import user

SECRET = "zanzibar"
OPEN = {"/healthz", "/readyz"}
OWNED = {"conversation": "theirs", "user": "theirs"}

# Written out apart from the routes, so that a route that loses a scope fails here.
ROUTES = {
    "GET /v1/stream": ("read", None),
    "POST /v1/events": ("ingest", user("Hello", "theirs", id="e1")),
    "POST /v1/preview": ("read", user("Where do I live?", "theirs")),
    "POST /v1/import": ("ingest", [user("Hello", "theirs", id="e1")]),
    "POST /v1/run": ("ingest read", [user("Hello", "theirs", id="e1")]),
    "POST /v1/claims": ("ingest read", {}),
    "POST /v1/turns/{turn}/reply": ("ingest", {"text": "Hi"}),
    "POST /v1/turns/{turn}/acknowledge": ("ingest", None),
    "POST /v1/turns/{turn}/extend": ("ingest", {}),
    "POST /v1/turns/{turn}/cancel": ("ingest read", {}),
    "POST /v1/cancel": ("ingest read", {"conversation": "theirs", "id": "e1"}),
    "POST /v1/edit": ("ingest", {"conversation": "theirs", "id": "e1", "text": "Hi"}),
    "POST /v1/rewind": ("ingest", {"conversation": "theirs", "id": "e1"}),
    "POST /v1/regenerate": ("ingest", {"conversation": "theirs"}),
    "GET /v1/assistants": ("read", None),
    "GET /v1/assistants/{name}/versions": ("read", None),
    "POST /v1/assistants/{name}/compare": ("admin", {"before": 1, "after": 1}),
    "POST /v1/assistants/{name}/rollback": ("admin", {"version": 1}),
    "PUT /v1/assistants/{name}": ("admin", {"policy": {"persona": "Be brief."}}),
    "GET /v1/turns": ("read", None),
    "GET /v1/turns/{turn}": ("read", None),
    "GET /v1/turns/{turn}/receipt": ("read", None),
    "GET /v1/turns/{turn}/status": ("read", None),
    "GET /v1/conversations": ("read", None),
    "GET /v1/events": ("read", None),
    "GET /v1/export": ("read", None),
    "GET /v1/facts": ("read", None),
    "POST /v1/facts": ("ingest", {"text": "Rides daily"}),
    "PATCH /v1/facts/{fact}": ("ingest read", {"pinned": True}),
    "DELETE /v1/facts/{fact}": ("ingest", None),
    "GET /v1/profile": ("read", None),
    "PATCH /v1/profile": ("ingest read", {"timezone": "UTC"}),
    "GET /v1/state": ("read", None),
    "PATCH /v1/state": ("ingest read", {"step": 2}),
    "POST /v1/recall": ("read", {"conversation": "theirs", "query": "live"}),
    "POST /v1/results": ("read", {"conversation": "theirs", "handle": "r1x0000"}),
    "POST /v1/turns/{turn}/calls": ("read", {"tool_calls": []}),
    "POST /v1/erase-tenant": ("admin", {"tenant": "not this one"}),
    "POST /v1/packages": ("read", {"items": [{"text": "Go", "tier": 1}], "purpose": "review"}),
    "POST /v1/handoff": ("read", {"conversation": "theirs"}),
    "GET /v1/status": ("read", None),
    "GET /v1/dead-letters": ("read", None),
    "POST /v1/dead-letters/{letter}/retry": ("admin", None),
    "DELETE /v1/dead-letters/{letter}": ("admin", None),
    "POST /v1/replay/verify": ("admin", {}),
    "POST /v1/replay/diff": ("admin", {"policy": {"budget": 500}}),
    "POST /v1/replay/publish": ("admin", {}),
    "POST /v1/rebuild": ("admin", {"conversation": "theirs"}),
    "POST /v1/erase": ("admin", {"user": "theirs"}),
    "POST /v1/erase-message": ("admin", {"conversation": "theirs", "id": "e1"}),
    "GET /openapi.json": ("", None),
    "GET /v1/schemas/{name}": ("", None),
    "GET /metrics": ("read", None),
}
NAMES = {"turn": "t", "fact": "f", "letter": "l", "name": "event"}


def ask(http, route, headers, names=NAMES):
    method, path = route.split()
    params = OWNED | ({"event": "e1", "timeout": 0} if path == "/v1/stream" else {})
    return http.request(method, path.format(**names), params=params, json=ROUTES[route][1], headers=headers)


def test_the_walk_covers_every_route_in_the_document(http):
    paths = http.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths.keys() - OPEN for method in paths[path]} == ROUTES.keys()


def test_no_route_opens_with_no_key_or_a_wrong_one(http, client, key_for):
    real = key_for(client, "acme", "admin")["Authorization"]
    for value in (None, "Bearer", "Bearer nonsense", real[:-1], real.replace("Bearer", "Basic")):
        for route in ROUTES:
            answer = ask(http, route, {"Authorization": value} if value else {})
            assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer"), route
    assert all(http.get(path).status_code == 200 for path in OPEN)


def test_routes_outside_the_document_show_nothing_without_a_key(http, client, key_for):
    client.import_history([user(f"I live in {SECRET}.", SECRET)])
    key_for(client, "default")
    for route in iter_route_contexts(http.app.routes):
        is_public = route.path in OPEN or any(word in route.path for word in ("/channels/", ".css", ".svg", "/sign-"))
        for method in () if is_public else route.methods:
            path = route.path_format.format_map(dict.fromkeys(route.param_convertors, "1"))
            answer = http.request(method, path, follow_redirects=False)
            assert answer.status_code in (303, 401, 403), (method, path)
            assert SECRET not in answer.text


@pytest.mark.parametrize("held", ["ingest", "read", "ingest read", "admin"])
def test_a_route_opens_only_to_a_key_with_all_its_scopes(make_client, serving, key_for, held):
    client = make_client(reply="external")
    http, headers = serving(client), key_for(client, None, *held.split())
    for route, (needed, _) in ROUTES.items():
        is_enough = held == "admin" or set(needed.split()) <= set(held.split())
        # That one names another tenant, or it would revoke the key.
        opened = (422,) if route == "POST /v1/erase-tenant" else (200, 201, 202, 204, 404, 409)
        assert ask(http, route, headers).status_code in (opened if is_enough else (403,)), route


def test_another_tenants_key_sees_what_it_would_if_the_first_tenant_did_not_exist(
    make_client, serving, key_for, database_url, tmp_path
):
    theirs = make_client("acme", database_url=database_url, reply="external")
    with theirs.workers():
        sent = theirs.send([user(f"I live in {SECRET}.", name, id="e1") for name in ("theirs", SECRET)])
        turn, letter = (theirs.wait_for_context(event).turn for event in sent)
    with theirs._services.database.write() as tx:
        turns.end(tx, turns.find(tx, "acme", letter), "dead", SECRET)
    theirs.assistants.put(NAMES["name"], {"policy": {"persona": SECRET}})
    theirs.set_state("theirs", {"town": SECRET})
    theirs.set_profile("theirs", name=SECRET)
    names = NAMES | {"turn": turn, "letter": letter, "fact": theirs.facts.add("theirs", f"Likes {SECRET}").id}

    def held():
        return list(theirs.export()), theirs.turn_status(turn), theirs.dead_letters.list(), list(theirs.turns())

    def seen_from(client):
        http, headers = serving(client), key_for(client, "rival", "admin")
        # Reads come first, while the rival has nothing of its own.
        writes = ("POST /v1/events", "POST /v1/import", "POST /v1/run", "POST /v1/facts")
        answers = {route: ask(http, route, headers, names) for route in sorted(ROUTES, key=writes.__contains__)}
        assert not any(word in answer.text for answer in answers.values() for word in (SECRET, "acme"))
        return {route: (answer.status_code, timeless(answer)) for route, answer in answers.items()}

    def timeless(answer):
        if not answer.content or answer.url.path in ("/v1/preview", "/v1/run") or answer.status_code == 201:
            return None
        return json.loads(answer.text)

    before = held()
    alone = make_client(database_url=f"sqlite:///{tmp_path / 'empty.db'}", reply="external")
    alone._services.bus.ping()  # Like the other, it then has a stream to publish replays on.
    assert seen_from(theirs) == seen_from(alone)
    assert held() == before

    http, own = serving(theirs), key_for(theirs, "acme", "admin")
    assert all(ask(http, route, own, names).status_code == 200 for route in ROUTES if route.startswith("GET /v1"))
