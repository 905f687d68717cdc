"""One caller and its history, through the vendors' SDKs."""

# ruff: noqa: F811

import itertools

import pytest

from tests.gateway.resending import answer, desk, facts, live, replies, user  # noqa: F401
from tests.support.gateway import APIS, calls_in, tool_for
from tests.support.model_server import Reply
from tests.support.servers import eventually

HEADERS = [{}, {"User": "ann"}, {"Conversation": "c"}, {"User": "ann", "Conversation": "c"}]
NAMED = HEADERS[-1]


@pytest.mark.parametrize("headers", HEADERS, ids=str)
def test_going_on_regenerating_editing_and_trimming_keep_one_log(desk, replies, headers):
    def sends(history, expected=None):
        reply = desk.ask(history, **headers)
        assert desk.seen() == [each["content"] for each in expected or history]
        assert list(live(desk).values()) == [[*desk.seen(), reply["content"]]]
        return [*(expected or history), reply]

    chat = []
    for text in ("one", "two", "three"):
        chat = sends([*chat, user(text)])
    assert len(desk.gateway.logged()) == 6
    chat = sends(chat[:-1])
    chat = sends([*chat[:2], user("two, edited"), *chat[3:], user("four")])
    assert desk.gateway.logged().count("three") == 1
    chat = sends([*chat[:4], user("three anew")])
    chat = sends([*chat[-2:], user("five")], [*chat, user("five")])
    chat = sends([chat[0], *chat[-3:], user("six")], [*chat, user("six")])
    chat = sends(chat[-4:-1], chat[:-1])
    sends([*chat[:-1], answer("My own words."), user("seven")])


@pytest.mark.parametrize("headers", [{}, NAMED], ids=str)
def test_renamed_calls_results_with_text_and_abandoned_calls_are_logged_once(desk, model, headers):
    def call(name):
        function = {"name": "look", "arguments": "{}"}
        return {"role": "assistant", "tool_calls": [{"id": name, "type": "function", "function": function}]}

    def result(name, text):
        return {"role": "tool", "tool_call_id": name, "content": text}

    looks = Reply(tool_calls=[("look", {})])
    model.script(looks, looks, looks, "Fine.", "Bye.")
    chat = []
    for new in (
        [user("go")],
        [call("x"), result("x", "first")],
        [call("y"), result("y", "second"), user("and hurry")],
        [call("z"), user("never mind")],
        [answer("Fine."), user("thanks")],
    ):
        chat += new
        desk.ask(chat, fields={"tools": [tool_for("chat", "look")]}, **headers)
    (log,) = live(desk).values()
    said = ["go", "first", "second", "and hurry", "never mind", "Fine.", "thanks", "Bye."]
    assert [text for text in log if text in said] == said == [text for text in desk.gateway.logged() if text in said]


def test_a_lone_message_is_the_next_of_its_own_users_conversation(desk):
    for name, text in itertools.product(("ann", "bob"), ("one", "two", "three", "one")):
        desk.ask([user(f"{name} {text}")], User=name, Conversation="c")
    assert desk.seen()[::2] == ["bob one", "bob two", "bob three", "bob one"]
    assert live(desk)["c"][::2] == ["ann one", "ann two", "ann three", "ann one"]


def test_the_same_history_from_another_user_or_tenant_leaves_the_first_alone(desk):
    chat = desk.talk("one", "two", **NAMED)
    for other in (
        {"User": "bob"},
        {"User": "bob", "Conversation": "c"},
        {"Conversation": "c"},
        NAMED | {"Tenant": "t"},
    ):
        desk.ask([*chat[2:], user("mine")], **other)
        assert "one" not in desk.seen()
        desk.ask([*chat[:2], user("other")], **other)
    assert live(desk)["c"] == [each["content"] for each in chat]


@pytest.mark.parametrize("headers", [{}, NAMED], ids=str)
@pytest.mark.parametrize("partial", [[], [answer("Half")], [answer("Half"), user("go on")]], ids=len)
def test_a_caller_that_hangs_up_goes_on_from_what_it_resends(desk, model, headers, partial):
    chat = [*desk.talk("one", **headers), user("two")]
    with desk.hanging_up(chat, **headers):
        pass
    chat += [user("again")] if len(partial) == 1 else partial
    reply = desk.ask(chat, **headers)
    assert list(live(desk).values()) == [[each["content"] for each in (*chat, reply)]]


