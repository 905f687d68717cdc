"""A user's changes by kind, less those that were taken back. A later log is made from an earlier one."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from prebrief.pipeline.rules.facts.changes import Change, Forgetting, Misdated, Remark, Source, Standing, source_of
from prebrief.pipeline.rules.facts.forgotten import Place
from prebrief.schemas.fact import Fact, FactChange, Profile


class View(NamedTuple):
    """Who reads a user's memory. By default, the application."""

    group: str | None = None
    """It sees only what was learned in it, or is marked as shared."""
    space: str | None = None
    is_whole: bool = True
    """If not, it sees only what was learned in its space."""

    def sees(self, change: Change) -> bool:
        if self.is_whole or not isinstance(change, Fact | Remark):
            return True
        return change.space == self.space or (isinstance(change, Fact) and not (change.space or change.source_event))


WHOLE = View()


class Log:
    """It is never changed once made, since threads share it."""

    def __init__(self, changes: Sequence[Change], view: View = WHOLE, earlier: "Log | None" = None) -> None:
        """`earlier` was made of the same user's changes, and saves reading again those that it holds."""
        self.view, self.count = view, len(changes)
        self.facts: dict[str, Fact] = {}
        self.pins: dict[str, bool] = {}
        self.forgotten: dict[str, Place] = {}
        self.requests: list[Forgetting] = []
        self.remarks: dict[tuple[str, int], list[tuple[Place, Remark]]] = {}
        """By what they are about and their force, the oldest first."""
        self.places: dict[str, Place] = {}
        self.profile, self.standing, self._latest = Profile(), Standing(-math.inf, None), -math.inf
        self._retracted: set[str] = set()
        self._misdated: set[Source] = set()
        self._sources: set[Source] = set()
        known = 0
        if earlier and earlier.leads_to(changes, view):
            vars(self).update({name: copy(value) for name, value in vars(earlier).items()}, count=self.count)
            known = earlier.count
        self._add(changes[known:], known)

    def leads_to(self, changes: Sequence[Change], view: View) -> bool:
        """Not if one of the further changes alters how this log's own are read."""
        return (self.view == view and self.count <= len(changes)) and not any(
            (type(each) is Misdated and source_of(each) in self._sources)
            or (type(each) is FactChange and each.retracted)
            for each in changes[self.count :]
        )

    def place_of(self, fact: Fact) -> Place:
        return self.places[fact.id]

    def _add(self, changes: Sequence[Change], first: int) -> None:
        self._retracted |= {each.fact for each in changes if type(each) is FactChange and each.retracted}
        self._misdated |= {source_of(each) for each in changes if type(each) is Misdated}
        remarks: dict[tuple[str, int], list[tuple[Place, Remark]]] = {}
        for index, change in enumerate(changes, first):
            if not self.view.sees(change):
                continue
            if type(change) is Fact or type(change) is Remark or type(change) is Forgetting:
                if change.id in self._retracted:
                    continue
                at = change.valid_from.timestamp() if isinstance(change, Fact) else change.at
                # A date in the future would outrank all that is said until then, so only its arrival counts.
                at = self._latest if source_of(change) in self._misdated else at
                self._sources.add(source_of(change))
                self._latest = max(self._latest, at)
                if isinstance(change, Remark):
                    remarks.setdefault((change.about, change.force), []).append(((at, index), change))
                    continue
                self.places[change.id] = at, index
                if isinstance(change, Forgetting):
                    self.requests.append(change)
                else:
                    self.facts[change.id] = change
            elif isinstance(change, Standing):
                if change.at >= self.standing.at and change.id not in self._retracted:
                    self.standing = change
            elif isinstance(change, FactChange):
                if change.forgotten:
                    self.forgotten[change.fact] = change.at, index
                if change.pinned is not None:
                    self.pins[change.fact] = change.pinned
            elif isinstance(change, Profile):
                self.profile = change
        self.remarks |= {key: sorted(self.remarks.get(key, []) + added) for key, added in remarks.items()}
