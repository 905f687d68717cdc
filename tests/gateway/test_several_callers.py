"""Chats, agents and side calls that could be taken for one another."""

# ruff: noqa: F811

import random
from functools import partial

import pytest

from tests.gateway.resending import answer, checked, desk, facts, live, replies, user  # noqa: F401

NAMED = {"User": "ann", "Conversation": "c"}


def texts(chat):
    return [each["content"] for each in chat]


@pytest.mark.parametrize("opening", [[], [user("An example."), answer("Its answer.")]], ids=len)
def test_chats_that_open_alike_stay_apart_once_they_differ(desk, replies, opening):
    chats = [opening] * 3
    for words in ([] if opening else ["hi"]) + ["{} one", "{} two"]:
        chats = [desk.talk(words.format(n), after=chat) for n, chat in enumerate(chats)]
    assert sorted(live(desk).values()) == sorted(map(texts, chats))
    assert desk.gateway.logged().count("0 one") == 1


def test_parallel_agents_under_one_header_neither_wait_nor_rewind_nor_mix(desk, replies):
    chats = [[], [], []]
    for step in range(3):
        asking = [partial(desk.talk, f"agent {n} step {step}", after=chat, **NAMED) for n, chat in enumerate(chats)]
        chats = desk.at_once(*asking)
        assert sorted(map(desk.seen, desk.model.calls[-3:])) == [texts(chat[:-1]) for chat in chats]
    assert len(desk.gateway.logged()) == 18 and sorted(live(desk).values()) == list(map(texts, chats))


@pytest.mark.parametrize("order", ["ababab", "abbabab"])
@pytest.mark.parametrize("system", ["You are an agent.", "You are agent number {0}{0}."])
def test_agents_that_take_turns_under_one_header_end_with_their_own_histories(desk, order, system):
    chats = {"a": [], "b": []}
    for step, name in enumerate(order):
        chats[name] = desk.talk(f"{name} {step}", after=chats[name], system=system.format(name), **NAMED)
        if name == "a" or step > 3:
            assert desk.seen() == texts(chats[name][:-1])


@pytest.mark.parametrize("is_parallel", [False, True])
@pytest.mark.parametrize("kind", ["lone", "quoting", "history", "system"])
def test_side_calls_are_set_aside_with_their_facts_once_the_chat_goes_on(desk, kind, is_parallel):
    chat = desk.talk("I am allergic to peanuts.", "What can I cook?", **NAMED)

    def side(task):
        words = f"I live in Lisbon. Give the chat {task}."
        words += f"\n<chat>{texts(chat)}</chat>" if kind == "quoting" else ""
        history = [*(chat if kind in ("history", "system") else ()), user(words)]
        return desk.ask(history, system=f"You write {task}." if kind == "system" else None, **NAMED)

    calls = [partial(side, task) for task in ("a title", "tags", "questions")]
    desk.at_once(*calls) if is_parallel else [call() for call in calls]
    assert "Lisbon" in facts(desk)
    chat = desk.talk("And for dessert?", after=chat, **NAMED)
    assert live(desk) == {"c": texts(chat)} and "Lisbon" not in str(desk.model.calls[-1].body)
    assert "peanuts" in facts(desk) and "Lisbon" not in facts(desk)


def test_requests_at_once_each_get_their_own_history_in_full(make_gateway, model, database_url):
    headers = NAMED if database_url.startswith("postgres") else {}
    with checked(make_gateway(database_url=database_url), model) as desk:
        chat = desk.talk("one", "two", **headers)
        asked = ["left", "right", "right"]
        streamed = {"fields": {"stream": True}} | headers
        desk.at_once(*(partial(desk.ask, [*chat[2:], user(text)], **streamed) for text in asked))
        assert sorted(map(desk.seen, model.calls[-3:])) == [[*texts(chat), text] for text in asked]


def mix(desk, seed, steps):
    """Each caller's `chat` is all that it has said and not taken back, whatever part of it is sent."""
    chance = random.Random(seed)
    ann, named = {"User": f"ann{seed}"}, {"Conversation": f"c{seed}"}
    callers = [{}, {}, ann, ann, ann | named, {"User": f"bob{seed}"} | named, {"Conversation": f"d{seed}"}]
    chats = [desk.talk(f"hi {seed}", **headers) for headers in callers]
    chats = [desk.talk(f"I am {seed}-{n}", after=chats[n], **headers) for n, headers in enumerate(callers)]
    for step in range(steps):
        n, new = chance.randrange(len(callers)), user(f"message {seed}-{step}")
        chat, headers = chats[n], callers[n]
        move = chance.choice(["on", "on", "regenerate", "edit", "rewind", "trim", "middle", "side", "lone side"])
        at = chance.randrange(2, len(chat), 2)
        if move == "lone side" and "Conversation" in headers:
            desk.ask([user(f"Title of {texts(chat[-2:])}, {step}")], **headers)
            continue
        whole = {"regenerate": chat[:-1], "rewind": [*chat[:at], new], "edit": [*chat, user(f"after {seed}-{step}")]}
        whole = whole.get(move, [*chat, new])
        if move == "edit":
            whole[at] = new
        sent = {"trim": whole[-3:], "middle": whole[:1] + whole[1:][-4:]}.get(move, whole)
        reply = desk.ask(sent, api=chance.choice(["chat", "responses"]), **headers)
        assert desk.seen() == texts(whole), (seed, step, move, headers)
        chats[n] = chat if move == "side" else [*whole, reply]


def test_in_a_mix_of_callers_the_model_sees_each_ones_own_history(make_gateway, model, database_url, replies):
    with checked(make_gateway(database_url=database_url), model) as desk:
        mix(desk, seed=len(replies) + database_url.startswith("sqlite"), steps=20)
