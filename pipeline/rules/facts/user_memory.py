"""What a user's edits add up to: facts with the last word on each, what is forgotten, profile and verbosity."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.rules.facts.changes import (
    NEWEST,
    Force,
    Forgetting,
    Misdated,
    Remark,
    Source,
    aim_at,
    source_of,
    wording_of,
)
from prebrief.pipeline.rules.facts.changes import Change as Change
from prebrief.pipeline.rules.facts.changes import Standing as Standing
from prebrief.pipeline.rules.facts.extract import MOST_FINDINGS
from prebrief.pipeline.rules.facts.forgotten import Forgotten, Place, forgotten_of
from prebrief.pipeline.rules.facts.naming import stems, stems_said
from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.base import moment
from prebrief.schemas.context import Verbosity
from prebrief.schemas.fact import Fact, FactChange, LaterWord, Profile


class UserMemory(NamedTuple):
    current: list[Fact]
    """Oldest first."""
    past: list[tuple[Fact, Fact]]
    """Each superseded fact with its successor."""
    profile: Profile
    verbosity: Verbosity | None
    withheld: frozenset[Source] = frozenset()
    """The conversation's name and the id of each message that must not be recalled: the sources of a forgotten fact,
    the message that "don't remember that" points to, and each such request itself."""
    forgotten: tuple[tuple[set[str], float], ...] = ()
    """The stems of each forgotten value ("penicillin") or matter ("my email address"), and when it was forgotten."""
    withheld_conversations: frozenset[str] = frozenset()
    """Those that the user asked not to be remembered. It holds for their later messages too."""
    withheld_until: float = -math.inf
    """When the user last asked for everything to be forgotten. No message up to that time may be recalled."""

    def has_forgotten(self, text: str, at: float) -> bool:
        return _names_any(self.forgotten, text, at)

    def history(self) -> list[Fact]:
        past = [fact.model_copy(update={"valid_to": successor.valid_from}) for fact, successor in self.past]
        return sorted([*past, *self.current], key=lambda fact: fact.valid_from)


def _names_any(forgotten: Sequence[tuple[set[str], float]], text: str, at: float) -> bool:
    matters = [words for words, until in forgotten if at <= until]
    return bool(matters) and any(map(stems_said(text).issuperset, matters))


class _Log:
    """A user's changes by kind, less those that were taken back."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self.facts: dict[str, Fact] = {}
        self.pins: dict[str, bool] = {}
        self.forgotten: dict[str, Place] = {}
        self.requests: list[Forgetting] = []
        self.remarks: dict[str, list[Remark]] = {}
        self.places: dict[str, Place] = {}
        self.profile, self.standing = Profile(), Standing(-math.inf, None)
        retracted = {change.fact for change in changes if type(change) is FactChange and change.retracted}
        misdated = {source_of(change) for change in changes if type(change) is Misdated}
        latest = -math.inf
        for index, change in enumerate(changes):
            if type(change) is Fact or type(change) is Remark or type(change) is Forgetting:
                if change.id in retracted:
                    continue
                at = change.valid_from.timestamp() if isinstance(change, Fact) else change.at
                # A date in the future would outrank all that is said until then, so only its arrival counts.
                at = latest if misdated and source_of(change) in misdated else at
                latest, self.places[change.id] = max(latest, at), (at, index)
                if isinstance(change, Remark):
                    self.remarks.setdefault(change.about, []).append(change)
                elif isinstance(change, Forgetting):
                    self.requests.append(change)
                else:
                    self.facts[change.id] = change
            elif isinstance(change, Standing):
                if change.at >= self.standing.at and change.id not in retracted:
                    self.standing = change
            elif isinstance(change, FactChange):
                if change.forgotten:
                    self.forgotten[change.fact] = change.at, index
                if change.pinned is not None:
                    self.pins[change.fact] = change.pinned
            elif isinstance(change, Profile):
                self.profile = change

    def place_of(self, change: Fact | Remark) -> Place:
        return self.places[change.id]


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


def add_up(changes: Sequence[Change], view: View = WHOLE) -> UserMemory:
    log, group = _Log(list(filter(view.sees, changes))), view.group
    facts = sorted(log.facts.values(), key=log.place_of)
    visible = [fact for fact in facts if group is None or fact.shared or fact.source_conversation == group]
    echoes = _echoes(visible, log)
    ids = {fact: at for fact, (at, _) in log.forgotten.items()}
    ids |= {echo: ids[kept.id] for echo, kept in echoes.items() if kept.id in ids}
    gone = forgotten_of(log.facts, ids, log.requests, log.places)
    standing, past = _compete([fact for fact in visible if fact.id not in echoes], log)
    standing = [fact for fact in standing if fact.id not in gone.facts]
    matters = tuple((words, at) for matter, at in gone.matters if (words := stems(matter)))

    _aim_at_newest(log, visible)
    said_again = {kept.id: log.places[echo] for echo, kept in echoes.items()}
    current = []
    for fact in standing:
        update: dict[str, object] = {"pinned": log.pins[fact.id]} if fact.id in log.pins else {}
        if remarks := log.remarks.get(aim_at(fact.key or fact.id)):
            since, source = said_again.get(fact.id) or log.place_of(fact), source_of(fact)
            later = [each for each in remarks if log.places[each.id] > since and source_of(each) != source]
            update["later"] = tuple(_as_said(each, gone, matters) for each in _last_words(later, log))
        current.append(fact.model_copy(update=update) if update else fact)
    return UserMemory(
        current,
        [pair for pair in past if pair[0].id not in gone.facts],
        log.profile,
        log.standing.level,
        frozenset(gone.messages),
        matters,
        frozenset(gone.conversations),
        gone.until,
    )


