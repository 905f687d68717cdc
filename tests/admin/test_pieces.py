"""Stored requests share what they repeat, and still read back byte for byte."""

import random

import pytest

from prebrief.pipeline.rules.request.assemble import request_hash
from prebrief.pipeline.store import contexts, pieces
from tests.support.database import everything_in
from tests.support.events import assistant, user


def said(chance, count, name="c", **fields):
    def text():
        return " ".join(f"w{chance.randrange(5000)}" for _ in range(40)) + chance.choice(["", ' },{"role":', " \x01 é"])

    return [assistant(text(), name) if n % 2 else user(text(), name, **fields) for n in range(count)]


def sql(client, statement):
    with client._services.database.write() as tx:
        return tx.value(statement) if statement.startswith("SELECT") else tx.run(statement)


def whole_ones(client):
    kept = [each for each in client.turns() if not each.expired]
    assert all(request_hash(each.request) == each.request_hash for each in kept)
    return kept


@pytest.mark.parametrize("policy", [{}, {"layout": "classic"}, {"format": "anthropic"}])
def test_a_turn_stores_little_more_than_what_is_new_and_pieces_go_with_their_last_request(
    make_client, database_url, policy
):
    client = make_client(database_url=database_url, policy={"budget": 30_000, "recall": {"cap": 300}} | policy)
    events = said(random.Random(1), 380)
    client.import_history(events[:300])
    built = list(client.run(events[300:], inline=True))
    assert len(whole_ones(client)) == 40 and built[0].request["messages"][2] != built[-1].request["messages"][2]
    stored = sql(client, "SELECT sum(length(data)) FROM pieces") + sql(
        client, "SELECT sum(length(request)) FROM contexts"
    )
    assert stored < sum(len(str(each.request)) for each in built) / 8

    for last, left in ((30, 10), (40, 0)):
        before = sql(client, "SELECT count(*) FROM pieces")
        sql(client, f"UPDATE contexts SET built_at = 0 WHERE turn <= {last}")
        with client._services.database.write() as tx:
            contexts.expire(tx, 60, 1000)
        assert len(whole_ones(client)) == left
        assert bool(left) <= sql(client, "SELECT count(*) FROM pieces") < before
    assert sql(client, "SELECT count(*) FROM pieces") == 0


def test_an_erasure_takes_its_words_out_of_the_pieces_and_leaves_earlier_requests_whole(make_client, database_url):
    client, chance = make_client(database_url=database_url), random.Random(2)
    client.import_history(said(chance, 200, user="ana"))
    events = [*said(chance, 6, user="ana"), user("My code is zq3xkv.", user="bo"), *said(chance, 60, user="ana")]
    list(client.run(events, inline=True))
    with client._services.database.read() as tx:
        held = pieces.load(tx, [row[0] for row in tx.all("SELECT hash FROM pieces")])
    assert any(b"zq3xkv" in piece for piece in held.values())
    client.erase(user="bo")
    assert "zq3xkv" not in everything_in(client)
    assert len(whole_ones(client)) == 3
    client.erase(conversation="c")
    assert sql(client, "SELECT count(*) FROM pieces") == 0


@pytest.mark.parametrize("seed", range(20))
def test_the_pieces_and_the_rest_are_the_whole(seed):
    chance = random.Random(seed)
    body = b'},{"role":'.join(chance.randbytes(chance.choice([0, 9, 400, 30_000])) for _ in range(chance.randrange(60)))
    opening, rest = pieces.cut(body)
    assert b"".join([*opening, rest]) == body
