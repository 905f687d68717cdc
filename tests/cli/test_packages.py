"""`pack` and `handoff`."""

import json

import pytest

from tests.support.events import user, words

ITEMS = [
    {"kind": "task", "text": "Make the café's refunds safe."},
    {"tier": 2, "text": "The gateway retries.", "at": "2025-03-14T10:00:00Z"},
    {"tier": 3, "source": "log", "text": words(900)},
]
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in ITEMS)
PACK = ("--purpose", "implementation", "--budget", 200)


def test_pack_prints_one_object_and_needs_no_database(cli, tmp_path):
    (package,) = cli.json("pack", cli.file(ITEMS), *PACK)

    assert ITEMS[0]["text"] in package["text"]
    assert package["tokens"] <= 200
    assert [row["outcome"] for row in package["receipt"]] == ["kept", "kept", "shortened"]
    assert not list(tmp_path.glob("*.db"))


def test_without_json_only_the_text_goes_to_standard_output(cli):
    done = cli.ok("pack", "-", *PACK, stdin=LINES)

    assert done.out == cli.json("pack", "-", *PACK, stdin=LINES)[0]["text"] + "\n"
    assert "2 of 3 items in full" in done.err
    assert "shortened" in done.err


def test_the_budget_can_be_what_is_left_of_a_window(cli):
    flags = ("--purpose", "review", "--window", 1000, "--system", 100, "--reply", 500, "--tools", 50)

    assert cli.json("pack", cli.file(ITEMS), *flags)[0]["budget"] == 350


@pytest.mark.parametrize(
    "saved",
    [
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("cp1252"),
        LINES.replace('"text"', '"Text"').replace('"tier": 2', '"tier": "2", "stage": ""').encode(),
        LINES.replace('"2025-03-14T10:00:00Z"', '"14/03/2025 10:00"').encode(),
        json.dumps(ITEMS, indent=2).encode(),
    ],
    ids=["bom-crlf", "utf-16", "cp1252", "spreadsheet", "local-date", "array"],
)
def test_a_file_as_people_save_it_packs_the_same(cli, tmp_path, saved):
    (tmp_path / "saved.json").write_bytes(saved)

    assert cli.json("pack", "saved.json", *PACK) == cli.json("pack", cli.file(ITEMS), *PACK)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('{"text": "x", "tier": 4}', "tier"),
        ('{"text": "x"}', "kind"),
        ('{"text": "x", "teir": 1}', "teir"),
        ("{", "JSON"),
    ],
)
def test_a_bad_item_is_named_by_line_and_field(cli, line, named):
    error = cli.refusal("pack", "-", *PACK, stdin=f"{LINES}\n{line}\n")

    assert "line 5" in error
    assert named in error


def test_an_unknown_purpose_and_a_tier_1_that_does_not_fit_are_named(cli):
    assert "poetry" in cli.refusal("pack", cli.file(ITEMS), "--purpose", "poetry")
    assert "the budget is 3" in cli.refusal("pack", cli.file(ITEMS), "--purpose", "subagent", "--budget", 3)


def test_an_empty_file_is_not_packed_in_silence(cli):
    assert "holds no items" in cli.ok("pack", cli.file([]), *PACK, "--json").err


def test_handoff_keeps_a_conversations_decisions(cli):
    cli.ok("import", cli.file([user("We decided to use PostgreSQL for the orders."), user("What is left to do?")]))
    (package,) = cli.json("handoff", "c", "--budget", 600)

    assert "PostgreSQL" in package["text"]
    assert package["budget"] == 600
    assert cli.ok("handoff", "c", "--budget", 600).out == package["text"] + "\n"
