"""What an import shows: its progress, what it understood, and its counts. A file's text is never read as markup."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from prebrief.importers import Reading, Understood
from prebrief.importers.options import FORMATS

_MAX_FILES = 10


class ImportProgress(Progress):
    """A bar on standard error, which fills once for checking and once for storing."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        super().__init__(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        )
        self.stored = 0
        self._passes = 0
        self._task = self.add_task("Checking", total=None)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self.disable:
            self.stop()
        if kind is KeyboardInterrupt and self.stored:
            _say(self.console, f"Interrupted after {self.stored:,}. Run the import again to add the rest.")

    def read(self, done: int, total: int) -> None:
        # Every pass begins by reporting zero.
        if done == 0:
            self._passes += 1
            self.reset(self._task, description="Storing" if self._passes > 1 else "Checking")
        self.update(self._task, completed=done, total=total)
        if done == total and self._passes > 1 and len(self.tasks) == 1:
            self.update(self._task, visible=False)
            self.add_task("Building memory", total=None)

    def store(self, count: int) -> None:
        self.stored = count
        self.update(self._task, description=f"Stored {count:,}")


def warn(reading: Reading, skips: bool = True) -> None:
    """Say on standard error what was inferred or left out, so that nothing is guessed in silence."""
    said: dict[str, list[str]] = {}
    for understood in reading.understood:
        ignored = [f"Ignored {', '.join(understood.ignored)}; --column maps a field."] if understood.ignored else []
        for note in understood.notes + ignored:
            said.setdefault(note, []).append(understood.file)
    console = Console(stderr=True)
    for note, files in said.items():
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        _say(console, f"{files[0]}{others}: {note}", "yellow")
    if skips and reading.skipped:
        _say(console, f"Skipped {_total(reading.skipped)}.", "yellow")


def hint_at_roles(reading: Reading) -> None:
    if len(reading.speakers) > 1 and set(reading.roles) == {"user"}:
        _say(Console(stderr=True), "Every speaker was read as a user. --assistant NAME marks the assistant.", "dim")


def show_counts(reading: Reading, counts: Mapping[str, int]) -> None:
    erased = f", left out as erased {counts['erased']:,}" if counts["erased"] else ""
    stored = f"Stored {counts['stored']:,}, already there {counts['repeated']:,}"
    _say(Console(), f"Read as {', '.join(sorted({each.encoding for each in reading.understood}))}.")
    _say(Console(), f"{stored}{erased}, skipped {_total(reading.skipped)}.")


def show_survey(reading: Reading, survey: Mapping[str, Any]) -> None:
    console = Console()
    for understood in reading.understood[:_MAX_FILES]:
        _say(console, understood.file, "bold")
        _show_pairs(console, _how_read(understood))
    if len(reading.understood) > _MAX_FILES:
        _say(console, f"and {len(reading.understood) - _MAX_FILES:,} more files; --json lists them all\n", "dim")
    _say(console, "Found", "bold")
    _show_pairs(
        console,
        {
            "Messages": _total(survey["roles"]),
            "Conversations": f"{survey['conversations']:,}",
            "Edits": survey["edits"] and f"{survey['edits']:,}",
            "Speakers": _listed(survey["speakers"]),
            "Times": survey["first_at"] and f"{_clock(survey['first_at'])} to {_clock(survey['last_at'])} UTC",
            "Skipped": _total(reading.skipped),
        },
    )
    if survey["sample"]:
        console.print(_sample_table(console, survey["sample"]))
    _say(console, "Dry run: nothing was stored.")


def _how_read(understood: Understood) -> dict[str, str | None]:
    return {
        "Format": FORMATS.get(understood.format),
        "Encoding": understood.encoding,
        "Fields": ", ".join(
            field if field == name else f"{field}={name}" for field, name in understood.columns.items()
        ),
        "Ignored": ", ".join(understood.ignored),
        "Date order": understood.date_order,
        "Time zone": understood.timezone,
    }


def _show_pairs(console: Console, pairs: Mapping[str, str | None]) -> None:
    grid = Table.grid(Column(width=17, overflow="fold"), Column(overflow="fold"))
    for label, value in pairs.items():
        if value:
            grid.add_row(Text(f"  {label}", "dim"), _text(console, value))
    console.print(grid, "")


def _sample_table(console: Console, sample: list[dict[str, Any]]) -> Table:
    table = Table(box=None, header_style="dim", title="First messages", title_justify="left", title_style="bold")
    for heading in ("Conversation", "Time (UTC)", "Role", "Speaker", "Text"):
        table.add_column(heading, overflow="fold", max_width=None if heading == "Text" else 20)
    for event in sample:
        calls = ", ".join(f"{call['function']['name']}()" for call in event.get("tool_calls", ()))
        text = " ".join((event.get("text") or calls)[:400].split())
        text = f"{text[:77]}..." if len(text) > 80 else text
        cells = (event["conversation"], _clock(event.get("at", "")), event["role"], event.get("speaker", ""), text)
        table.add_row(*(_text(console, cell) for cell in cells))
    return table


def _clock(iso: str) -> str:
    return iso[:16].replace("T", " ")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items(), key=lambda pair: -pair[1]))


def _total(counts: Mapping[str, int]) -> str:
    return f"{sum(counts.values()):,} ({_listed(counts)})" if counts else "0"


def _text(console: Console, value: str, style: str = "") -> Text:
    """Without control codes, and in letters that the terminal has."""
    shown = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in value)
    return Text(shown.encode(console.encoding, "replace").decode(console.encoding), style)


def _say(console: Console, line: str, style: str = "") -> None:
    console.print(_text(console, line, style), soft_wrap=True)
