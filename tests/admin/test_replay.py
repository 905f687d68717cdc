import itertools
import zlib

import orjson
import pytest

from prebrief import Provider, SettingsError
from tests.support.events import exchanges, user, words
from tests.support.requests import text_of
from tests.support.servers import eventually


class Ticking(Provider):
    ticks = itertools.count()

    def build(self, turn):
        if (tick := next(self.ticks)) % 3 == 0:
            raise RuntimeError("out of order")
        return f"tick {tick}"


POLICY = {"budget": 900, "providers": {"ticks": {"use": f"{__name__}:Ticking"}}}


@pytest.fixture
def client(make_client, database_url):
    client = make_client(database_url=database_url, policy=POLICY)
    client.facts.add("c", "Rides a cargo bike", pinned=True)
    assert sum(bool(each.degraded) for each in client.run(exchanges(30, 20), inline=True)) == 10
    return client


def change(client, sql, **parameters):
    with client._services.database.write() as tx:
        tx.run(sql, **parameters)


def test_turns_match_after_later_messages_fact_edits_new_settings_and_a_rebuild(client, make_client, database_url):
    client.import_history([user("I moved to Lima. Keep it short from now on."), *exchanges(40, 20, first=30)])
    client.facts.forget("c", client.facts.list("c")[0].id)
    client.set_profile("c", name="Ana", timezone="America/Lima")
    later = make_client(database_url=database_url, policy={"budget": 5000, "persona": "You are someone else."})
    assert later.rebuild() == 1
    ticks = next(Ticking.ticks)
    verified = later.replay.verify()
    assert (verified.matched, verified.differed, verified.skipped) == (30, 0, 0)
    assert next(Ticking.ticks) == ticks + 1


def test_a_changed_log_or_a_changed_request_differs(client):
    change(client, "UPDATE events SET text = 'altered' WHERE id = 'answer-28'")
    first, *_, last = client.turns()
    forged = zlib.compress(orjson.dumps(last.request))
    change(client, "UPDATE contexts SET request = :request WHERE turn = (SELECT min(pk) FROM turns)", request=forged)
    assert client.replay.verify().differing == [first.turn, last.turn]


def test_only_an_expired_turn_is_skipped(client):
    change(client, "UPDATE contexts SET built_at = 0 WHERE turn = (SELECT min(pk) FROM turns)")
    change(client, "UPDATE contexts SET builder = 'older' WHERE turn = (SELECT max(pk) FROM turns)")
    before = next(client.turns())
    with client.workers(queues=["assemble"]):
        expired = eventually(lambda: next((each for each in client.turns() if each.expired), None))
    assert (expired.request, expired.request_hash, expired.receipt) == ({}, before.request_hash, before.receipt)
    verified = client.replay.verify()
    assert (verified.matched, verified.skipped, verified.expired, verified.other_version) == (29, 1, 1, 0)


def test_a_change_of_behaviour_fails_unless_another_version_built_the_turn(client, monkeypatch):
    change(client, "UPDATE contexts SET builder = '0' WHERE turn = (SELECT max(pk) FROM turns)")
    *same, older = (each.turn for each in client.turns())
    monkeypatch.setattr("prebrief.pipeline.providers.persona._BLOCK_NOTE", "Another note.")
    verified = client.replay.verify()
    assert (verified.ok, verified.differing, verified.other_differing) == (False, same, [older])
    assert client.replay.verify(turn=older).ok


def test_turns_are_chosen_by_conversation_time_or_id(client):
    turns = list(client.turns())
    assert client.replay.verify(since=turns[10].at, until=turns[15].at).matched == 5
    assert client.replay.verify(turn=turns[3].turn).matched == 1
    assert client.replay.verify(conversation="other").matched == 0


def test_a_diff_reports_what_a_new_policy_changes_and_stores_no_turn(client):
    policy, before = client.settings.policy, list(client.turns())
    assert client.replay.diff(policy).changed == 0
    larger = client.replay.diff(policy.changed(budget=5000), top=3)
    assert 0 < larger.changed < larger.turns == 30 and larger.tokens_after > larger.tokens_before
    assert larger.entered["history"] > 0 and larger.left["summary"] > 0
    assert [each.tokens_moved for each in larger.most_changed] == sorted(
        (each.tokens_moved for each in larger.most_changed), reverse=True
    )
    assert len(larger.most_changed) == 3 and larger.most_changed[0].entered[0].startswith("history #1-")
    assert client.replay.diff(policy.changed(persona=words(2000))).failed == 30
    assert list(client.turns()) == before


def test_published_replays_are_marked_and_stay_off_the_live_stream(client, make_client, database_url, redis_server):
    with pytest.raises(SettingsError, match="PREBRIEF_REDIS_URL"):
        client.replay.publish()
    assert make_client(database_url=database_url, redis_url=redis_server.url).replay.publish() == 30
    entries = redis_server.connect().xrange("prebrief:replay:default")
    assert {orjson.loads(fields[b"context"])["mode"] for _, fields in entries} == {"replay"} and len(entries) == 30
    assert not redis_server.connect().exists("prebrief:contexts:default")


def test_a_provider_that_keeps_raising_is_one_dead_letter(client):
    (letter,) = client.dead_letters.list()
    assert letter.kind == "provider" and "out of order" in letter.cause


def test_a_models_summary_is_used_once_written_and_replay_uses_what_the_turn_did(make_client, model):
    model.reply = lambda call: "They asked many questions about gear, and each got an answer about gear."
    client = make_client(llm=model.settings(), policy={"budget": 3000, "summary_writer": "model"})
    client.import_history(exchanges(80, 20))
    with client.workers():
        first = client.wait_for_context(*client.send(user("One")))
        eventually(lambda: model.calls and client.status().jobs == 0)
        second = client.wait_for_context(*client.send(user("Two")))
    assert "many questions" not in text_of(first) and "many questions" in text_of(second)
    assert client.replay.verify().matched == 2