def _echoes(facts: Sequence[Fact], log: _Log) -> dict[str, Fact]:
    """Facts that repeat a pinned one, or the words that a correction put right; each with the one that stays."""
    echoes: dict[str, Fact] = {}
    holders: dict[str | None, tuple[Fact, set[str]]] = {}
    for fact in facts:
        holder, wordings = holders.pop(fact.key, None) or (None, set())
        is_pinned = log.pins.get(fact.id, fact.pinned)
        if (
            holder
            and fact.origin != "application"
            and not is_pinned
            and wording_of(fact) in wordings
            and log.places[fact.id][1] < log.forgotten.get(holder.id, (0, math.inf))[1]
        ):
            echoes[fact.id], holders[fact.key] = holder, (holder, wordings)
        elif fact.key and (old := log.facts.get(fact.replaces or "")):
            holders[fact.key] = fact, wordings | {wording_of(fact), wording_of(old)}
        elif fact.key and is_pinned:
            holders[fact.key] = fact, {wording_of(fact)}
    return echoes


def _compete(facts: Sequence[Fact], log: _Log) -> tuple[list[Fact], list[tuple[Fact, Fact]]]:
    """A forgotten fact still supersedes: forgetting a new address must not bring the old one back."""
    corrections = {fact.replaces: fact for fact in log.facts.values() if fact.replaces}
    newer: dict[str, Fact] = {}
    denials: dict[str, dict[str, Fact]] = {}
    current, past = [], []
    for fact in reversed(facts):
        successor = corrections.get(fact.id) or min(_rivals(fact, newer, denials), key=log.place_of, default=None)
        if fact.key and fact.id not in corrections:
            newer[fact.key] = fact
            slot, _, value = fact.key.partition("!")
            if value:
                denials.setdefault(slot, {})[value] = fact
        if successor is None:
            current.append(fact)
        else:
            past.append((fact, successor))
    return current[::-1], past[::-1]


def _rivals(fact: Fact, newer: Mapping[str, Fact], denials: Mapping[str, Mapping[str, Fact]]) -> list[Fact]:
    """A key such as "home!oslo" denies one value. It ends "Lives in Oslo", and leaves "Lives in Lima" alone.

    A key such as "employer&globex" adds a value, and ends no other.
    """
    if not fact.key:
        return []
    slot = fact.key.partition("!")[0]
    if fact.origin == "extractor":
        slot = slot.partition("&")[0]
    rivals = [newer[key] for key in (fact.key, slot) if key in newer]
    if slot in denials and "!" not in fact.key:
        said = f" {sentences.subject_of(fact.text)} "
        rivals += [denial for value, denial in denials[slot].items() if f" {value} " in said]
    return rivals


def _aim_at_newest(log: _Log, facts: Sequence[Fact]) -> None:
    learned = [fact for fact in facts if fact.source_event] if NEWEST in log.remarks else []
    for remark in log.remarks.get(NEWEST, ()):
        end = bisect_left(learned, log.place_of(remark), key=log.place_of)
        for fact in learned[max(0, end - MOST_FINDINGS) : end]:
            if source_of(fact) == source_of(learned[end - 1]):
                log.remarks.setdefault(aim_at(fact.key or fact.id), []).append(remark)


def _last_words(remarks: Sequence[Remark], log: _Log) -> list[Remark]:
    """The last, and the last of the most forceful, so that a passing mention does not hide a correction."""
    if not remarks:
        return []
    last = max(remarks, key=log.place_of)
    strongest = max(remarks, key=lambda each: (each.force, log.place_of(each)))
    return [strongest] if source_of(strongest) == source_of(last) else [strongest, last]


def _as_said(remark: Remark, gone: Forgotten, matters: Sequence[tuple[set[str], float]]) -> LaterWord:
    is_withheld = (
        source_of(remark) in gone.messages
        or remark.source_conversation in gone.conversations
        or remark.at <= gone.until
        or _names_any(matters, remark.text, remark.at)
    )
    return LaterWord(
        text=None if is_withheld else remark.text,
        at=moment(remark.at),
        conversation=remark.source_conversation,
        event=remark.source_event,
        in_group=remark.in_group,
        disputes=remark.force >= Force.DENIES,
    )
