"""The memories of a turn: facts about those who speak, and older messages word for word."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from prebrief.pipeline.memory.recall import vectors_for
from prebrief.pipeline.memory.recall_turn import Quote, Recall
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import EVERY_POINT, BuiltIn
from prebrief.pipeline.rules.facts.changes import source_of
from prebrief.pipeline.rules.facts.ranking import RankedFact, rank_facts, stems_of
from prebrief.pipeline.rules.recall.english import MONTHS
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.selection import Selection
from prebrief.pipeline.rules.request.receipt import source_in
from prebrief.pipeline.rules.text.markup import one_line
from prebrief.schemas.base import Json
from prebrief.schemas.context import ReceiptRow
from prebrief.schemas.fact import Fact, LaterWord
from prebrief.schemas.part import PartItem, Traits
from prebrief.schemas.policy import Policy
from prebrief.schemas.section import Item, Layer, Section

_BYTES_A_READING = 700


class Facts(BuiltIn):
    name = "facts"
    # It chooses what is relevant by itself, and a pinned fact is in every context.
    _traits = Traits("memories", "usually", "facts")
    priority = 40
    layer: Layer = "conversation"
    points = EVERY_POINT

    def follows_from_log(self, policy: Policy) -> bool:
        return policy.recall.is_built_in or not policy.recall.enabled

    def pinned(self, turn: Turn) -> Section:
        return Section(items=[_item(RankedFact(fact, 1, 0.0, "pinned"), turn) for fact in turn.facts if fact.pinned])

    def build(self, turn: Turn) -> Section:
        recall = Recall(turn)
        own = {message.id for message in (*turn.new, *turn.asked)}
        facts = [
            fact
            for fact in turn.facts
            if fact.pinned or fact.source_event not in own or fact.source_conversation != turn.conversation
        ]
        known = len(facts)
        facts = [fact for fact in facts if all(_may_show(word, turn) for word in fact.later if word.disputes)]
        ranked = _ranked(facts, recall.query, turn) if facts else []
        shown = ranked[: max(turn.policy.max_facts, sum(each.tier == 1 for each in ranked))]
        leading = [each for each in shown if each.tier < 3]

        cited = recall.as_cited((turn.cited or {}).get(self.name))
        fresh = _adding_to(leading, recall.quotes) if cited is None else cited
        quoted = {(quote.placed.name, quote.placed.message.id) for quote in fresh if not quote.spans}
        background = [each for each in shown[len(leading) :] if each.fact.later or source_of(each.fact) not in quoted]
        recalled = _quote_items(fresh, turn)

        selection = recall.selection if cited is None else Selection([], [], 0, 0)
        passed_over = [
            ("facts", known - len(facts), "taken back, in words that cannot be shown here"),
            ("facts", len(facts) - len(ranked), "neither relevant nor important"),
            ("facts", len(ranked) - len(shown), f"over the limit of {turn.policy.max_facts} facts"),
            ("facts", len(shown) - len(leading) - len(background), "a recalled message says it"),
            ("recalled", len(selection.repeats) + len(selection.picks) - len(fresh), "the context says it already"),
            ("recalled", selection.no_room, "better matches took the room"),
            ("recalled", selection.under_floor, "not relevant enough"),
        ]
        data: Json = {"degraded": ["embedder"]} if cited is None and recall.source.is_degraded else {}
        # Stored text is valid already, and a turn may recall a hundred lines.
        items: list[Any] = [
            *(_item(one, turn) for one in leading),
            *recalled,
            *(_item(one, turn) for one in background),
        ]
        return Section.model_construct(
            items=items,
            messages=[],
            left_out=[_row(*row) for row in passed_over if row[1] > 0],
            data=data | {"cites": citation} if (citation := recall.citation(fresh)) else data,
        )


def _ranked(facts: Sequence[Fact], query: Query, turn: Turn) -> list[RankedFact]:
    vectors = vectors_for(turn.policy.recall)
    key = ("fact readings", *(user.pk for user in turn.plan.users), vectors is None)
    readings = turn.cache.get(key) or {}
    ranked = rank_facts(facts, query, vectors, readings)
    turn.cache.put(key, readings, _BYTES_A_READING * (1 + len(readings)))
    return ranked


def _may_show(word: LaterWord, turn: Turn) -> bool:
    """A user's own words cross only where a recalled message would."""
    crosses = not (turn.is_group or word.in_group or turn.policy.recall.scope == "conversation")
    return word.text is not None and (crosses or word.conversation == turn.conversation)


