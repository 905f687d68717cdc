"""`run`, `preview` and `send`, and the commands that read what they stored."""

import csv
import io
import json

import pytest

from tests.support.events import assistant, calling, exchanges, result, user, words

CONTRACT = {
    *("turn", "conversation", "event_ids", "request", "tokens", "budget", "verbosity", "facts_included"),
    *("messages_included", "was_truncated", "degraded", "receipt"),
}
HOSTILE = "[bold]x[/nope] :smile: \x1b]0;title\x07\x1b[2J\x9b31m \u202eevil\u2028\rend"


def test_run_prints_a_context_for_each_prompt_in_file_order(cli):
    events = [user("Where is my order?", id="u1"), calling("t1"), result("t1", "Shipped", id="r1"), assistant("Soon.")]
    contexts = cli.json("run", cli.file([*events, user("Hello", "other", id="u2")]), "--budget", "2,000")

    assert [context["event_ids"] for context in contexts] == [["u1"], ["r1"], ["u2"]]
    assert all(context.keys() >= CONTRACT and context["budget"] == 2000 for context in contexts)


def test_a_second_run_and_turns_print_the_stored_contexts(cli):
    file = cli.file(exchanges(3) + exchanges(1, conversation="other"))
    first = cli.json("run", file, "--inline")

    assert cli.json("run", file, "--inline") == cli.json("turns") == first
    assert cli.json("turns", "--conversation", "other") == first[3:]
    listed = cli.ok("turns").out.splitlines()
    assert [line.split()[0] for line in listed] == ["turn", *(context["turn"] for context in first)]


def test_run_takes_the_flags_and_the_standard_input_that_import_takes(cli):
    table = "Who;Comment\ncustomer;Hello there\n"
    flags = ("--column", "role=Who", "--column", "text=Comment", "--role", "customer=user", "--conversation", "desk")
    (context,) = cli.json("run", "-", "--inline", *flags, stdin=table)

    assert context["conversation"] == "desk"
    assert context["request"]["messages"][-1]["content"].endswith("Hello there")


def test_run_logs_each_context_without_its_text_when_asked(cli, monkeypatch):
    monkeypatch.setenv("PREBRIEF_LOG_FORMAT", "json")
    done = cli.ok("run", cli.file([user("My marmot is ill")]), "--inline", "--json", "--log-level", "INFO")

    (logged,) = map(json.loads, done.err.splitlines())
    assert (logged["turn"], logged["tokens"]) == (done.lines[0]["turn"], done.lines[0]["tokens"])
    assert "marmot" not in done.err


@pytest.mark.parametrize("command", ["run", "send", "preview"])
def test_a_bad_line_is_named_and_nothing_is_stored(cli, tmp_path, command):
    error = cli.refusal(command, cli.file([user("fine"), user("bad", role="wizard")]), "--json")

    assert "events.jsonl, line 2" in error
    assert "wizard" in error
    assert not list(tmp_path.glob("*.db"))


def test_run_reports_a_budget_that_nothing_fits(cli):
    assert "the budget is 5" in cli.refusal("run", cli.file([user("Hello")]), "--inline", "--budget", 5)


def test_preview_treats_each_event_alone_and_adds_nothing(cli):
    cli.ok("import", cli.file(exchanges(2)))
    before = cli.json("export")
    first, second = cli.json("preview", cli.file([user("about pelicans"), user("about herons")]), "--budget", 500)

    assert "question 1" in str(second["request"])
    assert "pelicans" in str(first["request"])
    assert "pelicans" not in str(second["request"])
    assert (cli.json("export"), cli.json("turns")) == (before, [])


def test_preview_takes_a_strategy_and_a_point(cli):
    cli.ok("import", cli.file(exchanges(6)))
    file = cli.file([user("And now? Answer in one word.")])
    (full,), (minimal,) = cli.json("preview", file), cli.json("preview", file, "--strategy", "minimal")
    (at_a_tool,) = cli.json("preview", file, "--point", "before_tool")

    assert minimal["messages_included"] < full["messages_included"]
    assert at_a_tool["request"] != full["request"]


def test_preview_refuses_an_assistants_message_before_it_prints_anything(cli):
    assert "line 2" in cli.refusal("preview", cli.file([user("Hi"), assistant("Hello")]))


def test_send_commits_once_and_says_that_no_worker_runs(cli):
    file = cli.file([user("one"), user("two")])
    first = cli.ok("send", file)

    assert first.out == "Stored 2, already there 0.\n"
    assert "No worker is running" in first.err
    assert [each["status"] for each in cli.json("send", file)] == ["repeat", "repeat"]
    assert cli.json("status")[0]["backlog"] == 2


