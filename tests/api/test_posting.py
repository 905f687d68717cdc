import asyncio
import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import httpx2
import pytest

from prebrief import ConflictError, Event, InputError, UnavailableError
from prebrief.pipeline.store import conversations
from prebrief.web.commits import Commits
from prebrief.web.lookups import outcome
from tests.conftest import needing
from tests.support.events import assistant, user
from tests.support.servers import PostgresServer, eventually


def texts(client):
    return [record["text"] for record in client.export()]


def test_a_post_gets_202_a_repeat_too_and_a_conflict_409(http, client):
    answers = [http.post("/v1/events", json=user(text, id="1")) for text in ("Hello", "Hello", "Other")]
    assert [answer.status_code for answer in answers] == [202, 202, 409]
    assert answers[1].json() == {"events": [{"conversation": "c", "id": "1", "status": "repeat", "seq": 1}]}
    assert texts(client) == ["Hello"]


def test_a_batch_with_one_bad_event_names_it_and_stores_nothing(http, client):
    answer = http.post("/v1/events", json=[user("Hello"), user("Hi", role="customer")])
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith('event 2: field "role"')
    assert texts(client) == []


def test_a_post_cannot_carry_an_edit(http):
    edit = {"kind": "state", "id": "1", "at": "2026-01-01T00:00:00Z", "conversation": "c", "body": {}}
    assert http.post("/v1/events", json=edit).status_code == 422


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["list", "lines"])
def test_a_body_is_json_or_json_lines_whatever_its_content_type(http, client, encoding, form):
    events = [user("Olá \u2028 😀"), user("二")]
    lines = "\r\n".join(json.dumps(event, ensure_ascii=False) for event in events) + "\r\n\r\n"
    body = (json.dumps(events) if form == "list" else lines).encode(encoding)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert http.post("/v1/events", content=body, headers=headers).status_code == 202
    assert texts(client) == ["Olá \u2028 😀", "二"]


@pytest.mark.parametrize("text", ["\ud83d", "a\x00b", "<|endoftext|>", " " * 200_000], ids=len)
def test_any_text_is_stored(http, client, text):
    assert http.post("/v1/events", content=json.dumps(user(text))).status_code == 202
    assert len(texts(client)[0]) == len(text)


BAD_BODIES = {
    b"": "required",
    b"null": "",
    b"7": "",
    b'{"conversation": "c", "text": "a"}\n{"text"': "line 2",
    b'{"conversation": "c", "text": "caf\xe9"}': "not UTF-8",
    b'{"conversation": "c", "text": NaN}': "NaN",
    b'{"conversation": "c", "text": "a", "\\ud800": 1}': "",
    b'{"conversation": ' + b"9" * 5000 + b"}": "too large",
    b'{"conversation": "c", "text": "a", "extra": ' + b'{"a":' * 40 + b"1" + b"}" * 41: "32 levels",
    b"[" * 200_000: "nested",
}


@pytest.mark.parametrize("body", BAD_BODIES, ids=len)
def test_a_bad_body_gets_422_with_its_cause(http, body):
    for path in ("/v1/events", "/v1/import", "/v1/preview"):
        answer = http.post(path, content=body)
        assert (answer.status_code, answer.json()["error"]) == (422, "invalid"), path
        assert BAD_BODIES[body] in answer.json()["detail"], path


def test_too_large_a_body_or_batch_gets_413(make_client, listening):
    client = make_client(server={"max_body_megabytes": 1, "max_batch": 3})
    body = json.dumps(user("a" * 2**20)).encode()
    with httpx2.Client(base_url=listening(client), trust_env=False) as http:
        answers = [
            http.post("/v1/events", content=body),
            http.post("/v1/events", content=iter([body[:9], body[9:]])),
            http.post("/v1/channels/any", content=body),
            http.post("/v1/events", json=[user("Hi")] * 4),
            http.post("/v1/import", json=[user("Hi")] * 4),
        ]
        assert {(answer.status_code, answer.json()["error"]) for answer in answers} == {(413, "too_large")}
        assert texts(client) == []
        assert http.post("/v1/events", json=[user("Hi")] * 3).status_code == 202


def test_a_full_backlog_refuses_only_new_messages_of_its_own_tenant_until_it_drains(make_client, serving, database_url):
    client = make_client(database_url=database_url, server={"max_backlog": 2})
    client.send([user("One"), user("Two")])
    http = serving(client)
    answer = http.post("/v1/events", json=user("Three"))
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "5")
    assert http.post("/v1/events", json=assistant("Wait")).status_code == 202
    assert http.post("/v1/events", json=user("Hi"), headers={"Prebrief-Tenant": "other"}).status_code == 202
    assert texts(client) == ["One", "Two", "Wait"]
    with client.workers():
        eventually(lambda: http.post("/v1/events", json=user("Three")).status_code == 202, pause=0.2)


