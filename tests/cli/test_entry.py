"""Help, bad flags, and what holds for every command."""

import re
import socket
import sys
from pathlib import Path

import pytest

import prebrief
from prebrief.cli.app import _PLACES, root
from tests.support.servers import free_port

MANUAL = Path(__file__).parents[2] / "docs/reference/cli.md"


def commands():
    for name in _PLACES:
        command = root().get_command(None, name)
        inner = getattr(command, "commands", {"": command})
        yield from ((f"{name} {word}".strip(), each) for word, each in inner.items())


def test_the_version_is_printed(cli):
    assert cli.ok("--version").out == f"prebrief {prebrief.__version__}\n"


def test_every_command_has_help_and_every_flag_is_in_the_manual(cli):
    overview, manual = cli.ok("--help").out, MANUAL.read_text()
    for name, command in commands():
        assert f"\n  {name.split()[0]} " in overview
        assert f"Usage: prebrief {name} " in cli.ok(*name.split(), "--help").out
        assert f"`{name}" in manual
        flags = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[a-z-]+", manual.replace("--no-", "--"))), name


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run", "FILE"),
        ("run absent.jsonl", "absent.jsonl"),
        ("run x --budget 0", "--budget"),
        ("run x --budget 2.000", "--budget"),
        ("preview x --strategy all", "focused"),
        ("recall c q --since 01/02/2024", "2025-03-04"),
        ("recall c q --since 99999999999d", "--since"),
        ("turns --tenant=", "tenant"),
        ("worker --queues assemble,mail", '"mail"'),
        ("serve --port 70000", "--port"),
        ("demo --port 8000", "--serve"),
        ("show abc --conversation c", "not both"),
        ("export --csv --json", "not both"),
        ("replay", "--verify"),
        ("replay --diff --config absent.toml", "absent.toml"),
        ("replay --verify --config x.toml", "own policy"),
        ("erase --yes", "--user"),
        ("dead retry", "--all"),
        ("facts list", "--user"),
    ],
)
def test_a_bad_command_line_gets_one_message_that_names_the_way_out(cli, arguments, named):
    assert named in cli.refusal(*arguments.split())


def test_a_bad_setting_and_an_absent_database_get_one_message(cli):
    cli.configure("[policy]\nbugdet = 4")
    assert 'prebrief.toml, line 2: unknown setting "policy.bugdet"' in cli.refusal("turns")
    cli.configure(f'database_url = "postgresql://u@127.0.0.1:{free_port()}/x"')
    assert "PREBRIEF_DATABASE_URL" in cli.refusal("turns")


def test_commands_that_only_read_make_no_database(cli, tmp_path):
    reading = ("turns", "export", "status", "conversations", "facts list --user u", "profile --user u", "state c")
    for arguments in (*reading, "dead list", "replay --diff", "rebuild", "erase --user u --yes"):
        assert "There is no database" in cli.ok(*arguments.split()).err
    cli.ok("preview", "-", "--conversation", "c", stdin='{"text": "Hello"}')

    assert not list(tmp_path.iterdir())


def test_a_key_is_made_listed_and_revoked(cli):
    (made,) = cli.json("keys", "create", "--tenant", "acme")
    cli.ok("keys", "revoke", made["id"])

    (listed,) = cli.json("keys", "list")
    assert (listed["tenant"], bool(listed["revoked_at"])) == ("acme", True)
    assert made["key"] not in str(listed)


def test_serve_names_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli.refusal("serve", "--port", port)


def test_mcp_names_its_extra_when_that_is_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)

    assert "prebrief[mcp]" in cli.refusal("mcp")
