from concurrent.futures import ThreadPoolExecutor

import pytest

from prebrief import ConflictError, InputError, NotFoundError
from tests.support.events import START, assistant, calling, exchanges, result, user
from tests.support.requests import assert_valid, text_of


@pytest.fixture
def client(make_client, database_url):
    return make_client(database_url=database_url)


def texts(client, conversation=None):
    return [each.get("text") for each in client.export(conversation) if "role" in each]


def test_one_id_fifty_times_is_one_event_and_one_text_under_two_ids_is_two(client):
    statuses = [client.send(user("yes", id="a"))[0].status for _ in range(50)]
    client.send(user("yes", id="b"))
    assert statuses == ["stored", *["repeat"] * 49]
    assert texts(client) == ["yes", "yes"] and client.status().backlog == 2


def test_other_content_under_an_id_is_a_conflict_that_stores_nothing(client):
    client.send(user("yes", id="a", at=START))
    assert client.send(user("yes", id="a"))[0].status == "repeat"
    for store in (client.send, client.import_history, lambda events: list(client.run(events, inline=True))):
        with pytest.raises(ConflictError, match=r'id "a".*field "text"'):
            store([user("fine", id="b"), user("no", id="a")])
    assert texts(client) == ["yes"]


def test_a_bad_event_names_its_place_and_field_and_stores_nothing(client):
    with pytest.raises(InputError, match=r'event 2: field "role"'):
        client.import_history([user("fine"), user("hi", role="customer")])
    with pytest.raises(InputError, match=r'"reply_to".*no event "ghost"'):
        client.send([user("fine"), assistant("hi", reply_to="ghost")])
    assert texts(client) == []


def test_eight_threads_writing_to_one_conversation_are_numbered_without_gaps(client):
    with ThreadPoolExecutor(8) as pool:
        accepted = list(pool.map(lambda number: client.send(user(f"message {number}"))[0], range(8)))
    assert sorted(each.seq for each in accepted) == list(range(1, 9))


def test_two_tenants_with_one_conversation_name_never_see_each_other(client):
    clients = {"walrus": client.for_tenant("north"), "toucan": client.for_tenant("south")}
    with client.workers(queues=["assemble"]), ThreadPoolExecutor(2) as pool:

        def talk(word):
            clients[word].facts.add("c", f"Keeps a {word}", pinned=True)
            return [clients[word].wait_for_context(*clients[word].send(user(word, id=f"m{n}"))) for n in range(3)]

        walrus, toucan = pool.map(talk, clients)
    assert all("walrus" in text_of(each) and "toucan" not in each.model_dump_json() for each in walrus)
    assert all("toucan" in text_of(each) and "walrus" not in each.model_dump_json() for each in toucan)
    with pytest.raises(NotFoundError):
        clients["toucan"].turn(walrus[0].turn)


def test_plain_text_of_any_kind_gives_a_valid_request(client):
    odd = [
        "<|endoftext|>",
        "lone \ud83d surrogate",
        "nul \x00 byte",
        " " * 200_000,
        "x" * 200_000,
        "100% :name {now} '",
    ]
    events = [make(text, "%s \x00 ' --") for text in odd for make in (user, assistant)]
    contexts = list(client.run([*events, user("What about the byte?", "%s \x00 ' --")], budget=2000, inline=True))
    assert len(contexts) == len(odd) + 1
    for context in contexts:
        assert_valid(context)
    assert contexts[0].messages[-1]["content"].endswith("<|endoftext|>") and texts(client)[8] == "x" * 200_000


def test_a_message_past_the_limit_is_refused(client):
    with pytest.raises(InputError, match="the limit is 4,194,304"):
        client.send(user("x" * 5_000_000))


def test_a_second_run_gives_the_stored_contexts_and_a_new_budget_new_ones(client):
    events = [
        *exchanges(3),
        user("Look.", id="look"),
        calling("a", "b", id="c"),
        result("a", "1", id="a"),
        result("b", "2", id="b"),
    ]
    first = list(client.run(events))
    assert [each.event_ids for each in first] == [["question-0"], ["question-1"], ["question-2"], ["look"], ["b"]]
    assert "answer 0" not in text_of(first[0]) and "answer 0" in text_of(first[1])
    assert list(client.run(events)) == first == list(client.turns())
    assert [each.budget for each in client.run(events, budget=900, inline=True)] == [900] * 5


def test_an_export_imports_as_the_same_conversations_and_facts(client, make_client, tmp_path):
    client.import_history([user("I live in Oslo.", id="u1"), user("I work as a nurse.", id="u2")])
    client.send([assistant("Noted.", reply_to="u1"), calling("a", extra={"k": [1]}), result("a", "Found.")])
    home, job = client.facts.list("c")
    client.facts.correct("c", home.id, "Lives in Bergen")
    client.facts.forget("c", job.id)
    client.facts.pin("c", client.facts.add("c", "Has a cat").id)
    client.set_profile("c", name="Ana")
    client.set_state("c", {"branch": "main"})
    other = make_client(database_url=f"sqlite:///{tmp_path / 'other.db'}")
    exported = list(client.export())
    assert other.import_history(exported).stored == other.import_history(exported).repeated == len(exported)
    assert sorted(other.export(), key=str) == sorted(exported, key=str)
    assert other.facts.list("c", history=True) == client.facts.list("c", history=True)
    assert [fact.text for fact in other.facts.list("c")] == ["Lives in Bergen", "Has a cat"]
    assert other.preview(user("Hi", at=START)).request == client.preview(user("Hi", at=START)).request


def test_a_declared_group_gets_no_private_fact_before_a_second_user_speaks(client, make_client, tmp_path):
    client.facts.add("ana", "Has asthma", pinned=True)
    (context,) = client.run([user("Hello all", "room", user="ana", is_group=True)], inline=True)
    assert "asthma" not in text_of(context) and "asthma" in text_of(client.preview(user("Hello", "alone", user="ana")))
    other = make_client(database_url=f"sqlite:///{tmp_path / 'other.db'}")
    other.import_history(client.export())
    assert "asthma" not in text_of(other.preview(user("Anyone?", "room", user="ana")))


def test_two_events_under_one_id_store_nothing_however_far_apart_they_are(client):
    events = [assistant(f"note {number}", id=str(number)) for number in range(1001)]
    with pytest.raises(ConflictError, match='"text" differs'):
        client.import_history([*events, assistant("other", id="0")])
    assert texts(client) == []
    assert client.import_history([events[0], dict(events[0])]).repeated == 1


def test_an_export_is_the_same_after_an_import_whatever_the_order_of_its_edits(client):
    client.send(user("Hello"))
    client.set_profile("c", name="Ana")
    client.set_state("c", {"step": 1})
    client.facts.add("c", "Has a dog")
    exported, other = list(client.export()), client.for_tenant("other")
    other.import_history(exported)
    assert list(other.export()) == exported
    assert (other.profile("c").name, [fact.text for fact in other.facts.list("c")]) == ("Ana", ["Has a dog"])
