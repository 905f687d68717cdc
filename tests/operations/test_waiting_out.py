import pytest

from tests.channels.vendors import SECRETS, StandIn
from tests.support.assistant import converse
from tests.support.events import user
from tests.support.model_server import Reply
from tests.support.servers import eventually
from tests.support.tables import select

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr("prebrief.pipeline.store.outages.PROBE_SECONDS", 1.1)
    monkeypatch.setattr("prebrief.workers.dispatcher._BEAT_SECONDS", 0.3)


def waiting(client, table):
    return len(select(client, f"SELECT pk FROM {table} WHERE waits_for IS NOT NULL AND due_at IS NOT NULL"))


def test_turns_wait_for_the_model_try_it_gently_and_go_on_in_order(make_client, database_url, model):
    client = make_client(database_url=database_url, reply="llm", llm=model.settings(attempts=2))
    model.reply = lambda call: 503
    with client.workers():
        client.send([user("First", f"c{n}") for n in range(20)])
        eventually(lambda: waiting(client, "turns") == 20)
        later, before = client.send([user("Second", f"c{n}") for n in range(20)]), model.received
        eventually(lambda: model.received >= before + 4)
        assert model.received < before + 10 and not client.dead_letters.list()
        model.reply = lambda call: f"To {call.last_text.split()[-1]}"
        assert {client.wait_for_reply(each).text for each in later} == {"To Second"}
    assert [each["text"] for each in client.export("c3") if each["role"] == "assistant"] == ["To First", "To Second"]


def test_a_turn_that_fails_while_others_get_through_is_a_dead_letter(make_client, model):
    client = make_client(reply="llm", llm=model.settings(attempts=2))
    model.reply = lambda call: 500 if "Poison" in call.last_text else Reply("Fine.")
    with client.workers():
        client.send(user("Poison", "bad"))
        (letter,) = eventually(lambda: converse(client, "Hello") and client.dead_letters.list())
    assert letter.conversation == "bad"


def test_an_outage_is_waited_out_only_for_outage_hours(make_client, model):
    client = make_client(reply="llm", llm=model.settings(attempts=1), worker={"outage_hours": 1 / 3600})
    model.reply = lambda call: 503
    with client.workers():
        client.send(user("Hello"))
        assert "503" in eventually(client.dead_letters.list)[0].cause
    assert model.received > 1


def test_deliveries_wait_for_their_receiver(make_client, model, monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", SECRETS["WEBHOOK_SECRET"])
    with StandIn() as receiver:
        channels = {"hook": {"kind": "webhook", "url": receiver.url}}
        client = make_client(reply="llm", llm=model.settings(), channels=channels, worker={"job_attempts": 1})
        model.reply = lambda call: call.last_text.split()[-1]
        receiver.script.extend([(503, {})] * 1000)
        with client.workers():
            for text in ("one", "two", "three"):
                converse(client, text)
            eventually(lambda: waiting(client, "jobs"))
            eventually(lambda: len(receiver.tried) >= 3)
            receiver.script.clear()
            eventually(lambda: len(receiver.taken) == 3)
    assert [each.fields["data"]["text"] for each in receiver.taken] == ["one", "two", "three"]
    assert not client.dead_letters.list()
