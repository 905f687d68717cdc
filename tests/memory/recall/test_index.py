import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from prebrief.pipeline.adapters.static_vectors import word_vectors
from prebrief.pipeline.cache import Cache
from prebrief.pipeline.memory.recall import search
from prebrief.pipeline.memory.recall_index import in_place
from prebrief.pipeline.memory.recall_reach import Reach
from prebrief.pipeline.rules.recall.indexing import Indexer
from prebrief.pipeline.rules.recall.segment import Segment, joined, without
from prebrief.pipeline.store import segments
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Message
from tests.memory.recall.chats import OPENED, Chat, chatter, policy

ASKED = "Where did the painted kettle go?"


def stored(chat: Chat) -> list[tuple[int, int]]:
    with chat.services.database.read() as tx:
        return [(row[0], row[1]) for row in tx.all("SELECT first_seq, last_seq FROM segments ORDER BY first_seq")]


def forget(chat: Chat) -> None:
    chat.services.cache.clear()
    with chat.services.database.write() as tx:
        tx.run("DELETE FROM segments")


@pytest.mark.parametrize("seed", range(5))
def test_an_index_is_the_same_wherever_it_was_cut(seed: int) -> None:
    dice = random.Random(seed)
    texts = [*chatter(60, seed), "", "?", "We decided on 256MB, didn’t we?", "猫が好き", "Ünïcode café's", "paints"]
    dice.shuffle(texts)
    messages = [
        Message(seq, str(seq), "user", text, seq, speaker=dice.choice("ABCDEFG")) for seq, text in enumerate(texts, 1)
    ]
    messages = in_place(1, "chat", messages)
    parts: list[Segment] = []
    done = 0
    while done < len(messages):
        size = dice.randint(1, 12)
        indexer = Indexer(word_vectors(), joined(parts) if parts else None)
        parts.append(Segment.from_bytes(indexer.add(messages[done : done + size]).to_bytes()))
        done += size
    whole = Indexer(word_vectors()).add(messages)
    assert joined(parts).to_bytes() == whole.to_bytes()
    assert whole.before(30).to_bytes() == Indexer(word_vectors()).add(messages[:29]).to_bytes()
    assert joined([whole.before(30), whole.since(30)]).to_bytes() == whole.to_bytes()
    gone = dice.sample(range(1, len(messages) + 1), 20)
    never_said = Indexer(word_vectors()).add([each for each in messages if each.place not in gone])
    assert without(whole, gone).to_bytes() == never_said.to_bytes()


def test_a_turn_reads_the_index_as_it_was_whatever_is_cached_or_stored(chat_on_each_database: Chat) -> None:
    chat, live = chat_on_each_database, {}
    for step, count in enumerate([20, 3, 40, 700, 9, 50, 1, 300]):
        head = chat.say([*chatter(count, step), f"The kettle has a new name, teapot{'s' * step}."])
        live[head] = chat.section(ASKED)
    assert len({repr(section) for section in live.values()}) == len(live)
    assert all(chat.section(ASKED, at=head) == section for head, section in live.items())
    chat.services.cache.clear()
    assert all(chat.section(ASKED, at=head) == live[head] for head in reversed(live))
    forget(chat)
    chat.index(policy(), chat.head)
    assert all(chat.section(ASKED, at=head) == section for head, section in live.items())


def test_segments_merge_as_they_come_and_leave_no_gap(chat: Chat) -> None:
    for step in range(60):
        chat.index(policy(), chat.say(chatter(5, step)))
    rows = stored(chat)
    assert len(rows) <= 6
    assert [first for first, _ in rows] == [1, *(last + 1 for _, last in rows[:-1])]
    assert rows[-1][1] == 300


def test_workers_that_index_at_once_agree(chat_on_each_database: Chat) -> None:
    chat = chat_on_each_database
    chat.say(chatter(400))
    heads = list(range(50, 401, 50))
    expected = [chat.section(ASKED, at=head) for head in heads]
    forget(chat)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda head: chat.section(ASKED, at=head), heads)) == expected
    chat.services.cache.clear()
    assert [chat.section(ASKED, at=head) for head in heads] == expected


def test_nothing_is_stored_for_a_conversation_that_was_erased_meanwhile(chat: Chat) -> None:
    chat.say(chatter(100))
    with chat.services.database.write() as tx:
        tx.run("UPDATE conversations SET generation = 1")
    chat.index(policy(), 100)
    assert stored(chat) == []


def test_among_thousands_a_reply_that_shares_no_word_with_the_query_is_a_candidate(chat: Chat) -> None:
    chat.say([*chatter(1001), "Which teapot did you buy?", "A red Bodum.", *chatter(2000, seed=1)])
    assert "User: A red Bodum." in chat.recalled("Which teapot did I buy?")[:3]


def test_search_keeps_to_its_times_its_seq_and_its_limit(chat: Chat) -> None:
    for colour in ("red", "green", "blue"):
        chat.say([f"My canoe is {colour} now.", *chatter(399)])

    whole = Reach(chat.services, chat.conversation, chat.head + 1)

    def found(before=whole.before, **options):
        results = search(Reach(chat.services, chat.conversation, before), policy(), "canoe", **options)
        return {result.seq for result in results if "canoe" in result.text}

    assert found() == {1, 401, 801}
    assert found(since=OPENED + timedelta(days=1)) == {401, 801}
    assert found(since=OPENED + timedelta(days=1), until=OPENED + timedelta(days=40)) == {401}
    assert found(since=OPENED + timedelta(days=900)) == set()
    assert found(before=401) == {1}
    assert len(found(limit=1)) == 1
    assert search(whole, policy(), "zqxjv") == []
    with pytest.raises(InputError, match="after its end"):
        found(since=OPENED + timedelta(days=1), until=OPENED)
    with pytest.raises(InputError, match="empty"):
        search(whole, policy(), " ")


@pytest.mark.parametrize("share", [0.1, 0.99, 1.5, 10])
def test_a_large_index_is_read_once_whatever_the_caches_size(chat: Chat, monkeypatch, share: float) -> None:
    chat.index(policy(), chat.say(chatter(2000)))
    expected = chat.recalled(ASKED)
    capacity = round(chat.services.cache.size * share)
    cache = chat.services.cache = Cache(capacity)
    assert chat.recalled(ASKED) == expected
    cache.put("another conversation", object(), capacity // 2)

    monkeypatch.setattr(segments, "after", lambda *_: pytest.fail("The index was read again."))
    assert chat.recalled(ASKED) == expected
    assert cache.size <= capacity


def test_an_erasure_empties_the_cache_of_a_large_index_too() -> None:
    cache = Cache(10)
    cache.put("index", "A walrus", 100, kind="index")
    assert not cache.is_empty
    cache.close()
    cache.put("index", "A walrus", 100, kind="index")
    assert cache.is_empty and cache.get("index") is None