def test_an_outage_gets_503_that_names_no_host_and_posts_work_again_after_it(make_client, serving, key_for):
    with needing(PostgresServer) as postgres:
        client = make_client(database_url=postgres.new_database())
        http, headers = serving(client), key_for(client, "default")

        def post(text):
            return http.post("/v1/events", json=user(text, id=text), headers=headers)

        assert post("Before").status_code == 202
        postgres.stop()
        for answer in (post("During"), http.get("/v1/export", headers=headers), http.get("/readyz")):
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "2")
            assert str(postgres.port) not in answer.text
        assert http.get("/healthz").status_code == 200
        postgres.start()
        eventually(lambda: post("After").status_code == 202, pause=0.2)
        assert texts(client) == ["Before", "After"]


def test_concurrent_posts_are_all_stored_and_each_gets_its_own_answer(make_client, serving, database_url):
    http = serving(make_client(database_url=database_url))
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: http.post("/v1/events", json=user("Hi", id=str(n))).json(), range(80))
        accepted = [answer["events"][0] for answer in answers]
    assert [each["id"] for each in accepted] == [str(number) for number in range(80)]
    assert sorted(each["seq"] for each in accepted) == list(range(1, 81))


def test_posts_share_a_commit_and_a_bad_one_fails_alone(client, monkeypatch):
    monkeypatch.setattr("prebrief.web.commits._WRITERS_A_TENANT", 1)
    sizes, has_begun, may_go, send = [], threading.Event(), threading.Event(), client.send

    def held_back(events):
        sizes.append(len(events))
        has_begun.set()
        may_go.wait()
        return send(events)

    async def scene():
        first = posting(commits, client, user("First", id="1"))
        await asyncio.to_thread(has_begun.wait)
        conflict, astray = [user("Lost"), user("Other", id="1")], [assistant("?", reply_to="x")]
        rest = [posting(commits, client, *post) for post in ([user("A")], conflict, [user("B")], astray, [user("C")])]
        await asyncio.sleep(0)
        may_go.set()
        return await asyncio.gather(first, *rest, return_exceptions=True)

    client.send, commits = held_back, Commits()
    assert [type(each) for each in asyncio.run(scene())] == [list, list, ConflictError, list, InputError, list]
    assert sizes[:2] == [1, 6]
    assert texts(client) == ["First", "A", "B", "C"]


def test_a_locked_conversation_does_not_hold_up_the_others(make_client, postgres_url):
    client, commits = make_client(database_url=postgres_url), Commits()
    client.send(user("Hello", "locked"))

    async def scene():
        with client._services.database.write() as tx:
            conversations.lock_named(tx, "default", ["locked"])
            stuck = posting(commits, client, user("Again", "locked"))
            while not tx.value("SELECT count(*) FROM pg_locks WHERE NOT granted"):
                await asyncio.sleep(0.01)
            await posting(commits, client, user("Hi", "free"))
            assert not stuck.done()
        await stuck

    asyncio.run(scene())
    assert texts(client) == ["Hello", "Hi", "Again"]


def posting(commits, client, *events):
    return asyncio.create_task(commits.send(client, [Event(**event) for event in events]))


def test_a_database_that_never_answers_is_unavailable_and_its_read_is_left_for_others():
    frozen = Future()
    with pytest.raises(UnavailableError):
        asyncio.run(outcome(frozen, 0.01))
    frozen.set_result("late")
    assert asyncio.run(outcome(frozen)) == "late"


def test_a_wait_for_an_imported_event_says_that_no_turn_will_come(http):
    old, new = user("Hello", id="old"), user("Hello again", id="new")
    http.post("/v1/import", json=old)
    answer = http.post("/v1/events?wait=context&timeout=0", json=old).json()
    assert not answer["timed_out"]
    assert "no live turn" in answer["error"]
    assert [http.post("/v1/events?wait=context&timeout=0", json=new).json()["error"] for _ in "12"] == [None, None]


@pytest.mark.parametrize("route", ["events", "import", "run"])
def test_a_record_that_is_no_object_is_named_by_its_number(http, route):
    answer = http.post(f"/v1/{route}", json=[user("Hello"), "Hi"])
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("event 2: An event is a JSON object")


def test_a_number_that_would_be_stored_as_null_is_refused(http, client):
    answer = http.post("/v1/events", content='{"conversation": "c", "text": "Hi", "extra": {"size": 1e999}}')
    assert answer.status_code == 422
    assert texts(client) == []
