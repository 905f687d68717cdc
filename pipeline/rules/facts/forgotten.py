"""Which facts and messages are forgotten, through `facts.forget` or because the user asked in a chat."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prebrief.pipeline.rules.facts.changes import Forgetting, Source, source_of, wording_of
from prebrief.pipeline.rules.facts.naming import names_of, stems, stems_said, value_of
from prebrief.schemas.fact import Fact

Place = tuple[float, int]
"""A time, and then a position in the log."""


@dataclass
class Forgotten:
    facts: set[str] = field(default_factory=set)
    messages: set[Source] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    until: float = -math.inf
    matters: list[tuple[str, float]] = field(default_factory=list)
    """Each with the time at which it was forgotten."""


def forgotten_of(
    facts: Mapping[str, Fact], ids: Mapping[str, float], requests: Sequence[Forgetting], places: Mapping[str, Place]
) -> Forgotten:
    gone = Forgotten()
    if not ids and not requests:
        return gone
    # What the application added is not the user's to remove.
    learned = [fact for fact in facts.values() if _first_form(fact, facts).origin != "application"]
    named = [(facts[each], at) for each, at in ids.items() if each in facts]
    for request in requests:
        conversation, place = request.source_conversation, places[request.id]
        gone.messages.add(source_of(request))
        if request.scope == "previous":
            gone.messages.add((conversation, request.text))
        elif request.scope == "conversation":
            gone.conversations.add(conversation)
        elif request.scope == "everything":
            gone.until = max(gone.until, place[0])
            gone.facts.update(fact.id for fact in learned if places[_first_form(fact, facts).id] < place)
        elif request.scope == "matter":
            gone.matters.append((request.text, place[0]))
            meant = _meant_by(request.text, [fact for fact in learned if places[fact.id] < place])
            named += [(fact, place[0]) for fact in meant]
    for fact in learned:
        source = source_of(_first_form(fact, facts))
        if source in gone.messages or source[0] in gone.conversations:
            gone.facts.add(fact.id)

    # A fact goes with each earlier time that it was said, and a correction with the message that it put right.
    last: dict[str, Place] = {}
    for fact, at in sorted(named, key=lambda each: places[each[0].id]):
        last[wording_of(fact)] = places[fact.id]
        gone.matters.append((value_of(fact.text), max(at, places[fact.id][0])))
    for fact in facts.values() if last else ():
        if (upto := last.get(wording_of(fact))) and places[fact.id] <= upto:
            gone.facts.add(fact.id)
            if (first := _first_form(fact, facts)).source_event:
                gone.messages.add(source_of(first))
    return gone


def _first_form(fact: Fact, facts: Mapping[str, Fact]) -> Fact:
    """Bounded, since an imported file can hold facts that replace each other."""
    for _ in range(100):
        if fact.replaces not in facts:
            break
        fact = facts[fact.replaces or ""]
    return fact


def _meant_by(matter: str, facts: Sequence[Fact]) -> list[Fact]:
    """Those whose value it names, or else all on its topic: "that I work at Acme", or "my address"."""
    words = stems_said(matter.replace("mail address", "mail"))
    names = [(fact, names_of(fact)) for fact in facts]
    by_value = [fact for fact, own in names if words & own.value]
    return by_value or [fact for fact, own in names if words & (own.topic | stems(f"{fact.text} {fact.category}"))]
