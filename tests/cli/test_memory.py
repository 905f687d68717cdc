"""`facts`, `profile`, `state` and `recall`."""

import pytest

from tests.support.events import user


def request_for(cli, text):
    return str(cli.json("preview", cli.file([user(text, user="ana")]))[0]["request"])


def test_a_fact_is_added_pinned_corrected_and_forgotten(cli):
    def facts(*arguments):
        return cli.json("facts", *arguments, "--user", "ana")

    (added,) = facts("add", "Has the solo plan", "--importance", 0.1, "--category", "billing", "--at", "2024-05-01")
    assert (added["importance"], added["category"], added["valid_from"][:4]) == (0.1, "billing", "2024")
    facts("pin", added["id"])
    assert facts("list")[0]["pinned"]
    assert "Has the solo plan" in request_for(cli, "ok")
    facts("unpin", added["id"])
    assert not facts("list")[0]["pinned"]

    (corrected,) = facts("correct", added["id"], "Has the family plan")
    assert [fact["text"] for fact in facts("list")] == ["Has the family plan"]
    assert [fact["text"] for fact in facts("list", "--history")] == ["Has the solo plan", "Has the family plan"]
    assert corrected["id"] in cli.ok("facts", "list", "--user", "ana").out

    assert facts("forget", corrected["id"]) == [{"forgotten": corrected["id"]}]
    assert "family" not in str(facts("list"))


def test_a_fact_that_cannot_be_is_refused(cli):
    assert "importance" in cli.refusal("facts", "add", "Rides", "--user", "ana", "--importance", 7)
    assert "no such fact" in cli.refusal("facts", "pin", "nothing", "--user", "ana")


def test_a_profile_reaches_the_context_and_can_be_cleared(cli):
    cli.ok("profile", "--user", "ana", "--name", "Ana Lima", "--timezone", "Asia/Tokyo")
    request = request_for(cli, "Hello")

    assert "Ana Lima" in request
    assert "Asia/Tokyo" in request
    cli.ok("profile", "--user", "ana", "--name", "")
    assert cli.json("profile", "--user", "ana") == [{"name": None, "timezone": "Asia/Tokyo"}]
    assert "time zone" in cli.refusal("profile", "--user", "ana", "--timezone", "Mars")


def test_state_takes_text_and_json_and_merges(cli):
    cli.ok("state", "c", "branch=a=b", "version=12", "issues:=[12, 15]", "old=x")
    cli.ok("state", "c", "--unset", "old")

    assert cli.json("state", "c") == [{"branch": "a=b", "version": "12", "issues": [12, 15]}]


@pytest.mark.parametrize("change", ["branch", "=x", "n:=twelve", "n:=NaN", "n:=1e999"])
def test_a_change_of_state_that_cannot_be_read_is_refused(cli, change):
    cli.refusal("state", "c", "fine=yes", change)
    assert cli.json("state", "c") == [{}]


def test_recall_finds_a_message_and_filters_by_time(cli):
    texts = {"01": "The heap limit is 256 MB", "02": "Lunch was good", "03": "We raised the heap limit to 512 MB"}
    cli.ok("import", cli.file([user(text, id=month, at=f"2024-{month}-15T12:00Z") for month, text in texts.items()]))

    def found(*flags):
        return {each["id"] for each in cli.json("recall", "c", "heap", "limit", *flags)} - {"02"}

    assert found() == {"01", "03"}
    assert found("--since", "2024-03-01") == {"03"}
    assert found("--until", "2024-02-01t10:00z") == {"01"}
    assert found("--since", "7d") == set()
    assert "256 MB" in cli.ok("recall", "c", "heap").out
    assert "nowhere" in cli.refusal("recall", "nowhere", "heap")
