"""What a user's edits add up to: facts, profile and standing verbosity."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from prebrief.schemas.context import Verbosity
from prebrief.schemas.fact import Fact, FactChange, Profile


class Standing(NamedTuple):
    """A lasting request for a verbosity, or the end of one."""

    at: float
    level: Verbosity | None


Change = Fact | FactChange | Profile | Standing


class Dossier(NamedTuple):
    current: list[Fact]
    """Oldest first."""
    past: list[tuple[Fact, Fact]]
    """Each superseded fact with its successor."""
    profile: Profile
    verbosity: Verbosity | None

    def history(self) -> list[Fact]:
        past = [fact.model_copy(update={"valid_to": successor.valid_from}) for fact, successor in self.past]
        return sorted([*past, *self.current], key=_age)


def add_up(changes: Iterable[Change], group: str | None = None) -> Dossier:
    """With `group`, only what was learned in that conversation, or is marked as shared."""
    facts: dict[str, Fact] = {}
    pins: dict[str, bool] = {}
    forgotten: set[str] = set()
    profile, standing = Profile(), Standing(float("-inf"), None)
    for change in changes:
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
    current, past = [], []
    for fact in reversed(visible):
        successor = corrections.get(fact.id) or newer.get(fact.key or "")
        # A forgotten fact still supersedes: forgetting a new address must not bring the old one back.
        if fact.key and fact.id not in corrections:
            newer[fact.key] = fact
        if fact.id in forgotten:
            continue
        if successor is not None:
            past.append((fact, successor))
        else:
            current.append(fact.model_copy(update={"pinned": pins[fact.id]}) if fact.id in pins else fact)
    return Dossier(current[::-1], past[::-1], profile, standing.level)


def _age(fact: Fact) -> datetime:
    return fact.valid_from
