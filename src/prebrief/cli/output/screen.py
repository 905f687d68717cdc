"""Output for people: results on standard output; notes and progress on standard error. Nothing is read as markup."""

import errno
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from prebrief.cli.output.terminal import emit, plain

Cell = str | int | Text
Advance = Callable[[int, int | None], None]
T = TypeVar("T")

_WIDTH_OF_A_PIPE = 120


class Screen(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        is_piped = not (sys.stderr if stderr else sys.stdout).isatty()
        super().__init__(
            stderr=stderr, markup=False, emoji=False, highlight=False, width=_WIDTH_OF_A_PIPE if is_piped else None
        )

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")


def text(value: object, style: str = "") -> Text:
    return Text(plain(value), style)


def show(part: RenderableType, *, stderr: bool = False) -> None:
    """Without the spaces that pad each line to the full width."""
    screen = Screen(stderr=stderr)
    for segments in screen.render_lines(part, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        screen.print(line, soft_wrap=True)


def say(line: str | Text = "", style: str = "") -> None:
    Screen().print(line if isinstance(line, Text) else text(line, style), soft_wrap=True)


def say_as_written(pieces: Iterable[tuple[str, bool]]) -> None:
    """Each piece says whether the text begins again with it."""
    held = ""
    try:
        for piece, is_restart in pieces:
            if is_restart:
                say()
                note("The reply begins again.", "yellow")
            # A CR that an LF follows is only the end of a line.
            piece = piece if is_restart else held + piece
            held = "\r" * piece.endswith("\r")
            print(plain(piece.removesuffix("\r")), end="", flush=True)
    finally:
        say()


def report(sentence: str, *values: object, as_json: bool) -> None:
    """What a command did, for people or for programs."""
    if as_json:
        emit(*values)
    else:
        say(sentence)


def note(line: str, style: str = "dim") -> None:
    Screen(stderr=True).print(text(line, style), soft_wrap=True)


def clock(moment: datetime) -> str:
    """In local time, as the flags take it."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, header: bool = True) -> Table:
    """A heading that begins with > is of numbers, and one that begins with ~ is of text that may wrap."""
    made = Table(box=None, header_style="dim", pad_edge=False, show_header=header)
    for heading in headings:
        made.add_column(
            heading.lstrip(">~"),
            justify="right" if heading.startswith(">") else "left",
            no_wrap=not heading.startswith("~"),
            overflow="fold",
        )
    for row in rows:
        made.add_row(*(_cell(value) for value in row))
    return made


def show_rows(headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, if_none: str) -> None:
    if rows:
        show(table(headings, rows))
    else:
        note(if_none)


def _cell(value: Cell) -> Text:
    return value if isinstance(value, Text) else text(f"{value:,}" if isinstance(value, int) else value)


@contextmanager
def progress(label: str, *, is_streaming: bool = False) -> Iterator[Advance]:
    """Gives a function of (done, total). Output that streams to the terminal is its own sign of progress."""
    if not sys.stderr.isatty() or (is_streaming and sys.stdout.isatty()):
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn(label), BarColumn(), TextColumn("{task.fields[count]}"), TimeElapsedColumn())
    with Progress(*columns, console=Screen(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None, count="")
        yield lambda done, total: bar.update(task, completed=done, total=total, count=f"{done:,}")


def counting(items: Iterable[T], advance: Advance, total: int | None = None) -> Generator[T, None, None]:
    for done, item in enumerate(items, 1):
        yield item
        advance(done, total)