def test_a_conflict_in_send_stores_none_of_the_file(cli):
    cli.ok("send", cli.file([user("one", id="a")]))

    assert "line 2" in cli.refusal("send", cli.file([user("new", id="b"), user("other", id="a")]))
    assert [event["id"] for event in cli.json("export")] == ["a"]


def test_tenants_do_not_see_each_other(cli):
    (context,) = cli.json("run", cli.file([user("Hello")]), "--inline", "--tenant", "acme")

    assert cli.json("turns") == cli.json("export") == cli.json("conversations") == []
    assert "no turn" in cli.refusal("show", context["turn"])
    assert cli.json("show", "--tenant", "acme") == [context]
    assert cli.json("conversations", "--tenant", "acme") == [{"conversation": "c", "messages": 1, "users": ["c"]}]


def test_show_explains_a_turn_by_id_or_the_last_of_a_conversation(cli):
    contexts = cli.json("run", cli.file([*exchanges(12, size=40), user("Hi", "other")]), "--inline", "--budget", 500)
    shown = cli.ok("show", "--conversation", "c").out

    assert shown == cli.ok("show", contexts[-2]["turn"]).out
    assert f"{contexts[-2]['tokens']} of 500 tokens" in shown
    assert "older than the recent window" in shown
    assert "question 11" not in shown
    assert "question 11" in cli.ok("show", "--conversation", "c", "--request").out


def test_the_budget_bar_is_filled_in_proportion(cli):
    (context,) = cli.json("run", cli.file([user(words(400))]), "--inline", "--budget", 1000)
    bar = next(line for line in cli.ok("show").out.splitlines() if line.startswith("["))[1:].partition("]")[0]

    assert 1 - bar.count(".") / len(bar) == pytest.approx(context["tokens"] / 1000, abs=0.05)


@pytest.mark.parametrize("form", ["openai", "anthropic"])
def test_show_prints_tools_calls_and_results_in_both_formats(cli, tmp_path, form):
    (tmp_path / "tools.json").write_text('[{"name": "look_up", "parameters": {"type": "object"}}]')
    cli.configure(f'[policy]\nformat = "{form}"\ntools = "tools.json"')
    cli.ok("run", cli.file([user("Where?"), calling("t1"), result("t1", "In Porto")]), "--inline")
    shown = cli.ok("show", "--request").out

    assert "tools\n  look_up" in shown
    assert "calls look_up({})" in shown
    assert "In Porto" in shown


def test_an_export_imports_into_another_tenant_unchanged(cli):
    cli.ok("import", cli.file([*exchanges(2), user("Ünï 🚲", "other")]))
    cli.ok("facts", "add", "Rides daily", "--user", "c")
    exported = cli.ok("export").out
    cli.ok("import", "-", "--tenant", "copy", stdin=exported)

    assert cli.ok("export", "--json", "--tenant", "copy").out == exported
    assert [event["text"] for event in cli.json("export", "--conversation", "other")] == ["Ünï 🚲"]


def test_a_csv_export_holds_no_formula_and_owns_up_to_the_edits(cli):
    cli.ok("import", cli.file([user("=1+1"), user("two\nlines")]))
    cli.ok("facts", "add", "Rides daily", "--user", "c")
    done = cli.ok("export", "--csv")

    assert [row["text"] for row in csv.DictReader(io.StringIO(done.out))] == ["'=1+1", "two\nlines"]
    assert "Left out 1 edit" in done.err


def test_users_text_is_never_markup_or_a_terminal_escape(cli):
    file = cli.file([user(f"Pelican {HOSTILE}", HOSTILE, speaker=HOSTILE)])
    outputs = [
        cli.ok("run", file, "--inline"),
        cli.ok("conversations"),
        cli.ok("export"),
        cli.ok("turns", "--json"),
        cli.ok("show", "--request"),
        cli.ok("preview", file, "--request"),
        cli.ok("recall", HOSTILE, "pelican"),
        cli.ok("facts", "add", HOSTILE, "--user", "u"),
        cli.ok("profile", "--user", "u", "--name", HOSTILE),
        cli.ok("state", "c", f"{HOSTILE}={HOSTILE}"),
        cli("show", HOSTILE),
    ]

    for done in outputs:
        assert "[bold]x[/nope" in done.out + done.err
        assert not set(done.out + done.err) & set("\x1b\x07\x9b\u202e\u2028\r")
    assert cli.json("export")[0]["text"] == f"Pelican {HOSTILE}"
