"""The memories of a turn: facts about those who speak, and older messages word for word."""

from datetime import date, datetime, tzinfo
from functools import lru_cache

from prebrief.pipeline.memory.recall import vectors_for
from prebrief.pipeline.memory.recall_turn import Quote, Recall
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import EVERY_POINT, BuiltIn
from prebrief.pipeline.rules.facts.ranking import RankedFact, rank_facts, stems_of
from prebrief.pipeline.rules.recall.english import MONTHS
from prebrief.pipeline.rules.text.markup import one_line
from prebrief.schemas.context import ReceiptRow
from prebrief.schemas.part import Traits
from prebrief.schemas.policy import Policy
from prebrief.schemas.section import Item, Layer, Section

_QUOTE = Item(text="", tier=2, shortenable=False, group="recalled")


class Facts(BuiltIn):
    name = "facts"
    # It chooses what is relevant by itself, and a pinned fact is in every context.
    _traits = Traits("memories", "usually", "facts")
    priority = 40
    layer: Layer = "conversation"
    points = EVERY_POINT

    def follows_from_log(self, policy: Policy) -> bool:
        return policy.recall.is_built_in or not policy.recall.enabled

    def build(self, turn: Turn) -> Section:
        recall = Recall(turn)
        own = {message.id for message in (*turn.new, *turn.asked)}
        facts = [
            fact
            for fact in turn.facts
            if fact.pinned or fact.source_event not in own or fact.source_conversation != turn.conversation
        ]
        ranked = rank_facts(facts, recall.query, vectors_for(turn.policy.recall)) if facts else []
        shown = ranked[: max(turn.policy.max_facts, sum(each.tier == 1 for each in ranked))]
        leading = [each for each in shown if each.tier < 3]

        # A message that says more than the fact drawn from it is still worth quoting.
        told = {
            each.fact.source_event: stems_of(each.fact.text)
            for each in leading
            if each.fact.source_conversation == turn.conversation
        }
        fresh = [quote for quote in recall.quotes if quote.id not in told or not stems_of(quote.text) <= told[quote.id]]
        quoted = {(turn.conversation, quote.id) for quote in fresh if quote.pick.is_whole}
        background = [
            each
            for each in shown[len(leading) :]
            if (each.fact.source_conversation, each.fact.source_event) not in quoted
        ]
        recalled = [_quote_item(quote, turn.zone) for quote in fresh]

        selection = recall.selection
        passed_over = [
            ("facts", len(facts) - len(ranked), "neither relevant nor important"),
            ("facts", len(ranked) - len(shown), f"over the limit of {turn.policy.max_facts} facts"),
            ("facts", len(shown) - len(leading) - len(background), "a recalled message says it"),
            ("recalled", len(selection.repeats) + len(selection.picks) - len(fresh), "the context says it already"),
            ("recalled", selection.no_room, "better matches took the room"),
            ("recalled", selection.under_floor, "not relevant enough"),
        ]
        return Section(
            items=[*(_item(each, turn) for each in leading), *recalled, *(_item(each, turn) for each in background)],
            left_out=[_row(*row) for row in passed_over if row[1]],
            data={"degraded": ["embedder"]} if recall.source.is_degraded else {},
        )


def _item(ranked: RankedFact, turn: Turn) -> Item:
    fact = ranked.fact
    speakers = {message.user: message.speaker for message in turn.asked if message.speaker}
    return Item(
        text=f"{speakers.get(fact.user, fact.user)}: {fact.text}" if turn.is_group else fact.text,
        source=f"fact {fact.id}",
        tier=ranked.tier,
        reason=ranked.reason,
        score=ranked.relevance,
        shortenable=False,
        group="facts",
    )


def _quote_item(quote: Quote, zone: tzinfo) -> Item:
    pick, author = quote.pick, quote.author
    # Stored text is valid already, and a copy costs a third of a validation.
    return _QUOTE.model_copy(
        update={
            "text": f"{one_line(author.speaker) or author.role.capitalize()}: {quote.text}",
            "source": f"message {quote.id}",
            "reason": f"relevance {pick.relevance:.2f}" + ("" if pick.is_whole else "; only the passages that match"),
            "score": round(pick.belief, 4),
            "heading": _date(datetime.fromtimestamp(quote.at, zone).date()),
            "seq": pick.seq,
        }
    )


@lru_cache(maxsize=1024)
def _date(day: date) -> str:
    """Not strftime, whose names follow the process's locale."""
    return f"{day.day} {MONTHS[day.month - 1].capitalize()} {day.year}"


def _row(section: str, count: int, reason: str) -> ReceiptRow:
    noun = "fact" if section == "facts" else "older message"
    source = f"{count} {noun}{'s' if count > 1 else ''}"
    return ReceiptRow(section=section, source=source, tokens=0, outcome="dropped", reason=reason)
