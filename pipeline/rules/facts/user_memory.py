"""What a user's edits add up to: facts, profile and standing verbosity."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.context import Verbosity
from prebrief.schemas.fact import Fact, FactChange, Profile


class Standing(NamedTuple):
    """A lasting request for a verbosity, or the end of one."""

    at: float
    level: Verbosity | None
    id: str = ""


Change = Fact | FactChange | Profile | Standing


class UserMemory(NamedTuple):
    current: list[Fact]
    """Oldest first."""
    past: list[tuple[Fact, Fact]]
    """Each superseded fact with its successor."""
    profile: Profile
    verbosity: Verbosity | None

    def history(self) -> list[Fact]:
        past = [fact.model_copy(update={"valid_to": successor.valid_from}) for fact, successor in self.past]
        return sorted([*past, *self.current], key=_age)


def add_up(changes: Sequence[Change], group: str | None = None) -> UserMemory:
    """With `group`, only what was learned in that conversation, or is marked as shared."""
    facts: dict[str, Fact] = {}
    pins: dict[str, bool] = {}
    forgotten: set[str] = set()
    profile, standing = Profile(), Standing(float("-inf"), None)
    retracted = {change.fact for change in changes if type(change) is FactChange and change.retracted}
    for change in changes:
        if retracted and isinstance(change, Standing | Fact) and change.id in retracted:
            continue
        if isinstance(change, Standing):
            standing = change if change.at >= standing.at else standing
        elif type(change) is Fact:
            facts[change.id] = change
        elif isinstance(change, FactChange):
            if change.forgotten:
                forgotten.add(change.fact)
            if change.pinned is not None:
                pins[change.fact] = change.pinned
        elif isinstance(change, Profile):
            profile = change

    corrections = {fact.replaces: fact for fact in facts.values() if fact.replaces}
    visible = [fact for fact in facts.values() if group is None or fact.shared or fact.source_conversation == group]
    # The sort is stable, so of two facts with one time, the later edit wins.
    visible.sort(key=_age)
    newer: dict[str, Fact] = {}
    denials: dict[str, dict[str, Fact]] = {}
    current, past = [], []
    for fact in reversed(visible):
        successor = corrections.get(fact.id) or _successor(fact, newer, denials)
        # A forgotten fact still supersedes: forgetting a new address must not bring the old one back.
        if fact.key and fact.id not in corrections:
            newer[fact.key] = fact
            slot, _, value = fact.key.partition("!")
            if value:
                denials.setdefault(slot, {})[value] = fact
        if fact.id in forgotten:
            continue
        if successor is not None:
            past.append((fact, successor))
        else:
            current.append(fact.model_copy(update={"pinned": pins[fact.id]}) if fact.id in pins else fact)
    return UserMemory(current[::-1], past[::-1], profile, standing.level)


def _successor(fact: Fact, newer: dict[str, Fact], denials: dict[str, dict[str, Fact]]) -> Fact | None:
    """A key such as "home!oslo" denies one value. It ends "Lives in Oslo", and leaves "Lives in Lima" alone."""
    if not fact.key:
        return None
    slot = fact.key.partition("!")[0]
    rivals = [newer[key] for key in (fact.key, slot) if key in newer]
    if slot == fact.key and slot in denials:
        said = f" {sentences.subject_of(fact.text)} "
        rivals += [denial for value, denial in denials[slot].items() if f" {value} " in said]
    return min(rivals, key=_age, default=None)


def _age(fact: Fact) -> datetime:
    return fact.valid_from
