"""Fits items into a context package: tier 1 whole, then tier 2, and tier 3 only once all of tier 2 is there."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.rules.packages.purposes import place
from prebrief.pipeline.rules.text.markup import one_line
from prebrief.pipeline.rules.tokens.allot import Want, allot
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.margins import NO_MARGIN, Margin
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.schemas.context import Outcome, ReceiptRow, Tier
from prebrief.schemas.errors import BudgetError
from prebrief.schemas.package import Package, PackItem, Purpose, plain_name

SUMMARY_MARK = "[Summary of a longer text]\n"

# Under this, a shortened item is mostly the mark of what was left out.
_FEWEST_TOKENS = 48
# A few long items at this size say more than scraps of all of them.
_USEFUL_TOKENS = 250
# An item that keeps this much of its own words would lose more in a summary.
_NEARLY_WHOLE = 0.8
_PART_CLOSE = "</part>\n"
_GAP = "\n\n"
_HIDDEN = r"[\s\u00ad\u200b-\u200f\u2060\ufeff]{0,64}+"
_PART_TAG = re.compile(rf"[<＜](?={_HIDDEN}(?:[/／]{_HIDDEN}part{_HIDDEN}[>＞]|part{_HIDDEN}name\b))", re.IGNORECASE)


class Summary(NamedTuple):
    """What a model made of an item, or why it made nothing."""

    text: str = ""
    failure: str = ""


class Candidate(NamedTuple):
    number: int
    source: str
    tier: Tier
    part: str
    is_current: bool
    age: float
    label: str
    text: str
    tokens: int

    @property
    def group(self) -> tuple[int, bool, str]:
        return self.tier, self.is_current, self.part

    @property
    def rank(self) -> tuple[int, bool, float]:
        return self.tier, not self.is_current, self.age


class Packing:
    """Items weighed against a budget. Raises at once if a kind is unknown or tier 1 does not fit."""

    def __init__(
        self,
        items: Sequence[PackItem],
        purpose: Purpose,
        budget: int,
        counter: TokenCounter,
        *,
        stage: str | None = None,
        margin: Margin = NO_MARGIN,
    ) -> None:
        self._counter = counter
        self._budget = budget
        self._stage = stage
        # A margin's constant is for a request's framing, which a package does not have.
        self._margin = Margin(margin.factor)
        self._room = self._margin.taken_from(budget, has_tools=False)
        parts = [share / max(purpose.split) for share in purpose.split]
        self._shares = {tier: int(self._room * part / sum(parts)) for tier, part in enumerate(parts, 1)}
        self._entries = [self._entry(number, item, purpose) for number, item in enumerate(items, 1)]
        # Of items with the same time or none, the later in the list is the newer.
        self._ranked = sorted(
            (candidate for candidate in reversed(self._entries) if candidate.text), key=lambda candidate: candidate.rank
        )
        self._tiers = {tier: [each for each in self._ranked if each.tier == tier] for tier in self._shares}
        self._essential = {candidate.number: candidate.text for candidate in self._tiers[1]}
        self._essential_tokens = counter.text(self._render(self._essential))
        if self._essential_tokens > self._room and (needed := counter.text(self._bare())) > self._room:
            raise self._too_large(needed)

    def to_summarise(self) -> list[tuple[Candidate, int]]:
        """The items that would lose much by being shortened, each with the tokens that its summary may take."""
        given, mark = self._allot(self._room, {}), self._counter.text(SUMMARY_MARK)
        cut = [
            candidate for candidate in self._ranked if 0 < given[candidate.number] < candidate.tokens * _NEARLY_WHOLE
        ]
        return [(candidate, given[candidate.number] - mark) for candidate in cut]

    def package(self, purpose_name: str, summaries: Mapping[int, Summary] | None = None) -> Package:
        """`summaries` go by the items' numbers."""
        summaries = defaultdict(Summary, summaries or {})
        texts, text = self._fit(summaries) if self._essential_tokens <= self._room else (self._essential, self._bare())
        cut_tier = min(
            (candidate.tier for candidate in self._ranked if texts.get(candidate.number) != candidate.text), default=3
        )
        return Package(
            text=text,
            tokens=self._billed(self._counter.text(text)),
            budget=self._budget,
            purpose=purpose_name,
            receipt=[
                self._row(candidate, texts.get(candidate.number, ""), summaries[candidate.number], cut_tier)
                for candidate in self._entries
            ],
        )

    def _entry(self, number: int, item: PackItem, purpose: Purpose) -> Candidate:
        tier, part = place(item, purpose, f"Item {number}")
        text = "" if item.text.isspace() else item.text if tier == 1 else escape(item.text)
        return Candidate(
            number=number,
            source=item.source or f"item {number}",
            tier=tier,
            part=part,
            is_current=bool(self._stage and item.stage and plain_name(item.stage) == plain_name(self._stage)),
            age=-item.at.timestamp() if item.at else math.inf,
            label=f"[{escape(one_line(item.source))}]\n" if item.source else "",
            text=text,
            tokens=self._counter.text(text),
        )

    def _fit(self, summaries: Mapping[int, Summary]) -> tuple[dict[int, str], str]:
        room, misses = self._room, 0
        count = self._counter.text
        sizes = {
            number: count(SUMMARY_MARK) + count(escape(made.text)) for number, made in summaries.items() if made.text
        }
        while True:
            given = self._allot(room, sizes)
            texts = {
                candidate.number: self._cut(candidate, given[candidate.number], summaries[candidate.number])
                for candidate in self._ranked
                if given[candidate.number]
            }
            text = self._render(texts)
            excess = self._counter.text(text) - self._room
            if excess <= 0:
                return texts, text
            # Joined texts can count more than their parts. This ends, at the latest, with tier 1 alone.
            room -= max(excess, 2**misses)
            misses += 1

    def _allot(self, room: int, summary_sizes: Mapping[int, int]) -> dict[int, int]:
        given = {candidate.number: candidate.tokens if candidate.tier == 1 else 0 for candidate in self._ranked}
        if room <= self._essential_tokens:
            return given
        asked = [pair for tier in (2, 3) for pair in self._wants(tier, summary_sizes)]
        wants = [Want(1, self._essential_tokens), *(want for _, want in asked)]
        shares = {str(tier): share for tier, share in self._shares.items()}
        for (candidate, want), tokens in zip(asked, allot(wants, room, shares)[1:], strict=True):
            is_the_rest = not want.overheads
            if given[candidate.number] or not is_the_rest:
                given[candidate.number] += tokens
        if any(given[candidate.number] < candidate.tokens for candidate in self._tiers[2]):
            given |= {candidate.number: 0 for candidate in self._tiers[3]}
        return given

    def _wants(self, tier: int, summary_sizes: Mapping[int, int]) -> list[tuple[Candidate, Want]]:
        """Items larger than the tier's share divide it, and ask for their rest last, so they crowd nothing out."""
        candidates = self._tiers[tier]
        sizes = {
            candidate.number: min(candidate.tokens, summary_sizes.get(candidate.number, candidate.tokens))
            for candidate in candidates
        }
        share = max(self._shares[tier], _FEWEST_TOKENS)
        oversized = [candidate for candidate in candidates if sizes[candidate.number] > share]
        ceiling = max(share // max(len(oversized), 1), min(share, _USEFUL_TOKENS))
        count = self._counter.text
        wants = []
        for candidate in candidates:
            # The gap often joins the last token of the text, and then costs nothing.
            ending = candidate.text[-16:]
            gap = max(count(ending + _GAP) - count(ending), 0)
            overheads = (
                (candidate.group, count(_part_open(candidate.part)) + count(_PART_CLOSE)),
                (candidate.number, count(candidate.label) + gap),
            )
            tokens = ceiling if sizes[candidate.number] > share else sizes[candidate.number]
            wants.append((candidate, Want(tier, tokens, str(tier), _FEWEST_TOKENS, overheads=overheads)))
        return wants + [(candidate, Want(tier, sizes[candidate.number] - ceiling, least=1)) for candidate in oversized]

    def _cut(self, candidate: Candidate, tokens: int, summary: Summary) -> str:
        if tokens >= candidate.tokens:
            return candidate.text
        if summary.text:
            return SUMMARY_MARK + shorten(
                escape(summary.text), tokens - self._counter.text(SUMMARY_MARK), self._counter
            )
        return shorten(candidate.text, tokens, self._counter)

    def _in_reading_order(self, numbers: Iterable[int]) -> list[Candidate]:
        """As ranked, except that items which tie keep the order of the list: they may be the steps of one plan."""
        return sorted((self._entries[number - 1] for number in sorted(numbers)), key=lambda candidate: candidate.rank)

    def _render(self, texts: Mapping[int, str]) -> str:
        groups: dict[tuple[int, bool, str], list[str]] = {}
        for candidate in self._in_reading_order(texts):
            groups.setdefault(candidate.group, []).append(candidate.label + texts[candidate.number])
        return "".join(f"{_part_open(name)}{_GAP.join(held)}\n{_PART_CLOSE}" for (*_, name), held in groups.items())

    def _bare(self) -> str:
        """Tier 1 with no marks of ours, for a budget that holds nothing more."""
        return _GAP.join(candidate.text for candidate in self._in_reading_order(self._essential))

    def _billed(self, tokens: int) -> int:
        return self._margin.added_to(tokens, has_tools=False)

    def _too_large(self, needed: int) -> BudgetError:
        largest = max(self._tiers[1], key=lambda candidate: candidate.tokens)
        what = f"Tier 1 (its largest is {one_line(largest.source)}, {largest.part}, at {self._billed(largest.tokens)})"
        return BudgetError(self._billed(needed), self._budget, what)

    def _row(self, candidate: Candidate, text: str, summary: Summary, cut_tier: int) -> ReceiptRow:
        outcome, reason = self._verdict(candidate, text, summary, cut_tier)
        tokens = self._billed(self._counter.text(text) if text else candidate.tokens)
        return ReceiptRow(
            section=candidate.part,
            source=candidate.source,
            tokens=tokens,
            outcome=outcome,
            reason=reason,
            tier=candidate.tier,
        )

    def _verdict(self, candidate: Candidate, text: str, summary: Summary, cut_tier: int) -> tuple[Outcome, str]:
        if not candidate.text:
            return "kept", "it is empty"
        if candidate.tier == 1:
            past = self._essential_tokens > self._shares[1]
            return "kept", "tier 1 is never cut" + (", even past its share" if past else "")
        if text == candidate.text:
            return "kept", "of the current stage" if candidate.is_current else "it fits"
        if not text:
            if candidate.tier > cut_tier:
                return "dropped", "tier 2 did not fit in full, and tier 3 goes first"
            ahead = "of the current stage or newer" if self._stage and not candidate.is_current else "that are newer"
            return "dropped", f"no room was left after higher tiers and items {ahead}"
        is_over_share = candidate.tokens > self._shares[candidate.tier]
        limit = f"tier {candidate.tier}'s share" if is_over_share else "the room that was left"
        reason = f"its {self._billed(candidate.tokens)} tokens are more than {limit}"
        if summary.text:
            return "summarised", reason
        return "shortened", reason + (f"; no summary: {summary.failure}" if summary.failure else "")


def escape(text: str) -> str:
    """Text that can neither close its part nor open another."""
    return _PART_TAG.sub("&lt;", text)


def _part_open(name: str) -> str:
    return f'<part name="{name}">\n'
