"""Start the command, and turn each way in which it can end into one message and an exit status."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import typer

from prebrief.cli.app import Commands, root
from prebrief.cli.output.terminal import plain
from prebrief.cli.process import tune_for_starting
from prebrief.schemas.errors import PrebriefError
from prebrief.signals import handling

_FAILED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 1, 130, 141, 143


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that temporary files go and transactions roll back."""


class _Root(Commands):
    """Typer itself would end an interrupt or a closed pipe without a word."""

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except PrebriefError as error:
            _end(f"Error: {error}", _FAILED)
        except Terminated:
            _end("Stopped before the end.", _TERMINATED)
        except KeyboardInterrupt:
            _end("Interrupted.", _INTERRUPTED)
        except BrokenPipeError:
            _end("Stopped, because the output was closed.", _PIPE_CLOSED)
        except OSError as error:
            _end(
                f"Error: {': '.join(str(part) for part in (error.filename, error.strerror or error) if part)}.", _FAILED
            )
        return result


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    tune_for_starting()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        with handling([signal.SIGTERM], _terminate):
            root(_Root).main(arguments, prog_name="prebrief")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _end(message: str, status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would report the same failure again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with suppress(OSError):
        print(plain(message), file=sys.stderr, flush=True)
    raise typer.Exit(status)
