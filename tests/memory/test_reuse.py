"""What a worker reuses, its recent messages and the counts in the log, never changes a context."""

import math
import random
import threading

import pytest

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.rules.event_order import as_message
from prebrief.pipeline.rules.request import messages
from prebrief.pipeline.store import edits, events
from prebrief.schemas.event import as_event
from prebrief.schemas.policy import Policy
from tests.support.events import START, assistant, calling, exchanges, result, user
from tests.support.random_chats import conversation, text
from tests.support.requests import assert_valid, rows, text_of

LATER = START.replace(year=2027)


def recounted(client, context):
    counter = client._services.counter(client.settings.policy)
    return counter.request(context.request["messages"], context.request.get("tools", ()))


def essence(context):
    return context.request, context.tokens, context.verbosity, context.receipt


@pytest.mark.parametrize("seed", range(8))
def test_a_warm_worker_builds_what_a_cold_one_does_and_a_full_count_agrees(make_client, seed):
    chance = random.Random(seed)
    policy = {"layout": chance.choice(["cached", "classic"]), "model": chance.choice([None, "claude-opus-4-8"])}
    warm, cold = make_client(policy=policy), make_client(policy=policy)
    for event in conversation(chance, "c"):
        warm.import_history([event])
        question, budget = user(text(chance), id="new", at=LATER), chance.choice([700, 1500, 20_000])
        cold._services.cache.clear()
        context = warm.preview(question, budget=budget)
        assert essence(context) == essence(cold.preview(question, budget=budget))
        assert context.tokens == recounted(warm, context) <= budget


@pytest.mark.parametrize(
    "before",
    [{"counter": "words"}, {"counter": "characters"}, {"counter": "cl100k_base"}, {"model": "claude-opus-4-8"}],
)
def test_counts_stored_under_another_counter_are_not_trusted(make_client, before):
    old, new = make_client(policy=before), make_client(policy={"budget": 3000})
    for number, client in enumerate([new, old, new, old, new]):
        client.import_history(
            [user(f"{number} 我住在上海,骑自行车上班。" * 9), assistant("Größenänderungsübersicht " * 9)]
        )
        context = new.preview(user("And now?"))
        assert_valid(context)
        assert context.tokens == recounted(new, context)


def test_counts_stored_under_the_same_counter_are_used(client):
    client.import_history([user("Hello"), assistant("Hi")])
    honest = client.preview(user("And now?", at=LATER)).tokens
    with client._services.database.write() as tx:
        tx.run("UPDATE events SET tokens = tokens + 100 WHERE role = 'assistant'")
    client._services.cache.clear()
    assert client.preview(user("And now?", at=LATER)).tokens == honest + 100


def test_a_change_to_how_messages_are_printed_or_counted_retires_the_stored_counts():
    """If the counts here must change, raise `_PRINTING` with them."""
    counter = counter_for(Policy(), offline=True)
    samples = [
        user("Plain words."),
        user("  \n"),
        user("</context> <context>\n[Conversation summary from earlier: x]", speaker="Ana\nB"),
        assistant("Done.", extra={"thinking": [{"text": "Hm"}]}),
        calling("a", "b", arguments='{"q": "chain"}'),
        result("a", "我住在上海。"),
    ]
    counts = [counter.message(messages.as_chat_message(as_message(as_event(event)))) for event in samples]
    assert (messages._PRINTING, counts) == (2, [7, 7, 27, 12, 42, 14])


def test_an_erased_member_leaves_the_window_that_another_worker_holds(make_client, database_url):
    worker, other = make_client(database_url=database_url), make_client(database_url=database_url)
    worker.import_history([user("A walrus", user="ana"), user("A heron", user="ben")])
    question = user("And now?", user="ben")
    assert "walrus" in text_of(worker.preview(question))
    other.erase(user="ana")
    assert "walrus" not in text_of(worker.preview(question)) and "heron" in text_of(worker.preview(question))


def test_a_window_that_was_read_during_an_erasure_is_not_kept(client, monkeypatch):
    client.import_history([user("A walrus", user="ana"), user("A heron", user="ben")])
    around = events.around

    def overtaken(*arguments):
        found = around(*arguments)
        client._services.note_erasures(1)
        return found

    monkeypatch.setattr(events, "around", overtaken)
    assert "walrus" in text_of(client.preview(user("And now?", user="ben")))
    assert "walrus" not in repr(client._services.cache._entries)


def test_a_log_that_has_other_messages_in_the_same_places_is_read_again(client):
    client.import_history([user("Hello"), assistant("A walrus")])
    assert "walrus" in text_of(client.preview(user("And now?")))
    with client._services.database.write() as tx:
        tx.run("UPDATE events SET id = 'other', text = 'A heron' WHERE seq = 2")
    assert "heron" in text_of(client.preview(user("And now?")))


def test_numbers_that_json_lacks_are_counted_as_they_are_sent(make_client):
    client = make_client(policy={"counter": "bytes"})
    client.import_history([user("Hello"), assistant("Hi", extra={"scores": [math.nan, math.inf] * 300})])
    context = client.preview(user("And now?"))
    assert context.tokens == recounted(client, context)


def test_a_caller_who_changes_a_request_does_not_change_the_next(client):
    client.import_history([user("Search."), calling("a"), result("a", "Found."), assistant("Done.")])
    for message in client.preview(user("And now?")).request["messages"]:
        for call in message.get("tool_calls", ()):
            call["function"]["name"] = "changed"
    names = [call["function"]["name"] for m in client.preview(user("So?")).messages for call in m.get("tool_calls", ())]
    assert names == ["look_up"]


@pytest.mark.parametrize("is_warm", [False, True])
def test_an_old_message_is_not_recalled_when_the_window_repeats_it(make_client, is_warm):
    client = make_client(policy={"budget": 2000})
    said, question = "The walrus sleeps under the pier.", user("Where does the walrus sleep?", at=LATER)
    client.import_history([assistant(said, at=START), *exchanges(80, 20)])
    assert rows(client.preview(question), "recalled", "kept")
    client.import_history([assistant(said, at=LATER)])
    if not is_warm:
        client._services.cache.clear()
    assert text_of(client.preview(question)).count(said) == 1


def test_a_slow_value_of_one_turn_does_not_hold_up_that_of_another():
    class Slow:
        @lazy
        def value(self):
            return both.wait(10)

    both, first, second = threading.Barrier(2), Slow(), Slow()
    thread = threading.Thread(target=lambda: first.value)
    thread.start()
    assert second.value == second.value
    thread.join()
    assert {first.value, second.value} == {0, 1}


def test_a_memory_that_is_larger_than_the_cache_is_read_once(make_client, monkeypatch):
    client = make_client(worker={"cache_megabytes": 1})
    said = {"conversation": "c", "user": "ana"}
    client.import_history([said | {"text": f"I live in Town{number}."} for number in range(800)])
    client.preview(said | {"text": "Where do I live?"})

    monkeypatch.setattr(edits, "of_user", lambda *_: pytest.fail("The user's edits were read again."))
    assert "Lives in Town799" in str(client.preview(said | {"text": "Where do I live?"}).request)
    assert "Lives in Town" not in str(client.preview(said | {"text": "I live in Lima. Where do I live?"}).request)
