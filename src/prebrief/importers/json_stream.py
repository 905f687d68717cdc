"""Read JSON of any size one value at a time, knowing each value's line, which streaming parsers do not tell."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import orjson

from prebrief.importers.columns import stands_alone
from prebrief.importers.document import MAX_RECORD_CHARACTERS, Document
from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError

_CHUNK = 1 << 18
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_DECODER = json.JSONDecoder()
_WRAPPERS = {"events", "messages", "conversations", "data", "items", "records", "results", "rows"}
_OPENS_A_LIST = re.compile(rf'"({"|".join(_WRAPPERS)})"\s*:\s*\[', re.I)
_OPENS_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*([\[{\]"]|$))')


class Cursor:
    """A position in a JSON text. After each step of `items` or `keys`, the caller consumes one value."""

    def __init__(self, document: Document, text: IO[str]) -> None:
        self._document, self._text = document, text
        self._buffer, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not space; empty at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._fill():
                self._document.line = self._line
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                cut_short = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if cut_short and self._fill():
                    continue
                self._document.line = line
                raise not_json(self._document, error) from None
            except (ValueError, RecursionError) as error:
                raise not_json(self._document, error) from None
            # A number may go on in the next chunk.
            if end < len(self._buffer) - 2 or not isinstance(value, int | float) or not self._fill():
                self._move(end)
                return value

    def items(self) -> Iterator[int]:
        return self._members("[", "]")

    def keys(self) -> Iterator[str]:
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                self._expect('"')
            key = self.value()
            self._expect(":")
            yield key

    def skip(self, depth: int = 3) -> None:
        """Pass a value that may be too large to hold."""
        opening = self.peek()
        if depth and opening in ("[", "{"):
            for _ in self.items() if opening == "[" else self.keys():
                self.skip(depth - 1)
        else:
            self.value()

    def _members(self, opening: str, closing: str) -> Iterator[int]:
        self._expect(opening)
        number = 0
        while self.peek() != closing:
            number += 1
            yield number
            if self.peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, mark: str) -> None:
        found = self.peek()
        if found != mark:
            raise not_json(self._document, ValueError(f"expected {mark}" if found else "the file ends too early"))
        self._at += 1

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        if held >= MAX_RECORD_CHARACTERS:
            raise self._document.too_long()
        more = self._text.read(min(max(_CHUNK, held), MAX_RECORD_CHARACTERS - held))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def not_json(document: Document, error: Exception) -> InputError:
    reason = "nested too deeply" if isinstance(error, RecursionError) else str(getattr(error, "msg", error))
    reason = reason.partition(":")[0].removesuffix(" at").removesuffix(" starting")
    return document.error(f"not valid JSON ({reason}). Correct it, or export the file again.")


def is_json(head: str) -> bool:
    return bool(_OPENS_JSON.match(head))


def is_json_lines(document: Document) -> bool:
    if document.options.format == "jsonl":
        return True
    first, ended, rest = document.head.lstrip("\ufeff \t\n").partition("\n")
    if not first.startswith("{"):
        return False
    if not (ended and rest.strip()):
        return not _OPENS_A_LIST.search(first)
    return first.rstrip().endswith("}") or rest.lstrip("\n").startswith("{")


def objects(document: Document) -> Iterator[Json]:
    """The records of JSON Lines, of an array, or of an object that wraps an array."""
    for record in _lines(document) if is_json_lines(document) else _values(document):
        if not isinstance(record, dict):
            raise document.error('a record must be a JSON object, such as {"conversation": "a", "text": "Hi"}.')
        yield record


def _lines(document: Document) -> Iterator[Any]:
    for number, line in document.lines():
        document.line, document.item = number, ""
        try:
            record = orjson.loads(line)
            # orjson would round an id beyond 64 bits.
            if type(record) is dict and float in map(type, record.values()):
                record = json.loads(line)
        except (ValueError, RecursionError):
            if not line.strip():
                continue
            try:
                # The standard parser also takes lone surrogates, which real logs have.
                record = json.loads(line.strip())
            except (ValueError, RecursionError) as error:
                raise not_json(document, error) from None
        yield record


def _values(document: Document) -> Iterator[Any]:
    with document.text() as text:
        cursor = Cursor(document, text)
        while opening := cursor.peek():
            document.item = ""
            if opening == "[":
                yield from _array(document, cursor)
            elif opening == "{":
                yield from _object(document, cursor)
            else:
                yield cursor.value()


def _array(document: Document, cursor: Cursor) -> Iterator[Any]:
    for number in cursor.items():
        document.item = f"record {number}"
        record = cursor.value()
        yield {"messages": record} if isinstance(record, list) and record and isinstance(record[0], dict) else record


def _object(document: Document, cursor: Cursor) -> Iterator[Any]:
    """Either one record, or a wrapper whose list is streamed, since its items stand on their own."""
    line, record, is_wrapper = document.line, {}, False
    for key in cursor.keys():  # noqa: SIM118 - not a dict
        if key.lower() not in _WRAPPERS or cursor.peek() != "[":
            record[key] = cursor.value()
            continue
        held: list[Any] = []
        streaming, size = False, 0
        for number in cursor.items():
            item = cursor.value()
            if number == 1:
                streaming = key.lower() not in ("messages", "conversations") or stands_alone(item)
                streaming = is_wrapper = streaming and not {"text", "role"} & record.keys()
            if streaming:
                document.item = f"record {number}"
                yield item
            else:
                held.append(item)
                if (size := size + len(repr(item))) > MAX_RECORD_CHARACTERS:
                    raise document.too_long()
        record[key] = held
    if not is_wrapper:
        document.line, document.item = line, ""
        yield record
