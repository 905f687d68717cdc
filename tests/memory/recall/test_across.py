"""Recall across a user's conversations, and where it must stop."""

import random
import re
from datetime import timedelta

import pytest

from tests.support.events import START, assistant, user
from tests.support.requests import assert_valid, rows, text_of

LOCKER = "The code of the boathouse locker is kestrel."
QUESTION = "What is the code of the boathouse locker?"


def tell(client, text, conversation="old", day=0, **fields):
    at = START + timedelta(day)
    client.import_history([user(text, conversation, **{"user": "u", "at": at} | fields)])


def ask(client, text=QUESTION, conversation="new", **fields):
    context = client.preview(user(text, conversation, **{"user": "u", "at": START + timedelta(60)} | fields))
    assert_valid(context)
    return context


def answered(client, event):
    with client.workers():
        return client.wait_for_context(client.send(event)[0])


def test_a_new_conversation_recalls_with_dates_and_borders(make_client, database_url):
    client = make_client(database_url=database_url)
    tell(client, LOCKER)
    tell(client, "The boathouse locker has a code lock, on the left.", "other", day=3)
    context = ask(client)
    assert f"[Other conversation 1, 2 March 2026]\nUser: {LOCKER}" in text_of(context)
    assert "[Other conversation 2, 5 March 2026]" in text_of(context)
    assert {row.conversation for row in rows(context, "recalled")} == {"old", "other"}


def test_search_reaches_as_far_as_a_turn_does(client):
    tell(client, LOCKER)
    tell(client, "Hello.", "new", day=1)
    assert client.recall("new", QUESTION)[0].conversation == "old"
    assert not client.recall("new", QUESTION, scope="conversation")


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("I can't stand spicy food.", "Where should we eat tonight?"),
        ("我上周在杭州买了一辆蓝色的自行车。", "我的自行车是什么颜色？"),
        ("先週、京都で青い自転車を買いました。", "私の自転車は何色ですか？"),
        ("지난주에 부산에서 파란 자전거를 샀어요.", "제 자전거는 무슨 색이에요?"),
        ("ฉันซื้อจักรยานสีฟ้าที่เชียงใหม่", "จักรยานของฉันสีอะไร"),
    ],
)
def test_preferences_and_unspaced_scripts_are_found(make_client, said, question):
    client = make_client(extractor="none")
    tell(client, said)
    for n in range(30):
        tell(client, f"The compiler reports warning {n} in the parser.", f"work{n}", day=1 + n)
    assert said in text_of(ask(client, question))


@pytest.mark.parametrize("question", ["What did I repair last March?", "我上个月修了什么？"])
def test_a_named_time_ranks_its_messages_first(client, question):
    for month, thing in enumerate(["kettle 水壶", "fence 篱笆", "bicycle 自行车"]):
        tell(client, f"I repaired the {thing} 修了.", f"c{month}", day=31 * month - 31)
    context = ask(client, question, at=START + timedelta(45))
    assert max(rows(context, "recalled"), key=lambda row: row.score or 0).conversation == "c1"


def test_an_assistant_can_keep_its_memory_to_itself(make_client):
    client = make_client(assistants={"diary": {"policy": {"recall": {"scope": "assistant"}}}, "shop": {}})
    client.send(user(LOCKER, "old", user="u", assistant="diary"))
    assert "kestrel" in text_of(ask(client, assistant="diary"))
    assert "kestrel" not in text_of(ask(client, assistant="shop"))


def test_a_turn_replays_after_the_conversations_that_it_quotes_have_grown(make_client, database_url):
    client = make_client(database_url=database_url)
    tell(client, LOCKER)
    assert "kestrel" in text_of(answered(client, user(QUESTION, "new", user="u")))
    for n in range(40):
        tell(client, f"The boathouse locker code changed to heron{n}.", f"old{n % 3 or ''}", day=n)
    client.rebuild()
    verified = client.replay.verify()
    assert (verified.matched, verified.differed) == (1, 0)


def test_erasing_a_conversation_removes_what_other_requests_quoted(make_client, database_url):
    client = make_client(database_url=database_url)
    tell(client, LOCKER)
    tell(client, "My violin is a Yamaha.", "music")
    quoting = answered(client, user(QUESTION, "new", user="u"))
    other = answered(client, user("Which violin is mine?", "newer", user="u"))
    client.erase(conversation="old")
    assert "kestrel" not in client.turn(quoting.turn).model_dump_json()
    assert client.turn(other.turn).request == other.request
    assert not client.replay.verify().differed
    assert "kestrel" not in text_of(ask(client))


@pytest.mark.parametrize("seed", range(6))
def test_no_recalled_text_crosses_a_boundary(make_client, seed):
    """Each message holds a token that names it, and all are about one subject, so that any could be recalled."""
    rng, first = random.Random(seed), make_client(policy={"recall": {"floor": 0}})
    clients, rooms, said, crossings = [first, first.for_tenant("other")], {}, {}, 0
    for n in range(120):
        client, name, author = rng.choice(clients), f"c{rng.randrange(12)}", rng.choice("ab")
        key = client.tenant, name
        if key in rooms and rng.random() < 0.08:
            by_user = rng.random() < 0.3
            client.erase(**{"user": author} if by_user else {"conversation": name})
            for token, (where, who) in list(said.items()):
                if (where[0], who) == (client.tenant, author) if by_user else where == key:
                    del said[token]
            rooms = {k: v for k, v in rooms.items() if any(where == k for where, _ in said.values())}
            continue
        is_new = key not in rooms
        room = rooms.setdefault(key, {"users": set(), "first": author, "is_temporary": rng.random() < 0.2})
        author = room["first"] if rng.random() < 0.9 else author
        room["users"].add(author)
        event = user(
            f"Where is boat token{n}x moored?", name, user=author, is_temporary=is_new and room["is_temporary"]
        )
        for token in set(re.findall(r"token\d+x", text_of(client.preview(event)))) - {f"token{n}x"}:
            where, who = said[token]
            if where != key:
                crossings += 1
                assert (where[0], who) == (client.tenant, author)
                assert rooms[where]["users"] == room["users"] == {author}
                assert not rooms[where]["is_temporary"]
                assert not room["is_temporary"]
        client.import_history([event, assistant(f"Boat token{n}x is at the pier.", name)])
        said[f"token{n}x"] = key, author
    assert crossings > 50
