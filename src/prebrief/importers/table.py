"""CSV and TSV, with any common separator, and with or without a title above the header."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from prebrief.importers.columns import match_columns
from prebrief.importers.csv_export import COLUMNS, unguarded
from prebrief.importers.document import Document, quoted
from prebrief.importers.records import Records
from prebrief.schemas.base import Json
from prebrief.schemas.event import MAX_EVENT_BYTES

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_NULLS = {"NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT"}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
# How exporters stop a spreadsheet from turning a phone number into a sum.
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')
_IDS = ("conversation", "id", "user")


class Header(NamedTuple):
    row: int
    names: list[str]
    separator: str
    padded: bool
    """Whether a space follows each separator."""


def find_header(document: Document) -> Header | None:
    """The first row that names the text and another field; failing that, the likeliest row."""
    head, best, best_rank = document.head, None, (False, 0, 0, 0)
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=separator != "\t")
        for number, row in enumerate(islice(rows, _TITLE_ROWS)):
            names = [name.strip() for name in row]
            known = match_columns([name for name in names if len(name) < 200], document.options.columns)
            width = len(list(filter(None, names)))
            rank = ("text" in known, min(len(known), 2), -number, len(known)) if known else (False, 0, width, -number)
            if rank > best_rank and ("text" in known or width > 1):
                padded = any(f"{separator} {name}" in head or f'{separator} "{name}"' in head for name in names[1:2])
                best, best_rank = Header(number, names, separator, padded), rank
    return best


def is_our_export(document: Document) -> bool:
    header = find_header(document)
    return header is not None and tuple(header.names) == COLUMNS


def read(document: Document) -> Iterator[Json]:
    header = find_header(document)
    if header is None:
        raise document.error("no row names the columns. Add a header, such as conversation,role,text.")
    columns = _columns(document, header)
    dialect = _dialect(document, header)
    is_ours = tuple(header.names) == COLUMNS
    records = Records(document, lambda: _rows(document.aside(), header, dialect))
    records.learn(tuple(header.names))
    tidied = [name for name in columns.values() if name != columns["text"]]
    for row in _rows(document, header, dialect):
        if columns["text"] not in row:
            raise document.error(
                f"field {quoted(columns['text'])} is missing: the row has {len(row)} of {len(header.names)} cells. "
                "Put text that holds a line break in double quotes."
            )
        if is_ours:
            row = {name: unguarded(cell) for name, cell in row.items()}
        else:
            row[columns["text"]] = row[columns["text"]].replace("\r\n", "\n").replace("\r", "\n")
            for name in tidied:
                cell = row.get(name, "").strip()
                row[name] = "" if cell in _NULLS else found[1] if (found := _KEPT_AS_TEXT.fullmatch(cell)) else cell
        for name in _IDS:
            if _ROUNDED.fullmatch(cell := row.get(columns.get(name, ""), "")) and name in columns:
                raise document.error(
                    f"field {quoted(columns[name])}: {quoted(cell)} is a number that a spreadsheet has rounded, "
                    "so different ones look alike. Save the column as text."
                )
        if not (is_ours or row[columns["text"]].strip() or row.get(columns.get("tool_calls", "\0"))):
            document.skip("no text")
        elif fields := records.fields(row):
            yield fields


def _columns(document: Document, header: Header) -> dict[str, str]:
    columns = match_columns(header.names, document.options.columns)
    listed = ", ".join(quoted(name) for name in header.names[:20] if name)
    document.line = header.row + 1
    for target, name in document.options.columns.items():
        if name and target not in match_columns(header.names, {target: name}, guess=False):
            raise document.error(f"--column {target}={name}: there is no such column. The columns are {listed}.")
    if "text" not in columns:
        raise document.error(f'field "text" is required, and is not among {listed}. Name it with --column text=NAME.')
    for name in columns.values():
        if header.names.count(name) > 1:
            raise document.error(f"two columns are named {quoted(name)}. Rename one.")
    return columns


def _dialect(document: Document, header: Header) -> Json:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_EVENT_BYTES))
    dialect: Json = {"delimiter": header.separator, "skipinitialspace": header.padded, "strict": True}
    if header.separator == "\t" and not re.search(rf'"{re.escape(header.names[0])}"\t', document.head):
        # Databases write TSV with no quoting at all, and spreadsheets quote it as they do CSV.
        try:
            for _ in csv.reader((line for _, line in document.aside().lines("")), **dialect):
                pass
        except csv.Error:
            document.understood.note("Double quotes do not pair up as in CSV, so they were read as ordinary text.")
            dialect["quoting"] = csv.QUOTE_NONE
    return dialect


def _rows(document: Document, header: Header, dialect: Json) -> Iterator[dict[str, str]]:
    lines = (line for _, line in document.lines("", verbatim=tuple(header.names) == COLUMNS))
    names, width = header.names, len(header.names)
    # A title need not be well-formed CSV, so the rows down to the header are read as `find_header` read them.
    above = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.separator != "\t")
    rows = csv.reader(lines, **dialect)
    try:
        for _ in islice(above, header.row + 1):
            pass
        document.line = above.line_num + 1
        for row in rows:
            if any(cell.strip() for cell in row[width:]):
                raise document.error(
                    f"the row has {len(row)} cells, and the header has {width}. "
                    f"Put text that holds {header.separator!r} in double quotes."
                )
            if row[:1] and names[0] in row[0] and [cell.strip(' "\ufeff') for cell in row] == names:
                document.skip("repeated header")
            elif any(map(str.strip, row)):
                yield dict(zip(names, row, strict=False))
            document.line = above.line_num + rows.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise document.too_long() from None
        raise document.error('a double quote is not closed, or stands inside quoted text. Write it as "".') from None
