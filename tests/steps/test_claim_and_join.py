"""The claim and the join share statements and reads. Neither may cost a guarantee."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from prebrief.pipeline.steps import claim, gather, join
from prebrief.pipeline.store import turns
from prebrief.schemas.plan import Batch, Scope
from prebrief.schemas.reports import TurnState
from tests.support.events import user
from tests.support.servers import eventually


def claimed_by_hand(client):
    (claimed,) = claim.claim_live(client._services, Scope(), "node", 10)
    return Batch("batch", claimed.claims, []), claimed.read


@pytest.mark.parametrize("count", [1, 3])
def test_writes_that_go_together_keep_their_own_values(make_client, database_url, count):
    database = make_client(database_url=database_url)._services.database
    with database.write() as tx, tx.together():
        tx.insert("tombstones", [{"hash": f"$1 {number}"} for number in range(count)])
        tx.many("UPDATE counters SET value = :value + :value WHERE name = :name", [{"value": 2, "name": "no"}])
        tx.many("INSERT INTO counters (name, value) VALUES (:name, :value)", [{"name": "own", "value": 7}])
    with database.read() as tx:
        assert sorted(tx.all("SELECT hash FROM tombstones")) == [(f"$1 {number}",) for number in range(count)]
        assert dict(tx.all("SELECT name, value FROM counters")) == {"erasures": 0, "own": 7}


def test_a_turn_is_locked_only_after_its_conversation(make_client, postgres_url):
    client = make_client(database_url=postgres_url)
    client.send(user("Hello"))
    batch, _ = claimed_by_hand(client)

    def lock():
        with client._services.database.write() as tx:
            return turns.lock_held(tx, batch.claims, TurnState.GATHERING)

    with ThreadPoolExecutor() as pool, psycopg.connect(postgres_url) as other:
        other.execute("SELECT 1 FROM conversations FOR UPDATE")
        locking = pool.submit(lock)
        eventually(lambda: other.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        other.execute("SELECT 1 FROM turns FOR UPDATE NOWAIT")
        other.execute("UPDATE conversations SET head = 9")
        other.commit()
        assert list(locking.result().values()) == [9]
        other.execute("UPDATE turns SET fence = fence + 1")
    assert not lock()


def test_what_a_claim_read_is_not_kept_past_an_erasure(client):
    client.send(user("I live in Zanzibar.", id="1"))
    batch, read = claimed_by_hand(client)
    client.erase_message("c", "1")
    gather.keep_read(client._services, batch, read)
    assert read and not gather.held_turns(client._services, batch)


def test_a_claim_catches_up_with_the_erasures_of_other_processes(make_client):
    worker, operator = make_client(), make_client()
    for number, text in enumerate(["I live in Zanzibar.", "Hello", "Where do I live?"]):
        if number == 2:
            operator.erase_message("c", "0")
        (sent,) = operator.send(user(text, id=str(number)))
        batch, read = claimed_by_hand(worker)
        gather.keep_read(worker._services, batch, read)
        join.join_inline(worker._services, batch)
    assert "Zanzibar" not in str(worker.wait_for_context(sent).request)