def _item(ranked: RankedFact, turn: Turn) -> Item:
    fact = ranked.fact
    speakers = {message.user: message.speaker for message in turn.asked if message.speaker}
    text = f"{speakers.get(fact.user, fact.user)}: {fact.text}" if turn.is_group else fact.text
    if fact.source_event:
        text += f" (said {_date(fact.valid_from.astimezone(turn.zone).date())})"
    asked = {(turn.conversation, message.id) for message in turn.asked}
    for word in fact.later:
        if _may_show(word, turn) and (word.conversation, word.event) not in asked:
            text += f'\nThey said later, on {_date(word.at.astimezone(turn.zone).date())}: "{word.text}"'
    return Item(
        text=text,
        source=f"fact {fact.id}",
        tier=ranked.tier,
        reason=ranked.reason,
        score=ranked.relevance,
        shortenable=False,
        group="facts",
    )


def _adding_to(facts: Sequence[RankedFact], quotes: Sequence[Quote]) -> list[Quote]:
    """A message that says more than the fact drawn from it is still worth quoting."""
    told = {source_of(each.fact): stems_of(each.fact.text) for each in facts}
    needed = {place for quote in quotes for place in quote.needs}
    return [
        quote
        for quote in quotes
        if (said := told.get((quote.placed.name, quote.placed.message.id))) is None
        or quote.placed.place in needed
        or not stems_of(quote.text) <= said
    ]


def _quote_items(quotes: Sequence[Quote], turn: Turn) -> list[PartItem]:
    """Each conversation's lines are printed together, the oldest first and the turn's own last."""
    own = turn.conversation
    by_time = sorted(
        (quote.placed for quote in quotes), key=lambda each: (each.name == own, each.message.at, each.place)
    )
    numbers = {name: number for number, name in enumerate(dict.fromkeys(each.name for each in by_time), 1)}
    sources = {each.place: source_in(own, each.name, each.message.id) for each in by_time}
    items = []
    for quote in quotes:
        place, _, name, message = quote.placed
        where = f"Other conversation {numbers[name]}, " if name != own else "This conversation, " * (len(numbers) > 1)
        speaker = message.speaker or (message.user if turn.is_group and message.role == "user" else "")
        items.append(
            PartItem(
                f"{one_line(speaker) or message.role.capitalize()}: {quote.text}",
                sources[place],
                tier=2,
                group="recalled",
                reason=quote.reason,
                score=quote.belief,
                shortenable=False,
                heading=where + _date(datetime.fromtimestamp(message.at, turn.zone).date()),
                seq=message.seq if name == own else None,
                order=(numbers[name] << 32) + message.seq,
                conversation=None if name == own else name,
                needs=[sources[each] for each in quote.needs if each in sources],
            )
        )
    return items


@lru_cache(maxsize=1024)
def _date(day: date) -> str:
    """Not strftime, whose names follow the process's locale."""
    return f"{day.day} {MONTHS[day.month - 1].capitalize()} {day.year}"


def _row(section: str, count: int, reason: str) -> ReceiptRow:
    noun = "fact" if section == "facts" else "older message"
    source = f"{count} {noun}{'s' if count > 1 else ''}"
    return ReceiptRow(section=section, source=source, tokens=0, outcome="dropped", reason=reason)
