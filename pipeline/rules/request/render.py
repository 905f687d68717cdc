"""Print what was chosen as a request, in either layout, and price each line of it beforehand."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from prebrief.pipeline.rules.request.messages import NEUTRAL, PricedMessage, alternating
from prebrief.pipeline.rules.text import markup
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json
from prebrief.schemas.part import Part, PartItem

_LAYERS = {"system": 0, "persona": 1, "session": 2, "conversation": 3}
_SUMMARY_TITLE = "Earlier in this conversation:\n"


@dataclass(slots=True)
class PricedItem:
    """An item as it would be printed."""

    part: Part
    piece: PartItem
    text: str
    tokens: int
    given: int = 0
    """The tokens that it has in the request; 0 if it is dropped."""
    reason: str | None = None
    """Why it has fewer than it asked for."""


def line_for(part: Part, piece: PartItem, counter: TokenCounter) -> PricedItem:
    text = piece.text if part.is_bare else markup.escape(piece.text)
    if part.role == "memories":
        text = markup.indented(text)
    return PricedItem(part, piece, text, counter.text(text + "\n"))


class Layout:
    def __init__(self, name: str, counter: TokenCounter) -> None:
        self._is_cached = name == "cached"
        self._counter = counter
        self._overheads: dict[Hashable, tuple[tuple[Hashable, int], ...]] = {}

    def overheads(self, line: PricedItem) -> tuple[tuple[Hashable, int], ...]:
        """What must be printed around a line, each paid for once."""
        key = (line.part.name, line.piece.group, line.piece.heading)
        if key not in self._overheads:
            count = self._counter.text
            costs: list[tuple[Hashable, int]] = [
                ("system", self._counter.message({"role": "system", "content": ""}))
                if self._in_system(line)
                else ("block", count(markup.BLOCK_OPEN) + count(markup.BLOCK_CLOSE + "\n"))
            ]
            if not line.part.is_bare:
                costs.append((key[:2], count(markup.section_open(line.piece.group)) + count(markup.SECTION_CLOSE)))
            if line.piece.heading:
                costs.append((key, count(_heading(line.piece.heading))))
            self._overheads[key] = tuple(costs)
        return self._overheads[key]

    def summary_overhead(self) -> int:
        if self._is_cached:
            return self._counter.text(self._summary_section(""))
        messages = [("user", NEUTRAL["user"]), ("assistant", markup.classic_summary(""))]
        return sum(self._counter.message({"role": role, "content": text}) for role, text in messages)

    def render(
        self,
        lines: Sequence[PricedItem],
        summary: str,
        history: Sequence[PricedMessage],
        current: Sequence[PricedMessage],
    ) -> list[Json]:
        """`current` is the user's request, and the tool rounds since."""
        system = _printed([line for line in lines if self._in_system(line)])
        block = _printed([line for line in lines if not self._in_system(line)])
        messages = [_marked(each) if each.mark else each.message for each in history]
        if summary and self._is_cached:
            system += self._summary_section(markup.escape(summary))
        elif summary:
            messages.insert(0, {"role": "assistant", "content": markup.classic_summary(markup.escape(summary))})

        if not block:
            messages += map(_marked, current)
        elif current[0].message["role"] == "user":
            messages += [_marked(current[0], _block(block) + "\n"), *map(_marked, current[1:])]
        else:
            messages += [{"role": "user", "content": _block(block)}, *map(_marked, current)]
        opening = [{"role": "system", "content": system.strip()}] if system.strip() else []
        return opening + alternating(messages)

    def _in_system(self, line: PricedItem) -> bool:
        return line.part.stable or not self._is_cached

    def _summary_section(self, text: str) -> str:
        return f"{markup.section_open('summary')}{_SUMMARY_TITLE}{text}\n{markup.SECTION_CLOSE}"


def _block(text: str) -> str:
    return markup.BLOCK_OPEN + text + markup.BLOCK_CLOSE


def _marked(each: PricedMessage, block: str = "") -> Json:
    if not each.mark and not block:
        return each.message
    return each.message | {"content": each.mark + block + (each.message["content"] or "")}


def _heading(heading: str) -> str:
    return f"[{markup.escape(markup.one_line(heading))}]\n"


def _printed(lines: Sequence[PricedItem]) -> str:
    groups: dict[tuple[str, str], list[PricedItem]] = {}
    for line in sorted(lines, key=lambda line: (not line.part.stable, _LAYERS[line.part.layer])):
        groups.setdefault((line.part.name, line.piece.group), []).append(line)
    rows = []
    for (_, group), members in groups.items():
        is_bare, heading = members[0].part.is_bare, None
        rows.append("" if is_bare else markup.section_open(group))
        for line in sorted(members, key=lambda line: (line.piece.order, line.piece.seq or 0)):
            if line.piece.heading and line.piece.heading != heading:
                rows.append(_heading(line.piece.heading))
            heading = line.piece.heading
            rows.append(line.text + "\n")
        rows.append("" if is_bare else markup.SECTION_CLOSE)
    return "".join(rows)
