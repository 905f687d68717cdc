"""Say in plain words what became of one message in one context.

There are four ways into a request: as a recent message, in the summary, by recall, and as a fact.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from prebrief.pipeline.rules.explain.request import SummaryRead, summary_in
from prebrief.pipeline.rules.request.receipt import IN_REQUEST, source_in
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context, ReceiptRow
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.recalled import Standing

Verdict = Literal["kept", "shortened", "recalled", "line", "fact", "heading", "summarised", "dropped", "unseen"]

HEADLINES: dict[Verdict, str] = {
    "kept": "It was not left out: the model saw it word for word.",
    "shortened": "The model saw it, but shortened.",
    "recalled": "It was not left out: recall brought it back.",
    "line": "The model saw it as a line of the summary.",
    "fact": "The model saw a fact that came from it, but not its words.",
    "heading": "It was left out. Only a heading of the summary covers it.",
    "summarised": "It was left to the summary.",
    "dropped": "It was left out.",
    "unseen": "This turn could not see it yet.",
}
BUILT_OTHERWISE = "Built again now, the turn has it. A part was missing then, or prebrief has changed since."
_WORD_FOR_WORD = ("history", "message", "tool rounds")


class Way(NamedTuple):
    name: str
    outcome: Literal["yes", "partly", "no"]
    text: str
    quote: str | None = None


class Remedy(NamedTuple):
    """It has been tried."""

    changes: Json
    """The budget, the strategy, or keys of [policy.recall]."""
    pin: Fact | None = None

    @property
    def text(self) -> str:
        if self.pin:
            return f"Pin the fact “{self.pin.text}”. The request then has that, though not the message itself."
        return f"Set {_settings(self.changes)}."


class Explanation(NamedTuple):
    verdict: Verdict
    ways: Sequence[Way]
    remedies: Sequence[Remedy] = ()
    limit: str | None = None
    """What kept it out, as trials show."""

    @property
    def headline(self) -> str:
        return HEADLINES[self.verdict]


class Evidence:
    """What a context itself shows about each message. It needs no ranking, so it is quick for a page of them."""

    def __init__(self, context: Context, plan: Plan, facts: Sequence[tuple[Fact, Fact | None]]) -> None:
        """`facts` are those that the turn knew, each with its successor if it had one."""
        self.context, self.plan, self._facts = context, plan, facts

    @cached_property
    def summary(self) -> SummaryRead:
        return summary_in(self.context.request)

    def is_visible(self, message: Message) -> bool:
        plan = self.plan
        in_order = message.seq < plan.start or (message.anchor, message.seq) <= plan.until
        return message.seq in plan.seqs + plan.asked or (message.seq <= plan.as_of and in_order)

    def recent_row(self, seq: int) -> ReceiptRow | None:
        return self._row(seq, _WORD_FOR_WORD)

    def recalled_row(self, message: Message, elsewhere: str | None = None) -> ReceiptRow | None:
        own = self.context.conversation
        source = source_in(own, elsewhere or own, message.id)
        return next((row for row in self.context.receipt if (row.section, row.source) == ("recalled", source)), None)

    def facts_from(
        self, message: Message, elsewhere: str | None = None
    ) -> list[tuple[Fact, Fact | None, ReceiptRow | None]]:
        source = (elsewhere or self.context.conversation, message.id)
        return [
            (fact, successor, next((row for row in self.context.receipt if row.source == f"fact {fact.id}"), None))
            for fact, successor in self._facts
            if (fact.source_conversation, fact.source_event) == source
        ]

    def verdict(self, message: Message, elsewhere: str | None = None) -> Verdict:
        """`elsewhere` is the name of the message's conversation, if that is not the turn's."""
        if elsewhere:
            has_fact = any(is_in(row) for _, _, row in self.facts_from(message, elsewhere))
            return "recalled" if is_in(self.recalled_row(message, elsewhere)) else "fact" if has_fact else "dropped"
        if not self.is_visible(message):
            return "unseen"
        recent, recalled = self.recent_row(message.seq), self.recalled_row(message)
        if recent and recent.outcome in IN_REQUEST:
            return "kept" if recent.outcome == "kept" else "shortened"
        if is_in(recalled):
            return "recalled"
        if message.seq in self.summary.lines:
            return "line"
        if any(is_in(row) for _, _, row in self.facts_from(message)):
            return "fact"
        if self.summary.heading_of(message.seq):
            return "summarised" if self.summary.account else "heading"
        return "summarised" if self.context.expired and recent and recent.outcome == "summarised" else "dropped"

    def _row(self, seq: int, sections: Sequence[str]) -> ReceiptRow | None:
        for row in self.context.receipt:
            if row.section in sections and (row.first_seq or 0) <= seq <= (row.last_seq or 0):
                return row
        return None


def unseen_way(evidence: Evidence, message: Message) -> Way:
    plan = evidence.plan
    if message.seq > plan.as_of:
        text = f"It was stored after the turn began, when the log ended at #{plan.as_of}."
    else:
        text = "It was in the log already, but reads after this turn's own message, and so belongs to a later turn."
    return Way("Timing", "no", text)


def recent_way(evidence: Evidence, message: Message) -> Way:
    name, plan, row = "Recent messages", evidence.plan, evidence.recent_row(message.seq)
    if row is None:
        return Way(name, "no", "The receipt has no row for it: it held nothing that a request could carry.")
    if row.outcome == "kept":
        return Way(name, "yes", f"Kept whole: {row.reason}.")
    if row.outcome == "shortened":
        return Way(name, "partly", f"Shortened: {row.reason}.")
    if message.seq >= plan.start:
        return Way(name, "no", f"Left out: {row.reason}.")
    behind = _count(plan.start - message.seq, "message")
    return Way(name, "no", f"Recent history starts at #{plan.start}, and this is {behind} before that.")


def summary_way(evidence: Evidence, message: Message) -> Way:
    name, context = "Summary", evidence.context
    if line := evidence.summary.lines.get(message.seq):
        return Way(name, "yes", "It has a line of its own.", line)
    if heading := evidence.summary.heading_of(message.seq):
        if account := " ".join(evidence.summary.account):
            return Way(name, "partly", "It has no line of its own, and is covered by a model's account:", account)
        text = "It has no line of its own: the room went to messages that ranked as more important. Its heading is:"
        return Way(name, "partly", text, heading)
    row = next((row for row in context.receipt if row.section == "summary"), None)
    if row is None:
        return Way(name, "no", "This context has no summary: its policy or its strategy left it out.")
    if not is_in(row):
        return Way(name, "no", f"The summary is not in this context: {row.reason}.")
    if context.expired:
        return Way(name, "partly", "The request has expired, so it is no longer known whether it had a line.")
    return Way(name, "no", "The summary does not reach this message.")


def recall_way(evidence: Evidence, message: Message, standing: Standing | str, elsewhere: str | None) -> Way:
    """In place of a standing comes the reason why recall did not run."""
    name, row = "Recall", evidence.recalled_row(message, elsewhere)
    rank = "It was relevant"
    if isinstance(standing, Standing) and standing.rank is not None:
        rank = f"It ranked {standing.rank:,} of {standing.candidates:,}"
    if row is not None and is_in(row):
        return Way(name, "yes", f"{rank}, and was quoted with its date: {row.reason}.")
    if row is not None:
        return Way(name, "no", f"{rank} and recall offered it, but it was dropped: {row.reason}.")
    if isinstance(standing, str):
        return Way(name, "no", f"Recall did not run: {standing}.")
    if standing.rank is None:
        return Way(name, "no", f"Not recalled: {standing.reason}.")
    if standing.reason.startswith("it was offered"):
        return Way(name, "no", f"{rank}, but the turn passed over it, as it does when a fact says the same.")
    return Way(name, "no", f"{rank}, but {standing.reason}.")


def fact_ways(evidence: Evidence, message: Message, elsewhere: str | None) -> list[Way]:
    ways = []
    for fact, successor, row in evidence.facts_from(message, elsewhere):
        if successor is not None:
            text = f"A fact came from it, and had been superseded by “{successor.text}”."
        elif row is None:
            text = "A fact came from it, and was passed over: it was not needed for this message, or was said already."
        elif is_in(row):
            text = f"A fact came from it, and is in the context: {row.reason}."
        else:
            text = f"A fact came from it, and was dropped: {row.reason}."
        ways.append(Way("Facts", "yes" if is_in(row) else "no", text, fact.text))
    none = "The turn knew no fact from it." if message.role == "user" else "Facts come only from users' messages."
    return ways or [Way("Facts", "no", none)]


def limit_in_words(policy: Policy, remedies: Sequence[Remedy]) -> str:
    """A limit bound if lifting it brings the message in."""
    if not remedies:
        return "No larger budget or setting of recall that was tried brings it into this turn."
    now = policy.recall.model_dump() | {
        "scope": policy.recall.scope,
        "budget": policy.limit,
        "strategy": policy.strategy,
    }
    return f"It was kept out by {_settings({name: now[name] for name in remedies[0].changes})}."


def _settings(values: Json) -> str:
    def listed(names: Sequence[str], table: str) -> str:
        named = [f"{name} = {json.dumps(values[name])}" for name in names]
        return f"{' and '.join(named)} in {table}" if named else ""

    own = [name for name in values if name in ("budget", "strategy")]
    both = listed(own, "[policy]"), listed([name for name in values if name not in own], "[policy.recall]")
    return ", with ".join(filter(None, both))


def is_in(row: ReceiptRow | None) -> bool:
    return row is not None and row.outcome in IN_REQUEST


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
