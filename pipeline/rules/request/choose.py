"""Choose what a request holds, within a room: by tier, then share, then priority."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from prebrief.pipeline.rules.request.messages import PricedMessage, cost, squeezed
from prebrief.pipeline.rules.request.render import Layout, PricedItem
from prebrief.pipeline.rules.tokens.allot import Want, allot
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.schemas.errors import BudgetError
from prebrief.schemas.part import Part

Summarise = Callable[[int, int], str]
"""The summary of all before a message, in at most a number of tokens."""

_LEAST_ITEM = 32
_LEAST_SUMMARY = 12
_LEAST_EXCHANGE = 60
_LEFT_OUT_ROUNDS = "({} earlier tool rounds for this request were left out to save room)\n"
_NO_ROOM = "no room in the budget"


@dataclass
class Candidates:
    """All that a turn could hold."""

    lines: list[PricedItem]
    """Most important first."""
    exchanges: list[list[PricedMessage]]
    asked: list[PricedMessage]
    rounds: list[list[PricedMessage]]
    summary: str
    summarise: Summarise | None
    start: int
    summary_room: int
    recent_room: int
    most_history: int | None
    """What a long tool loop leaves to the messages before it."""
    memories_in_a_loop: int
    folded: frozenset[int]
    shares: Mapping[str, int]
    caps: Mapping[str, int]
    summary_priority: int
    history: Part
    """For its priority among the lines, and its cap."""


@dataclass
class Selection:
    lines: list[PricedItem]
    asked: list[PricedMessage]
    rounds: list[list[PricedMessage]]
    exchanges: list[list[PricedMessage]] = field(default_factory=list)
    summary: str = ""
    summary_upto: int = 1
    is_pressed: bool = False
    """Something gave way to the tool rounds."""
    is_squeezed: bool = False
    """Even tier 1 was shortened."""


def cost_of_tier_1(lines: Sequence[PricedItem], layout: Layout) -> int:
    fixed = [line for line in lines if line.piece.tier == 1]
    return sum(line.tokens for line in fixed) + sum(dict(chain(*map(layout.overheads, fixed))).values())


def select(candidates: Candidates, room: int, layout: Layout, counter: TokenCounter, *, may_shorten: bool) -> Selection:
    lines = [PricedItem(line.part, line.piece, line.text, line.tokens) for line in candidates.lines]
    fixed_cost = cost_of_tier_1(lines, layout)
    last_round = candidates.rounds[-1:]
    new = [*candidates.asked, *chain(*last_round)]
    if fixed_cost + cost(new) <= room:
        return _with_room(candidates, lines, room, layout, counter)

    for arguments in (False, True) if may_shorten else ():
        if cost(short := squeezed(new, room - fixed_cost, counter, arguments=arguments)) <= room - fixed_cost:
            break
    else:
        raise BudgetError(fixed_cost + cost(short if may_shorten else new), room)
    for line in lines:
        line.given, line.reason = (
            (line.tokens, None) if line.piece.tier == 1 else (0, "what cannot be left out takes the whole budget")
        )
    asked = len(candidates.asked)
    return Selection(lines, short[:asked], [short[asked:]] if last_round else [], is_pressed=True, is_squeezed=True)


def _with_room(
    candidates: Candidates, lines: list[PricedItem], room: int, layout: Layout, counter: TokenCounter
) -> Selection:
    """Tool rounds are left aside at first, so that each round of a loop gets the choice that its request got."""
    wants = [_want(line, layout) for line in lines]
    room -= cost(candidates.asked)
    frame = layout.summary_overhead()
    summary_cost = counter.text(candidates.summary) + frame if candidates.summary else 0
    exchanges, history_cost = candidates.exchanges, cost(chain(*candidates.exchanges))
    for_summary, for_history = _divide(candidates, lines, wants, room, summary_cost, frame, history_cost)
    most = history_cost if candidates.most_history is None else candidates.most_history
    if (for_history := min(for_history, most)) < history_cost:
        # What leaves the history enters the summary, which must have room for it.
        summary_cost = _grown(candidates, summary_cost, frame, history_cost - for_history)
        for_history = min(most, _divide(candidates, lines, wants, room, summary_cost, frame, history_cost)[1])
        exchanges = _newest(exchanges, for_history, counter)
        for_summary, _ = _divide(
            candidates, lines, wants, room, summary_cost, frame, cost(chain(*exchanges)), kept=True
        )

    selection = Selection(lines, candidates.asked, candidates.rounds, exchanges)
    if candidates.rounds:
        spare = room - _cost_of(lines, layout) - for_summary - cost(chain(*exchanges, *candidates.rounds))
        selection.is_pressed = spare < 0
        for_summary = _make_room(selection, candidates, spare, for_summary, frame, counter)
    _summarise(selection, candidates, for_summary - frame, counter)
    dropped: set[str] = set()
    for line in lines:
        if line.given and not dropped.isdisjoint(line.piece.needs):
            line.given, line.reason = 0, "there was no room for the later message that may take it back"
        _settle(line, candidates.caps, counter)
        dropped.update(() if line.given else [line.piece.source])
    return selection


def _want(line: PricedItem, layout: Layout) -> Want:
    part = line.part
    share = "memories" if part.role == "memories" else "system" if part.layer in ("system", "persona") else "state"
    least = _LEAST_ITEM if line.piece.shortenable and line.tokens > 2 * _LEAST_ITEM else None
    return Want(line.piece.tier, line.tokens, share, least, part.name, layout.overheads(line))


def _divide(
    candidates: Candidates,
    lines: Sequence[PricedItem],
    wants: Sequence[Want],
    room: int,
    summary: int,
    frame: int,
    history: int,
    *,
    kept: bool = False,
) -> tuple[int, int]:
    """Sets what each line is given, and returns what the summary and the history are given."""
    planned, history_part = history if kept else min(history, candidates.recent_room), candidates.history
    ranked = [
        (candidates.summary_priority, Want(2, summary, "summary", frame + _LEAST_SUMMARY)),
        (history_part.priority, Want(1 if kept else 2, planned, "recent", 1, history_part.name)),
        # History past its planned room borrows last.
        (-(2**31), Want(2, history - planned, "recent", 1, history_part.name)),
        *((line.part.priority, want) for line, want in zip(lines, wants, strict=True)),
    ]
    order = sorted(range(len(ranked)), key=lambda index: -ranked[index][0])
    allotted = allot([ranked[index][1] for index in order], room, candidates.shares, candidates.caps)
    given = [tokens for _, tokens in sorted(zip(order, allotted, strict=True))]
    for line, tokens in zip(lines, given[3:], strict=True):
        line.given = tokens
    return given[0], given[1] + given[2]


def _grown(candidates: Candidates, summary_cost: int, frame: int, leaving: int) -> int:
    if candidates.summarise is None or candidates.summary_room < _LEAST_SUMMARY:
        return summary_cost
    return max(summary_cost, min(candidates.summary_room + frame, max(summary_cost, frame) + leaving + _LEAST_EXCHANGE))


def _newest(exchanges: Sequence[list[PricedMessage]], room: int, counter: TokenCounter) -> list[list[PricedMessage]]:
    kept: list[list[PricedMessage]] = []
    for exchange in reversed(exchanges):
        if cost(exchange) > room:
            break
        room -= cost(exchange)
        kept.append(exchange)
    if exchanges and not kept and room >= _LEAST_EXCHANGE:
        # A follow-up is about the last exchange, so a shortened one is better than none.
        short = squeezed(exchanges[-1], room, counter)
        return [short] if cost(short) <= room else []
    return kept[::-1]


def _cost_of(lines: Sequence[PricedItem], layout: Layout) -> int:
    kept = [line for line in lines if line.given]
    return sum(line.given for line in kept) + sum(dict(chain(*map(layout.overheads, kept))).values())


def _make_room(
    selection: Selection, candidates: Candidates, spare: int, summary: int, frame: int, counter: TokenCounter
) -> int:
    """Make room for the tool rounds. Returns the summary's tokens."""
    if spare < 0:
        # All at once, so that the request's opening does not change at every round.
        memories = [line for line in selection.lines if line.part.role == "memories"]
        excess = sum(line.given for line in memories) - candidates.memories_in_a_loop
        optional = sorted((line for line in memories if line.piece.tier > 1), key=lambda line: line.piece.tier)
        spare += _drop_lines(optional, -excess) + excess
    if spare < 0 and selection.exchanges:
        grown = _grown(candidates, summary, frame, -spare)
        spare, summary = spare - (grown - summary), grown
    exchanges, rounds = list(selection.exchanges), list(selection.rounds)
    while spare < 0 and exchanges:
        spare += cost(exchanges.pop(0))
    note = counter.text(_LEFT_OUT_ROUNDS.format(len(rounds))) if spare < 0 and len(rounds) > 1 else 0
    spare = _drop_lines([line for line in selection.lines if line.piece.tier == 3], spare)
    if spare < 0:
        spare -= note
    while spare < 0 and len(rounds) > 1:
        spare += cost(rounds.pop(0))
    if left_out := len(selection.rounds) - len(rounds):
        if spare >= 0:
            first, mark = rounds[0][0], _LEFT_OUT_ROUNDS.format(left_out)
            rounds[0] = [first._replace(mark=first.mark + mark, tokens=first.tokens + note), *rounds[0][1:]]
        else:
            spare += note
    given_up = min(summary, max(0, -spare))
    _drop_lines([line for line in selection.lines if line.piece.tier == 2], spare + given_up)
    selection.exchanges, selection.rounds = exchanges, rounds
    return summary - given_up


