"""A result as numbered lines, and which of its lines or items stand out."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import Any, TypeVar

T = TypeVar("T")

FAILURE = re.compile(
    r"ERROR|ERR!|FAIL|FATAL|CRITICAL|PANIC|Traceback|[eE]rror[:\[]|Exception\b|panic:|fatal|[fF]ailed|denied|refused"
    r"|timed out|not ok |[✗✖❌]|错误|失败"
)
"""With no choice of case, which makes a search of megabytes several times quicker."""

_LONG_LINE, _ITEM, _DEEPEST = 2000, 600, 40
_PIECE = re.compile(r".{300,500}(?<=[\s,;])|.{1,500}", re.DOTALL)
_WORD = re.compile(r"(?<!\w)[^\W\d_]{2,}+(?!\d)")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_MOST_KINDS, _READ_OF_EACH = 20_000, 400
_COMMON, _RARE, _MOST_NAMED = 0.04, 0.05, 0.2

dumped = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


def parsed(text: str) -> Any:
    """The object or list that the text is; None for anything else, and for one that is nested too deep to walk."""
    if text[:200].lstrip()[:1] not in ("{", "["):
        return None
    try:
        # Unlike orjson, it keeps every digit of a long number.
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    level = [value]
    for _ in range(_DEEPEST):
        inner = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for each in inner if isinstance(each, dict | list)]):
            return value
    return None


def lines_of(text: str) -> list[str]:
    """A very long line counts as several, so that any part of it can be asked for."""
    lines = text.removesuffix("\n").split("\n")
    if max(map(len, lines)) <= _LONG_LINE:
        return lines
    return [piece for line in lines for piece in (_PIECE.findall(line) if len(line) > _LONG_LINE else [line])]


def items_of(value: Any, path: str = "") -> Iterator[str]:
    """JSON as lines, each an item with its path, so that a search finds all of an item."""
    if len(whole := dumped(value)) <= _ITEM or not isinstance(value, dict | list | str):
        yield f"{path}: {whole}" if path else whole
    elif isinstance(value, str):
        yield from (f"{path}: {line}" for line in lines_of(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from items_of(item, f"{path}.{key[:80]}" if path else key[:80])
    else:
        for number, item in enumerate(value):
            yield from items_of(item, f"{path}[{number}]")


def naming(rows: Sequence[str], names: Collection[str]) -> list[int]:
    """The rows that hold a name, by the rarest name first. One that many rows hold tells nothing."""
    lowered = [row.lower() for row in rows] if names else []
    whole, found = "\n".join(lowered), []
    for name in sorted(names):
        if 0 < whole.count(name) <= max(2, _MOST_NAMED * len(rows)):
            pattern = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])")
            found.append([at for at, row in enumerate(lowered) if name in row and pattern.search(row)])
    return list(dict.fromkeys(chain.from_iterable(own[:20] for own in sorted(found, key=len))))


class Kinds:
    """Rows are of one kind if they have the same common words, and as many others. Numbers do not count."""

    def __init__(self, rows: Sequence[str]) -> None:
        bare = [row[:_READ_OF_EACH].translate(_NO_DIGITS) for row in rows]
        counts, example = Counter(bare), dict(zip(bare, rows, strict=True))
        step = -(-len(counts) // _MOST_KINDS) or 1
        words = {key: frozenset(_WORD.findall(example[key][:_READ_OF_EACH])) for key in list(counts)[::step]}
        uses: Counter[str] = Counter()
        for key, own in words.items():
            uses.update(own if counts[key] == 1 else dict.fromkeys(own, counts[key]))
        common = {word for word, count in uses.items() if count * step >= max(3, _COMMON * len(rows))}
        kinds = {key: (shared := own & common, len(own) - len(shared)) for key, own in words.items()}
        self.of = list(map(kinds.get, bare))
        self.sizes = Counter(self.of)
        self._shapes = Counter((len(kind[0]), kind[1]) for kind in self.of if kind)
        self.is_regular = sum(size for _, size in self._shapes.most_common(4)) * step > 0.85 * len(rows) and bool(
            common
        )
        """As a log, a table or a list of records is, and code or prose is not."""

    def one_of_each(self, among: Sequence[int]) -> list[int]:
        """The first row of each kind, by the rarest kind first."""
        firsts = {self.of[at]: at for at in reversed(among)}
        return sorted(firsts.values(), key=lambda at: (*self._counts(at), at))

    def odd(self) -> list[int]:
        rare = max(1, _RARE * len(self.of))
        return [at for at in self.one_of_each(range(len(self.of))) if self._counts(at)[0] <= rare]

    def _counts(self, at: int) -> tuple[int, int]:
        kind = self.of[at]
        return (self._shapes[len(kind[0]), kind[1]], self.sizes[kind]) if kind else (len(self.of), 0)


def in_turn(*lists: Sequence[T]) -> list[T]:
    """The first of each, then the second of each, and so on."""
    return [each for group in zip_longest(*lists) for each in group if each is not None]
