"""A database that a release wrote opens whole, and its work goes on."""

from collections import Counter

from prebrief import Client
from tests.release import stored
from tests.support.events import user
from tests.support.servers import eventually

OPEN = ("queued", "gathering", "waiting", "responding")


def assert_holds(new, old, path=""):
    """A later release may add fields. It may not lose or change one, nor add to a list."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            assert key in new, f"{path}/{key} is gone"
            assert_holds(new[key], value, f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        assert len(new) == len(old), path
        for number, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{path}/{number}")
    else:
        assert new == old, path


def left_open(notes, mode):
    turns = notes["read"]["default"]["turns"]
    return {name: turn["state"] for name, turn in turns.items() if turn["state"] in OPEN and turn["mode"] == mode}


def finish_the_work(client, notes):
    """With workers running: answer as the outside worker, and wait until only the stopped run's turns are open."""
    stopped = len(left_open(notes, "recorded"))
    with Client(client.settings.model_copy(update={"reply": "external"})) as outside:

        def is_idle():
            for context in outside.contexts(timeout=0):
                outside.reply(context, "A person here.")
            statuses = [client.for_tenant(tenant).status() for tenant in notes["names"]]
            return sum(each.backlog + each.open_turns + each.jobs for each in statuses) <= stopped

        eventually(is_idle, pause=0.1)


def replies_in(client, conversation):
    return [each.get("text") for each in client.export(conversation) if each.get("role") == "assistant"]


def test_all_that_the_release_read_is_read_the_same(client, notes):
    assert_holds(stored.read_whole(client, notes["names"]), notes["read"])


def test_every_turn_that_has_not_expired_is_built_again(client, notes):
    for tenant, read in notes["read"].items():
        verified = client.for_tenant(tenant).replay.verify()
        expired = sum(context["expired"] for context in read["contexts"])
        assert (verified.differed, verified.expired) == (0, expired)
        assert verified.matched + verified.other_version == len(read["contexts"]) - expired


def test_workers_finish_every_open_turn_waiting_event_and_job(client, notes, database_url, model, webhook):
    before = notes["read"]["default"]
    assert set(left_open(notes, "live").values()) == set(OPEN)
    kinds = {kind for (kind,) in stored.sql(database_url, "SELECT kind FROM jobs WHERE state != 'dead'")}
    assert kinds == {"deliver", "extractor", "model_facts", "model_summary", "provider"}

    with client.workers():
        finish_the_work(client, notes)

    for turn in left_open(notes, "live"):
        status = client.turn_status(turn)
        assert (status.state, status.reply is not None) == ("closed", True), status
        assert client.turn(turn).degraded == []
    assert [letter.id for letter in client.dead_letters.list()] == [letter["id"] for letter in before["dead_letters"]]
    # Where the model now replies, it takes over what waited for an outside worker.
    assert replies_in(client, "taken-outside") in (["A person here."], ["Noted."])
    assert replies_in(client, "waits-outside") in (["A person here."], ["Noted."])
    assert replies_in(client, "burst") == replies_in(client.for_tenant("acme"), "ada") == ["Noted."]
    assert replies_in(client, "responding") == ["Noted.", "Noted."]
    assert replies_in(client, "open-call") == [None, "Noted."]

    assert Counter(each.text for each in webhook.taken)["Your parcel has come."] == 1
    assert [fact.text for fact in client.facts.list("unread")] == ["Lives in Turin"]
    assert any("Turin" in call.last_text and "bike shop" not in call.system for call in model.calls)
    assert any("summary_so_far" in call.last_text for call in model.calls)
    assert client.replay.verify().differed == 0


def test_running_a_stopped_file_again_finishes_its_turns(client, notes):
    """Even though the defaults, and so the policy and the turns' ids, have changed."""
    list(client.run(notes["stopped_run"], inline=True))
    assert {client.turn_status(turn).state for turn in left_open(notes, "recorded")} == {"closed"}


def test_every_dead_letter_can_be_retried(client, notes, webhook):
    views = [client.for_tenant(tenant) for tenant in notes["names"]]
    letters = [(view, letter) for view in views for letter in view.dead_letters.list()]
    assert {letter.kind for _, letter in letters} == {"turn", "deliver", "provider"}
    for view, letter in letters:
        view.dead_letters.retry(letter.id)
    with client.workers():
        finish_the_work(client, notes)

    assert [letter for view in views for letter in view.dead_letters.list()] == []
    assert replies_in(client, "dead") == replies_in(client, "over-budget") == ["Noted."]
    assert [each.fields["data"]["conversation"] for each in webhook.taken].count("undelivered") == 1


def test_a_conversation_goes_on_with_all_its_memory(client):
    with client.workers():
        (accepted,) = client.send(user("Which card has the code of my bike lock?", "ada"))
        assert client.wait_for_reply(accepted).text == "Noted."
    context = client.wait_for_context(accepted)
    request = str(context.request)
    for kept in ("green card", "Porto", "allergic to latex", "size 56", "4471", "Europe/Lisbon", "Earlier in this"):
        assert kept in request
    for left_out in ("size 54", "40 euros", "Oslo"):
        assert left_out not in request
    assert client.replay.verify(turn=context.turn).matched == 1


def test_an_erased_event_is_still_refused_and_a_stored_one_is_a_repeat(client, notes):
    assert [each.status for each in client.send(notes["erased"])] == ["erased", "erased"]
    assert {each.status for each in client.send(notes["stopped_run"])} == {"repeat"}


def test_keys_open_what_they_did_and_metrics_keep_their_totals(cluster, notes):
    secrets = notes["secrets"]
    assert_holds(stored.command(cluster, "keys", "list"), notes["keys"])
    with stored.serving(cluster) as get:
        log = "/v1/events?conversation=ada"
        assert "Porto" in get(log, secrets["default"])[1]
        assert "Oslo" in get(log, secrets["acme"])[1]
        assert get(log, secrets["revoked"])[0] == 401
        assert get("/metrics", secrets["default"])[0] == 403
        assert_holds(stored.totals(get("/metrics", secrets["operator"])[1]), notes["totals"])
