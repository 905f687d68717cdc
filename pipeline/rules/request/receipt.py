"""Write down what went into a request, what did not, and why. The rows that are in it add up to its tokens."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from operator import attrgetter

from prebrief.pipeline.rules.request.choose import Candidates, Selection
from prebrief.pipeline.rules.request.messages import PricedMessage, cost
from prebrief.pipeline.rules.request.render import PricedItem
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import name_of

IN_REQUEST = ("kept", "shortened")
FOLDED = "older tool rounds: the calls stay, and each long result is folded to one line"

_seq = attrgetter("seq")


def row(section: str, source: str, tokens: int, outcome: str, reason: str, **more: object) -> Json:
    return {"section": section, "source": source, "tokens": tokens, "outcome": outcome, "reason": reason, **more}


def source_in(own: str, conversation: str, message: str) -> str:
    """How the receipt of a turn in `own` names a message."""
    return f"message {message}" if conversation == own else f"message {message} in {conversation}"


def line_rows(lines: Iterable[PricedItem]) -> Iterator[Json]:
    for line in lines:
        piece = line.piece
        outcome = "dropped" if not line.given else "shortened" if line.reason else "kept"
        yield {
            "section": piece.group,
            "source": piece.source,
            "tokens": line.given or line.tokens,
            "outcome": outcome,
            "reason": line.reason or piece.reason or ("it is never left out" if piece.tier == 1 else "it fits"),
            "tier": piece.tier,
            "score": piece.score,
            "first_seq": piece.seq,
            "last_seq": piece.seq,
            "conversation": piece.conversation,
        }


def summary_rows(candidates: Candidates, chosen: Selection, tokens: int, wanted: int, reason: str) -> list[Json]:
    if chosen.summary:
        is_cut = chosen.summary_upto == candidates.start and chosen.summary != candidates.summary
        outcome, reason = ("shortened", "condensed to fit its room") if is_cut else ("kept", reason)
        return [row("summary", _span(1, chosen.summary_upto - 1), tokens, outcome, reason, tier=2)]
    if candidates.summary:
        return [row("summary", _span(1, candidates.start - 1), wanted, "dropped", "no room in the budget", tier=2)]
    return []


def message_rows(candidates: Candidates, chosen: Selection, tokens_before_start: int) -> Iterator[Json]:
    outcome = "summarised" if chosen.summary else "dropped"
    if candidates.start > 1:
        yield _run("history", 1, candidates.start - 1, tokens_before_start, outcome, "older than the recent window", 2)
    left = list(chain(*candidates.exchanges[: len(candidates.exchanges) - len(chosen.exchanges)]))
    yield from _runs("history", [each for each in left if each.seq < chosen.summary_upto], outcome, _NO_ROOM, 2)
    yield from _runs("history", [each for each in left if each.seq >= chosen.summary_upto], "dropped", _NO_ROOM, 2)
    yield from _kept("history", list(chain(*chosen.exchanges)), "in the recent window", candidates.folded)

    reason = "the request that began the tool loop" if candidates.rounds else "the new message"
    yield from (_one("message", each, reason, 1) for each in chosen.asked)
    left = list(chain(*candidates.rounds[: len(candidates.rounds) - len(chosen.rounds)]))
    yield from _runs("tool rounds", left, "dropped", "an earlier round, with no room in the budget", 2)
    yield from _kept(
        "tool rounds", list(chain(*chosen.rounds[:-1])), "an earlier round of this request", candidates.folded
    )
    yield from (_one("message", each, "the newest tool round", 1) for each in chain(*chosen.rounds[-1:]))


def tool_rows(carried: Sequence[Json], declared: Sequence[Json], counter: TokenCounter) -> Iterator[Json]:
    yield row("tools", _definitions(carried), counter.tools(carried), "kept", "offered", tier=1)
    names = set(map(name_of, carried))
    if others := [tool for tool in declared if name_of(tool) not in names]:
        reason = "the list is too long for the budget, and these match the conversation least"
        yield row("tools", _definitions(others), counter.tools(others), "dropped", reason, tier=2)


def _definitions(tools: Sequence[Json]) -> str:
    return f"{len(tools)} definition{'s' * (len(tools) > 1)}"


def orphan_rows(orphans: Iterable[Message]) -> Iterator[Json]:
    for each in orphans:
        reason = "a tool result whose call is not in the request"
        yield _run("history", each.seq, each.seq, each.tokens, "dropped", reason, 2) | {"source": f"message {each.id}"}


def balanced(rows: list[Json], tokens: int) -> list[Json]:
    """Pieces are priced apart. Joined, they can cost less, and the saving comes off the largest."""
    inside = sorted((each for each in rows if each["outcome"] in IN_REQUEST), key=lambda each: -each["tokens"])
    framing = tokens - sum(each["tokens"] for each in inside)
    for each in inside:
        saved = min(each["tokens"], max(0, -framing))
        each["tokens"] -= saved
        framing += saved
    return [*rows, row("framing", "request", framing, "kept", "roles, tags, dates and the model's margin", tier=1)]


_NO_ROOM = "in the recent window, with no room in the budget"


def _span(first: int, last: int) -> str:
    return f"message #{first}" if first == last else f"messages #{first}-{last}"


def _run(section: str, first: int, last: int, tokens: int, outcome: str, reason: str, tier: int) -> Json:
    return row(section, _span(first, last), tokens, outcome, reason, tier=tier, first_seq=first, last_seq=last)


def _runs(section: str, shaped: Sequence[PricedMessage], outcome: str, reason: str, tier: int) -> Iterator[Json]:
    ordered = sorted(filter(_seq, shaped), key=_seq)
    seqs = list(map(_seq, ordered))
    starts = [at for at, (before, seq) in enumerate(pairwise([-1, *seqs])) if seq != before + 1]
    for start, end in pairwise([*starts, len(seqs)]):
        yield _run(section, seqs[start], seqs[end - 1], cost(ordered[start:end]), outcome, reason, tier)


def _kept(section: str, shaped: Sequence[PricedMessage], reason: str, folded: frozenset[int]) -> Iterator[Json]:
    whole = [each for each in shaped if each.whole_tokens is None]
    yield from _runs(section, [each for each in whole if each.seq in folded], "shortened", FOLDED, 2)
    yield from _runs(section, [each for each in whole if each.seq not in folded], "kept", reason, 2)
    yield from (_one(section, each, reason, 2) for each in shaped if each.whole_tokens or not each.seq)


def _one(section: str, each: PricedMessage, reason: str, tier: int) -> Json:
    if not each.seq:
        return row(section, f"call {each.id}", each.tokens, "kept", "a placeholder for a missing result", tier=tier)
    if each.whole_tokens is not None:
        reason = f"{reason}; its {each.whole_tokens} tokens did not fit"
    outcome = "kept" if each.whole_tokens is None else "shortened"
    return _run(section, each.seq, each.seq, each.tokens, outcome, reason, tier) | {"source": f"message {each.id}"}
