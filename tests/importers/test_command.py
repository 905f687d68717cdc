"""`prebrief import` from end to end, on a real database."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import typer
from typer.testing import CliRunner, Result

from prebrief.cli.commands.load.import_ import import_
from prebrief.client import Client
from prebrief.config import load_settings
from prebrief.importers import Reading
from prebrief.importers.csv_export import write_csv
from prebrief.schemas.errors import ConflictError, InputError
from tests.importers.files import SAMPLES, Files, lines, sample


@pytest.fixture(autouse=True)
def _own_database(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PREBRIEF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREBRIEF_OFFLINE", "1")


def run(*arguments: object, stdin: str | None = None, charset: str = "utf-8") -> Result:
    app = typer.Typer()
    app.command()(import_)
    return CliRunner(charset=charset).invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def counts(*arguments: object) -> tuple[int, int]:
    printed = json.loads(run(*arguments, "--json").stdout)
    return printed["stored"], printed["repeated"]


def exported(tenant: str = "default") -> list[Any]:
    with Client(load_settings(), tenant=tenant) as client:
        return list(client.export())


@pytest.mark.parametrize(
    ("name", "messages"),
    [("events.csv", 4), ("whatsapp.txt", 4), ("chatgpt.json", 4), ("telegram.json", 3), ("openai.jsonl", 8)],
)
def test_the_same_file_twice_adds_nothing(name: str, messages: int) -> None:
    assert counts(SAMPLES / name) == (messages, 0)
    assert counts(SAMPLES / name) == (0, messages)


def test_it_ends_with_counts_and_reasons() -> None:
    report = run(SAMPLES / "whatsapp.txt").stdout
    assert report == "Read as utf-8.\nStored 4, already there 0, skipped 2 (notice: 1, media: 1).\n"


LATER: dict[str, Callable[[str], str]] = {
    "whatsapp.txt": lambda text: text.replace("Zoë", "Zoë Silva") + "21/03/2024, 14:02 - Zoë Silva: yes\n",
    "telegram.json": lambda text: text.replace("It is", "It was").replace("\n]}", ', {"id": 9, "text": "New"}]}'),
    "slack.json": lambda text: text.replace("A late", "An edited").replace('"text": "", "files"', '"text": "New", "f"'),
}


@pytest.mark.parametrize("name", LATER)
def test_a_later_export_adds_only_what_is_new_despite_edits_and_new_names(files: Files, name: str) -> None:
    before, _ = counts(files.write(sample(name)))
    stored = exported()
    assert counts(files.write(LATER[name](sample(name)))) == (1, before)
    assert exported()[:before] == stored


def test_another_time_zone_is_a_conflict_and_not_a_second_copy() -> None:
    counts(SAMPLES / "whatsapp.txt", "--timezone", "UTC")
    with pytest.raises(ConflictError, match=r'whatsapp.txt, line 2: .*"at".* Nothing was imported\.$'):
        run(SAMPLES / "whatsapp.txt", "--timezone", "Asia/Tokyo")
    assert len(exported()) == 4


def numbered(count: int) -> str:
    return lines(*({"conversation": f"c{number % 3}", "text": f"Order {number // 6}"} for number in range(count)))


def test_a_bad_line_late_in_the_last_file_stores_nothing(files: Files) -> None:
    good, bad = files.write(numbered(10), "good"), files.write(numbered(2500) + '{"conversation": "a"}\n', "bad")
    with pytest.raises(InputError, match=r'bad, line 2501: field "text" .* Nothing was imported\.$'):
        run(good, bad)
    assert exported() == []


def test_an_interrupted_import_is_finished_by_running_it_again(files: Files) -> None:
    def interrupt(stored: int) -> None:
        raise KeyboardInterrupt

    path = files.write(numbered(2500))
    with pytest.raises(KeyboardInterrupt), Client(load_settings()) as client:
        client.import_history(Reading([path]), progress=interrupt)
    part = len(exported())
    assert 0 < part < 2500
    assert counts(path) == (2500 - part, part)
    assert [(event["conversation"], event["id"]) for event in exported()] == [
        (event.conversation, event.id) for event in files.read(path)
    ]


def test_an_export_as_csv_imports_back_the_same(files: Files) -> None:
    counts(SAMPLES / "openai.jsonl", SAMPLES / "events.jsonl", SAMPLES / "telegram.json")
    with Path("out.csv").open("w", encoding="utf-8", newline="") as out:
        write_csv(exported(), out)
    assert counts("out.csv") == (0, 15)
    assert counts("out.csv", "--tenant", "copy") == (15, 0)
    assert exported("copy") == exported()


def test_options_reach_the_reader_and_standard_input_is_a_file() -> None:
    table = "Wer;Inhalt;Art;Wann\nZoë;Hallo;Kunde;03/04/24 10:00\nAl;Guten Tag;Kunde;03/04/24 10:01\nAl;x;Notiz;\n"
    flags = "--column Text=Inhalt --column speaker=Wer --column role=Art --column at=Wann --role Kunde=User"
    flags += " --role Notiz=skip --assistant al --conversation c --user zoe --timezone Europe/Berlin --date-order DMY"
    assert 'skipped 1 (role "Notiz": 1)' in run("-", *flags.split(), stdin=table).stdout
    first, second = exported()
    assert (first["conversation"], first["user"], first["at"][:16]) == ("c", "zoe", "2024-04-03T08:00")
    assert (second["role"], second["text"]) == ("assistant", "Guten Tag")


def test_an_option_with_one_side_shows_its_form() -> None:
    with pytest.raises(InputError, match="--role customer=user"):
        run(SAMPLES / "events.csv", "--role", "customer")


def test_a_dry_run_shows_what_was_understood_and_opens_no_database() -> None:
    shown = run(SAMPLES / "events.csv", "--dry-run").stdout
    assert "text=message" in shown
    assert "4 (user: 3, assistant: 1)" in shown
    assert json.loads(run(SAMPLES / "events.csv", "--dry-run", "--json").stdout)["conversations"] == 2
    assert list(Path().iterdir()) == []


def test_a_files_text_is_shown_as_text_on_any_terminal(files: Files) -> None:
    path = files.write(lines({"conversation": "[/b]", "text": "[red]\x1b[2JZoë", "\x1b]0;x": 1}))
    done = run(path, "--dry-run", charset="ascii")
    assert "[red] [2JZo?" in done.stdout
    assert "\x1b" not in done.output


def test_guesses_go_to_standard_error_and_leave_the_json_alone(files: Files) -> None:
    done = run(files.write("03/04/24, 10:00 - A: x\n01/05/24, 10:00 - B: y\n"), "--json")
    assert json.loads(done.stdout)["files"][0]["date_order"] == "dmy"
    assert "--date-order" in done.stderr
    assert "--assistant" in done.stderr


def test_the_report_names_the_encoding_and_the_option_overrides_it(tmp_path: Path) -> None:
    file = Files(tmp_path).write("chat,text\na,Привет\n".encode("cp1251"))
    assert "cp1252" in run(file, "--dry-run").stdout
    assert json.loads(run(file, "--dry-run", "--json").stdout)["files"][0]["encoding"] == "cp1252"
    assert run(file, "--encoding", "cp1251").stdout.startswith("Read as cp1251.\n")
    assert exported()[0]["text"] == "Привет"