@pytest.mark.parametrize("api", APIS)
def test_a_refused_message_that_is_resent_stays_withheld(make_gateway, model, api):
    gateway = make_gateway(api)
    model.refusable.add("something bad")
    chat = gateway.chat(api)
    for text in ("hello", "something bad", "something good", "more"):
        chat.say(text)
    assert "something bad" not in str(model.calls[-1].body) and "hello" in str(model.calls[-1].body)
    assert gateway.logged().count("something bad") == 1


@pytest.mark.parametrize("erased", ["one", "two", "three"])
def test_an_erased_message_that_is_resent_is_neither_stored_nor_shown(desk, erased):
    chat, client = desk.talk("one", "two", "three", User="ann"), desk.gateway.client
    record = next(each for each in client.export() if each.get("text") == erased)
    client.erase_message(record["conversation"], record["id"])
    chat = desk.talk("four", "five", after=chat, User="ann")
    kept = [each["content"] for each in chat if each["content"] != erased]
    assert desk.gateway.logged() == kept
    assert [text for text in desk.seen() if text.isalpha()] == [text for text in kept if text.isalpha()]


def test_a_response_can_be_continued_from_any_earlier_one(desk, replies):
    def after(previous, text):
        fields = {"previous_response_id": previous} if previous else {}
        return desk.gateway.ask("responses", text, **fields).id

    first = after(None, "one")
    second = after(first, "two")
    other = after(first, "other")
    assert desk.seen()[::2] == ["one", "other"]
    after(second, "three")
    assert desk.seen()[::2] == ["one", "two", "three"]
    after(other, "more")
    assert desk.seen()[::2] == ["one", "other", "more"]


def test_a_response_takes_the_results_of_its_calls(desk, model):
    model.script(Reply(tool_calls=[("look", {})]))
    ask, tools = desk.gateway.ask, [tool_for("responses", "look")]
    first = ask("responses", "go", tools=tools)
    (call,) = calls_in("responses", first)
    output = {"type": "function_call_output", "call_id": call, "output": "found"}
    ask("responses", [output], tools=tools, previous_response_id=first.id)
    assert desk.gateway.logged() == ["go", None, "found", "Noted."]


def test_with_memory_off_no_fact_is_read_or_left(desk, model):
    desk.talk("I am allergic to peanuts.", **NAMED)
    chat = desk.talk("I live in Porto.", "What am I allergic to?", Memory="off", **NAMED)
    assert "peanuts" not in str(model.calls[-1].body)
    desk.talk("Thanks.", after=[user("I live in Porto, by the sea."), *chat[1:]], Memory="off", **NAMED)
    desk.gateway.client.rebuild()
    desk.talk("Do I live in Porto or Lisbon?", User="ann")
    assert (
        "peanuts" in facts(desk) and "Porto" not in facts(desk) and "I live in Porto." not in str(model.calls[-1].body)
    )


def test_with_no_user_no_fact_reaches_another_conversation(desk, model):
    desk.talk("I am allergic to peanuts.")
    desk.talk("What am I allergic to?")
    assert "peanuts" not in str(model.calls[-1].body)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_a_long_conversation_fits_its_budget_and_recalls_its_opening(make_gateway, model, api):
    gateway = make_gateway(api, policy={"budget": 3000})
    filler = [
        (user(f"Tell me of tea number {n}."), answer(f"Tea {n} is a fine leaf from the hills.")) for n in range(297)
    ]
    chat = gateway.chat(api)
    chat.say("The spare key is under the heron statue.")
    chat.history += itertools.chain(*filler)
    chat.say("Enough of tea.")
    chat.say("Where is the spare key?")
    assert "heron statue" in str(model.calls[-1].body) and len(model.calls[-1].blocks) < 300
    assert len(gateway.logged()) == 600
    eventually(lambda: gateway.client.replay.verify().matched == 3)


@pytest.mark.parametrize("headers", [{}, NAMED], ids=str)
def test_other_indentation_is_another_question(desk, replies, headers):
    chat = [user("Hello.")]
    chat += [desk.ask(chat, **headers)]
    for code in ("if x:\n    a()\n    b()", "if x:\n    a()\nb()"):
        desk.ask([*chat, user(code)], **headers)
        assert desk.seen()[-1] == code.splitlines()[-1]
    assert len(live(desk)) == 1
