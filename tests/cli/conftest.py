import gc
import io
import json
import logging
import subprocess
import sys
from typing import NamedTuple

import pytest

from prebrief.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


class Cli:
    """The command, run in this process, in the test's own folder."""

    def __init__(self, capsys, monkeypatch, folder):
        self._capsys, self._monkeypatch, self._folder = capsys, monkeypatch, folder

    def __call__(self, *arguments, stdin="", is_typed=False):
        kind = Keyboard if is_typed else io.TextIOWrapper
        self._monkeypatch.setattr(sys, "stdin", kind(io.BytesIO(stdin.encode()), "utf-8"))
        status = main([str(argument) for argument in arguments])
        return Done(status, *self._capsys.readouterr())

    def ok(self, *arguments, **how):
        done = self(*arguments, **how)
        assert done.status == 0, done.err
        return done

    def json(self, *arguments, **how):
        return self.ok(*arguments, "--json", **how).lines

    def refusal(self, *arguments, **how):
        done = self(*arguments, **how)
        assert done.status in (1, 2)
        assert done.out == ""
        assert done.err.count("Error:") == 1
        return done.err

    def file(self, records, name="events.jsonl"):
        (self._folder / name).write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
        return name

    def configure(self, toml, name="prebrief.toml"):
        (self._folder / name).write_text(toml)
        return name


@pytest.fixture(autouse=True)
def _process_as_it_was():
    root, ours = logging.getLogger(), logging.getLogger("prebrief")
    before = root.level, ours.level, gc.get_threshold()
    yield
    root.handlers = [handler for handler in root.handlers if type(handler).__module__ != "prebrief.logs"]
    root.setLevel(before[0])
    ours.setLevel(before[1])
    gc.set_threshold(*before[2])


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    return Cli(capsys, monkeypatch, tmp_path)


@pytest.fixture
def sqlite_url(tmp_path):
    """The command's default, so that `client` and `cli` share a database."""
    return f"sqlite:///{tmp_path / 'prebrief.db'}"


@pytest.fixture
def spawn():
    """Starts the command as a real process, and ends it with the test."""
    processes = []

    def start(*arguments, **how):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "prebrief", *map(str, arguments)]
        processes.append(subprocess.Popen(command, encoding="utf-8", **streams | how))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
