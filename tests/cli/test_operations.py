"""`replay`, `rebuild`, `erase`, `status` and `dead`."""

import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support.events import exchanges, user


@pytest.fixture
def contexts(cli):
    events = exchanges(6, size=40) + exchanges(1, conversation="other")
    return cli.json("run", cli.file(events), "--inline", "--budget", 2000)


@pytest.fixture
def letters(cli):
    assert cli("run", cli.file([user("Hello", "a"), user("Hello", "b")]), "--inline", "--budget", 5).status == 1
    return cli.json("dead", "list")


def test_verify_counts_the_turns_that_were_chosen(cli, contexts):
    def matched(*flags):
        (counts,) = cli.json("replay", "--verify", *flags)
        assert (counts["differed"], counts["skipped"]) == (0, 0)
        return counts["matched"]

    assert matched() == 7
    assert matched("--conversation", "other") == matched("--turn", contexts[2]["turn"]) == 1
    assert matched("--since", "2026-03-02T09:02Z", "--until", "2026-03-02T09:04Z") == 2


def test_verify_exits_1_and_names_a_turn_that_differs(cli, contexts):
    with closing(sqlite3.connect("prebrief.db")) as database, database:
        database.execute("UPDATE contexts SET request = ? WHERE turn = 1", [zlib.compress(b'{"messages":[]}')])
    done = cli("replay", "--verify")

    assert done.status == 1
    assert done.out == f"Matched 6, differed 1, skipped 0.\n  {contexts[0]['turn']}\n"
    assert cli("replay", "--verify", "--json").status == 1


def test_verifying_no_turns_says_so_and_fails(cli, contexts):
    done = cli("replay", "--verify", "--conversation", "absent")
    assert done.status == 1 and "No turn was verified" in done.err
    with closing(sqlite3.connect("prebrief.db")) as database, database:
        database.execute("UPDATE contexts SET request = NULL, inputs = NULL")
    done = cli("replay", "--verify", "--json")
    assert done.status == 1 and "expired" in done.err and '"ok":false' in done.out


def test_an_upgrade_is_no_failure_and_diff_shows_what_it_changes(cli, contexts, monkeypatch):
    with closing(sqlite3.connect("prebrief.db")) as database, database:
        database.execute("UPDATE contexts SET builder = '0'")
    assert cli.json("replay", "--diff")[0]["changed"] == 0
    monkeypatch.setattr("prebrief.pipeline.providers.persona._BLOCK_NOTE", "A note in other and rather more words.")

    shown = cli.ok("replay", "--verify").out
    assert "changes 7 turns that another built" in shown and all(each["turn"] in shown for each in contexts)
    (report,) = cli.json("replay", "--diff", "--top", 7)
    assert {each["turn"] for each in report["most_changed"]} == {each["turn"] for each in contexts}


def test_diff_reports_what_a_smaller_budget_would_change(cli, contexts):
    flags = ("replay", "--config", cli.configure("[policy]\nbudget = 300", "other.toml"), "--diff")
    (report,) = cli.json(*flags)

    assert report["tokens_before"] == sum(context["tokens"] for context in contexts) > report["tokens_after"]
    shown = cli.ok(*flags).out
    assert f"{report['changed']} of 7 turns would change" in shown
    assert report["most_changed"][0]["turn"] in shown
    assert cli.json("turns") == contexts


def test_publish_needs_redis_and_uses_the_replay_stream(cli, contexts, redis_server, monkeypatch):
    assert "PREBRIEF_REDIS_URL" in cli.refusal("replay", "--publish")
    monkeypatch.setenv("PREBRIEF_REDIS_URL", redis_server.url)

    assert cli.json("replay", "--publish", "--conversation", "c") == [{"published": 6}]
    assert redis_server.connect().xlen("prebrief:replay:default") == 6


def test_turns_still_verify_after_a_rebuild(cli, contexts):
    assert cli.json("rebuild") == [{"conversations": 2}]
    assert cli.ok("rebuild", "--conversation", "c").out == "Rebuilt 1 conversation.\n"
    assert cli.json("replay", "--verify")[0]["matched"] == len(contexts)


def test_erase_needs_consent_and_leaves_no_trace(cli, tmp_path):
    cli.ok("run", cli.file([user("I live in Zanzibar", "a", user="ana"), user("Hello", "b")]), "--inline")

    assert "--yes" in cli.refusal("erase", "--user", "ana", stdin="y\n")
    cli.refusal("erase", "--user", "ana", stdin="\n", is_typed=True)
    assert len(cli.json("turns")) == 2
    assert cli.json("erase", "--user", "ana", "--yes")[0]["events"] == 1
    assert not any(b"Zanzibar" in file.read_bytes() for file in tmp_path.glob("prebrief.db*"))
    assert "Erased 1 event" in cli.ok("erase", "--conversation", "b", stdin="y\n", is_typed=True).out
    assert cli.json("export") == []
    assert "Nothing was held" in cli.ok("erase", "--user", "nobody", "--yes").err


def test_status_shows_the_backlog_of_one_tenant_or_all(cli):
    cli.ok("send", cli.file([user("Hello")]), "--tenant", "acme")

    assert cli.json("status")[0]["backlog"] == 0
    assert cli.json("status", "--all-tenants")[0]["backlog"] == 1
    assert "no worker is running" in cli.ok("status", "--tenant", "acme").err


def test_dead_letters_are_listed_with_their_causes(cli, letters):
    assert sorted(letter["conversation"] for letter in letters) == ["a", "b"]
    assert cli.ok("dead", "list").out.count("the budget is 5") == 2
    assert "There are more" in cli.ok("dead", "list", "--limit", 1).err
    assert "dead list" in cli.ok("status").err


def test_dead_letters_are_retried_and_dropped(cli, letters):
    assert cli.json("dead", "retry", letters[0]["id"]) == [{"retried": letters[0]["id"]}]
    assert cli.json("status")[0]["open_turns"] == 1
    assert cli.json("dead", "drop", "--all") == [{"dropped": letters[1]["id"]}]
    assert cli.json("dead", "list") == []
    assert "no dead letter" in cli.refusal("dead", "drop", letters[1]["id"])
