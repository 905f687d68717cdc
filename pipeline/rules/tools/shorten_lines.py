"""Shorten a log, a table, code or a diff to the whole lines that say most."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

from prebrief.pipeline.rules.tools.structure import FAILURE, Kinds, in_turn, lines_of, naming

_OUTLINE = re.compile(
    r"\s{0,4}(?:(?:export |async |pub |public )*(?:def|class|function|func|fn|interface|struct|impl) )"
    r"|diff --git |@@ |\+\+\+ |--- |#{1,3} "
)
_HEAD, _TAIL, _FIRST_FEW, _MARK, _LEAST_CLIP = 2, 2, 8, 34, 160
_AROUND = (1, -1, 2, -2, 3, 4, 5, 6)
_SHARE_FOR_REPEATS = 0.35


class Lines:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.lines = lines = lines_of(text)
        kinds, last = Kinds(lines), len(lines) - 1
        failing = [at for at, line in enumerate(lines) if FAILURE.search(line)]
        first_failures, named = kinds.one_of_each(failing), naming(lines, names)
        odd = kinds.odd() if kinds.is_regular else []
        foremost = in_turn(first_failures[:_FIRST_FEW], named[:_FIRST_FEW], odd[:_FIRST_FEW])
        around = [at + step for step in _AROUND for at in first_failures[:3] if 0 <= at + step <= last]
        if kinds.is_regular:
            rest = chain(kinds.one_of_each(range(len(lines))), failing)
        else:
            rest = chain(at for at, line in enumerate(lines) if _OUTLINE.match(line))
        ends = [*range(min(_HEAD, last)), *range(last, max(-1, last - _TAIL), -1)]
        self._telling = [0, *foremost, *ends, *around]
        self._useful = [*in_turn(first_failures, named), *rest]
        self._is_repetitive = kinds.is_regular and len(kinds.sizes) * 20 < len(lines)

    def within(self, characters: int, how: str) -> str:
        """`how` says, at each cut, how to get what is gone."""
        kept: dict[int, str] = {}
        mark, last = _MARK + len(how), len(self.lines) - 1
        used = mark

        def take(at: int, most: float, *, may_clip: bool = False) -> bool:
            nonlocal used
            if at not in kept:
                line = _clipped(self.lines[at], max(_LEAST_CLIP, characters // 4)) if may_clip else self.lines[at]
                gaps = (at > 0 and at - 1 not in kept) + (at < last and at + 1 not in kept) - 1
                if used + (cost := len(line) + 1 + gaps * mark) > most:
                    return False
                kept[at], used = line, used + cost
            return True

        for at in self._telling:
            take(at, characters, may_clip=True)
        most = used + (characters - used) * 0.6
        for at in self._useful[:characters]:
            take(at, most)
        # More of the same says little, so it does not get all the room.
        spare = (characters - used) * (_SHARE_FOR_REPEATS if self._is_repetitive else 1)
        for order, most in ((range(last + 1), used + spare * 0.6), (range(last, -1, -1), used + spare)):
            next((at for at in order if not take(at, most)), None)
        return "\n".join(self._printed(kept, how))

    def _printed(self, kept: dict[int, str], how: str) -> Iterator[str]:
        following = 0
        for at in [*sorted(kept), len(self.lines)]:
            if at > following:
                span = f"line {at}" if at == following + 1 else f"lines {following + 1}-{at}"
                yield f"[… {span} left out{how}]"
            if at in kept:
                yield kept[at]
            following = at + 1


def _clipped(line: str, most: int) -> str:
    if len(line) <= most:
        return line
    start = max(0, found.start() - most // 2) if (found := FAILURE.search(line)) else 0
    return f"{'… ' * bool(start)}{line[start : start + most]} [… {len(line) - most:,} characters left out]"
