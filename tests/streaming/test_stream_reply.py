import pytest

from prebrief import InputError, NotFoundError, TurnError
from prebrief.pipeline.adapters import feeds
from tests.streaming.conftest import PLAIN, replies, text_of, until_paused
from tests.support.assistant import VENDORS, llm, tool
from tests.support.events import user
from tests.support.model_server import Reply
from tests.support.servers import eventually

TEXT = "One two WAIT three 🚲 four\u2028five.\n"


@pytest.fixture
def talking(make_client, settings, pause):
    client = make_client(**settings)
    with client.workers():
        yield client
        pause.go_on()


@pytest.mark.parametrize("name", VENDORS)
def test_deltas_come_before_the_reply_is_logged_and_add_up_to_it(make_client, model, pause, name):
    client = make_client(**PLAIN, reply="llm", llm=llm(model, name))
    model.script(Reply(TEXT, thinking="Let me think.", inline=name == "chat"))
    with client.workers():
        [sent] = client.send(user("Hi"))
        seen = until_paused(deltas := client.stream_reply(sent))
        late, resumed = client.stream_reply(sent), client.stream_reply(sent, after=seen[0].id)
        assert text_of(until_paused(late)) == "One two WAIT" and text_of(until_paused(resumed)) == " two WAIT"
        assert not replies(client)
        pause.go_on()
        seen += deltas
    assert ["".join(delta.text for delta in seen)] == replies(client) == [TEXT]
    assert not any(delta.restart for delta in seen)
    for at, delta in enumerate(seen, 1):
        assert text_of([*seen[:at], *client.stream_reply(sent, after=delta.id)]) == TEXT


def test_a_retry_restarts_the_text_and_the_cut_stream_is_not_logged(talking, model, pause):
    model.script(TEXT, "Another answer.")
    [sent] = talking.send(user("Hi"))
    seen = until_paused(deltas := talking.stream_reply(sent))
    pause.go_on(cut=True)
    rest = list(deltas)
    assert rest[0].restart and [text_of(seen + rest)] == replies(talking) == ["Another answer."]
    assert [(each.restart, each.text) for each in talking.stream_reply(sent, after=seen[-1].id)] == [
        (True, "Another answer.")
    ]


def test_a_late_reader_is_spared_the_call_that_failed(talking, model, pause):
    model.on_stream = lambda call, events: list(events)[:3] if model.received == 1 else pause(call, events)
    model.script("It breaks off here.", TEXT)
    [sent] = talking.send(user("Hi"))
    until_paused(talking.stream_reply(sent))
    assert [each.text for each in until_paused(talking.stream_reply(sent))] == ["One", " two", " WAIT"]


@pytest.mark.parametrize(("kept", "final"), [("One two", "One two"), (None, "One two WAIT")])
def test_a_cancelled_turn_ends_its_stream(talking, model, kept, final):
    model.script(TEXT)
    [sent] = talking.send(user("Hi"))
    seen = until_paused(deltas := talking.stream_reply(sent))
    talking.cancel(sent, kept)
    assert text_of([*seen, *deltas]) == final and replies(talking) == ([kept] if kept else [])


def test_a_dead_letter_is_an_error_and_its_retry_streams(talking, model):
    model.script(400, "Here now.")
    [sent] = talking.send(user("Hi"))
    with pytest.raises(TurnError, match="answered 400"):
        list(talking.stream_reply(sent))
    talking.dead_letters.retry(talking.dead_letters.list()[0].id)
    assert text_of(talking.stream_reply(sent)) == "Here now."


def test_the_stream_follows_a_search_to_its_answer_and_ends_at_a_tool_call(make_client, settings, model, pause):
    settings["llm"]["recall_rounds"] = 1
    client = make_client(**settings | {"policy": {"counter": "bytes", "tools": [tool("stock")]}})
    model.script(Reply("Now WAIT", [("recall_past_conversation", {"query": "x"})]), Reply("Found it.", [("stock", {})]))
    with client.workers():
        [sent] = client.send(user("Hi"))
        seen = until_paused(deltas := client.stream_reply(sent))
        pause.go_on()
        assert text_of([*seen, *deltas]) == "Found it."
    assert client.wait_for_reply(sent, timeout=0).tool_calls[0]["function"]["name"] == "stock"


def test_an_outside_workers_reply_comes_whole_and_a_silence_names_its_cause(make_client):
    client = make_client(**PLAIN, reply="external")
    [sent] = client.send(user("Hi"))
    with pytest.raises(TurnError, match=r"silent.*No worker is running"):
        list(client.stream_reply(sent, timeout=0))
    with pytest.raises(InputError, match="id of a delta"):
        list(client.stream_reply(sent, after="nonsense"))
    with client.workers():
        client.reply(client.wait_for_context(sent), TEXT)
    assert [delta.text for delta in client.stream_reply(sent)] == [TEXT]


@pytest.mark.parametrize("mishap", ["nothing", "flush", "loss"])
def test_another_node_reads_over_redis_and_ends_whole(make_client, settings, model, pause, redis_server, mishap):
    worker, reader = (make_client(**settings, redis_url=redis_server.url) for _ in range(2))
    model.script(TEXT)
    with worker.workers():
        [sent] = reader.send(user("Hi"))
        seen = until_paused(deltas := reader.stream_reply(sent))
        if mishap == "flush":
            redis_server.connect().flushall()
        elif mishap == "loss":
            redis_server.kill()
        pause.go_on()
        seen += reader.stream_reply(sent, after=seen[-1].id) if mishap == "flush" else deltas
        if mishap == "loss":
            redis_server.start()
    assert "".join(delta.text for delta in seen) == TEXT and replies(reader) == [TEXT]


@pytest.mark.parametrize("is_shared", [False, True])
def test_erasure_leaves_nothing_in_a_feed_though_the_call_goes_on(
    make_client, settings, model, pause, request, monkeypatch, is_shared
):
    redis = request.getfixturevalue("redis_server") if is_shared else None
    client = make_client(**settings, redis_url=redis and redis.url)
    own = client._services.feeds

    def held():
        own.flush()
        keys = redis.connect().keys("prebrief:feed:*") if redis else ()
        return str([*(redis.connect().xrange(key) for key in keys), *(feed.items for feed in own._feeds.values())])

    # The worker does not learn of the erasure until it has the whole answer.
    monkeypatch.setattr(client._services.leases, "_watch", lambda: None)
    model.script("SECRT WAIT SECRT")
    with client.workers():
        [sent] = client.send(user("Hi"))
        until_paused(deltas := client.stream_reply(sent))
        assert "SECRT" in held()
        client.erase(conversation="c")
        pause.go_on()
        with pytest.raises(NotFoundError):
            list(deltas)
    assert "SECRT" not in held() and not replies(client)


def test_an_idle_process_forgets_its_feeds(client, monkeypatch):
    monkeypatch.setattr(feeds, "_SWEEP_SECONDS", 0.01)
    (own := client._services.feeds).add("1:t", {"text": "Hello"})
    assert own.kept("1:t")
    monkeypatch.setattr(feeds, "KEPT_SECONDS", 0)
    eventually(lambda: not own.kept("1:t"))
