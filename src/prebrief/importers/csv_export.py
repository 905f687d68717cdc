"""Write events as CSV that a spreadsheet cannot run, and that imports back to the same text."""

import csv
import json
import re
from collections.abc import Iterable
from typing import IO

from prebrief.schemas.base import Json
from prebrief.schemas.event import Event
from prebrief.schemas.fact import Edit

COLUMNS = (
    "conversation", "id", "at", "role", "user", "speaker", "text", "tool_calls", "tool_call_id", "reply_to", "extra",
    "is_group",
    "is_temporary", "attachments",
)  # fmt: skip

# A formula starts a cell. Where the local separator is a semicolon or a tab, a spreadsheet ignores our quotes
# and starts a cell after each of those and after each line break. Apostrophes already there get one more,
# so that removing one always restores the text.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_RISK = r"""(?=['" \xa0\u3000\ufeff]*[=+\-@＝＋－＠])"""
_UNGUARDED = re.compile(rf"{_CELL_START}{_RISK}|^(?='*[\t\r\n])")
_GUARDED = re.compile(rf"{_CELL_START}'{_RISK}|^'(?='*[\t\r\n])")


def guarded(cell: str) -> str:
    return _UNGUARDED.sub("'", cell)


def unguarded(cell: str) -> str:
    return _GUARDED.sub("", cell) if "'" in cell else cell


def write_csv(events: Iterable[Event | Edit | Json], out: IO[str]) -> int:
    """Returns the number of edits, which have no row. `out` must leave line ends alone (newline="")."""
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    edits = 0
    for event in events:
        record = event if isinstance(event, dict) else event.model_dump(mode="json")
        if "kind" in record:
            edits += 1
            continue
        cells = (record.get(name) for name in COLUMNS)
        writer.writerow(guarded(_cell(value)) for value in cells)
    return edits


def _cell(value: object) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