def _drop_lines(lines: Sequence[PricedItem], spare: int) -> int:
    for line in reversed(lines):
        if spare < 0 and line.given:
            spare, line.given, line.reason = spare + line.given, 0, "the tool results needed its room"
    return spare


def _summarise(selection: Selection, candidates: Candidates, room: int, counter: TokenCounter) -> None:
    upto = candidates.start
    if len(selection.exchanges) < len(candidates.exchanges):
        following = chain(*selection.exchanges, selection.asked, *selection.rounds)
        upto = max(upto, next(each.seq for each in following if each.seq))
        # A reply can be logged after the next user message. Covering that message twice is better than a gap.
        new = next(each.seq for each in chain(selection.asked, *selection.rounds) if each.seq)
        left = chain(*candidates.exchanges[: len(candidates.exchanges) - len(selection.exchanges)])
        upto = max([upto, *(each.seq + 1 for each in left if each.seq < new)])
    if upto == candidates.start and counter.text(candidates.summary) <= room:
        selection.summary = candidates.summary
    elif candidates.summarise is not None and room >= _LEAST_SUMMARY:
        selection.summary = candidates.summarise(upto, room)
    selection.summary_upto = upto if selection.summary else 1


def _settle(line: PricedItem, caps: Mapping[str, int], counter: TokenCounter) -> None:
    if 0 < line.given < line.tokens:
        line.text = shorten(line.text, line.given - 1, counter)
        line.given = counter.text(line.text + "\n") if line.text else 0
        line.reason = "longer than its room"
    elif not line.given and line.reason is None:
        cap = caps.get(line.part.name)
        line.reason = _NO_ROOM if cap is None else f"{_NO_ROOM}, or under the cap of {cap} tokens"
