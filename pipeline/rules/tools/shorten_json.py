"""Shorten JSON so that it stays JSON, with its keys, its counts, and the items that stand out or are named."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from prebrief.pipeline.rules.tokens.allot import level
from prebrief.pipeline.rules.tools.shorten_lines import Lines
from prebrief.pipeline.rules.tools.structure import FAILURE, Kinds, dumped, naming, parsed

_LEAST_VALUE, _LEAST_ITEM, _MARK, _FIRST_FEW, _NUMBER_FIELDS = 40, 200, 36, 8, 3


class Values:
    def __init__(self, value: Any, names: Collection[str]) -> None:
        self._value, self._names = value, names
        self._read: dict[int, Any] = {}
        """What is known of each part, by its identity, since several sizes are tried."""

    def within(self, characters: int, how: str) -> str:
        return dumped(self._short(self._value, characters, how))

    def _short(self, value: Any, room: int, how: str) -> Any:
        if isinstance(value, str):
            return value if len(value) <= room else self._text(value, room, how)
        if not isinstance(value, dict | list):
            return value
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        if id(value) not in self._read:
            rows = [dumped({key: item})[1:-1] if isinstance(value, dict) else dumped(item) for key, item in items]
            self._read[id(value)] = rows, []
        rows, order = self._read[id(value)]
        sizes = [len(row) + 1 for row in rows]
        if sum(sizes) < room:
            return value
        keys = [len(key) + 4 if isinstance(key, str) else 1 for key, _ in items]
        ceiling = level([size - key for size, key in zip(sizes, keys, strict=True)], room - sum(keys))
        # A record keeps every key. Of a collection, a few whole items say more than the scraps of all.
        if ceiling >= (_LEAST_VALUE if isinstance(value, dict) and len(items) <= 60 else 5 * _LEAST_ITEM):
            given = dict.fromkeys(range(len(items)), ceiling)
        else:
            order[:] = order or self._ranked(rows, [item for _, item in items])
            given = _picked(order, sizes, room - _MARK - len(how))
        short = {items[at][0]: self._short(items[at][1], given[at], how) for at in sorted(given)}
        noun, gone = "keys" if isinstance(value, dict) else "items", len(items) - len(given)
        mark = {"…": f"… {gone:,} of {len(items):,} {noun} left out{how}"} if gone else {}
        return short | mark if isinstance(value, dict) else [*short.values(), *mark.values()]

    def _text(self, text: str, room: int, how: str) -> str:
        if room >= _LEAST_ITEM and id(text) not in self._read:
            inner = parsed(text)
            lines = Lines(text, self._names) if not inner and (text.count("\n") > 4 or len(text) > 4000) else None
            self._read[id(text)] = Values(inner, self._names) if inner else lines
        if room >= _LEAST_ITEM and (shape := self._read[id(text)]):
            return str(shape.within(room, how))
        kept = max(12, room - _MARK - len(how))
        return min(text, f"{text[:kept]}… {len(text) - kept:,} characters left out{how}", key=len)

    def _ranked(self, rows: list[str], values: list[Any]) -> list[int]:
        kinds = Kinds(rows)
        failing = kinds.one_of_each([at for at, row in enumerate(rows) if FAILURE.search(row)])
        named, odd = naming(rows, self._names), kinds.odd() if kinds.is_regular else []
        first = chain(named[:_FIRST_FEW], failing[:3], odd[:3], [0], _extremes(values), [len(rows) - 1])
        each = kinds.one_of_each(range(len(rows)))[: 2 * _FIRST_FEW]
        return list(dict.fromkeys(chain(first, named, failing[:_FIRST_FEW], odd[:_FIRST_FEW], each, range(len(rows)))))


def _picked(order: list[int], sizes: list[int], room: int) -> dict[int, int]:
    given: dict[int, int] = {}
    most = max(_LEAST_ITEM, room // 3)
    for at in order:
        size = min(sizes[at], most if given else min(room, max(most, room * 2 // 3)))
        if size > room or size < min(sizes[at], _LEAST_VALUE):
            break
        given[at], room = size, room - size
    return given


def _extremes(values: list[Any]) -> Iterator[int]:
    """The least and the greatest in each of the first fields that hold numbers, such as the cheapest offer."""
    records = [each if isinstance(each, dict) else {"": each} for each in values]
    for field in [key for key, item in records[0].items() if type(item) in (int, float)][:_NUMBER_FIELDS]:
        numbers = {at: each[field] for at, each in enumerate(records) if type(each.get(field)) in (int, float)}
        yield from (min(numbers, key=numbers.__getitem__), max(numbers, key=numbers.__getitem__))
