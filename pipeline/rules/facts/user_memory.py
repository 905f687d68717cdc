"""What a user's edits add up to: facts with the last word on each, what is forgotten, profile and verbosity."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prebrief.pipeline.rules.facts.changes import (
    NEWEST,
    Force,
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
from prebrief.pipeline.rules.facts.log import Log
from prebrief.pipeline.rules.facts.naming import stems, stems_said
from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.base import moment
from prebrief.schemas.context import Verbosity
from prebrief.schemas.fact import Fact, LaterWord, Profile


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


def add_up(log: Log) -> UserMemory:
    group = log.view.group
    facts = sorted(log.facts.values(), key=log.place_of)
    visible = [fact for fact in facts if group is None or fact.shared or fact.source_conversation == group]
    echoes = _echoes(visible, log)
    ids = {fact: at for fact, (at, _) in log.forgotten.items()}
    ids |= {echo: ids[kept.id] for echo, kept in echoes.items() if kept.id in ids}
    gone = forgotten_of(log.facts, ids, log.requests, log.places)
    standing, past = _compete([fact for fact in visible if fact.id not in echoes], log)
    standing = [fact for fact in standing if fact.id not in gone.facts]
    matters = tuple((words, at) for matter, at in gone.matters if (words := stems(matter)))

    aimed = _aimed_at_newest(log, visible)
    said_again = {kept.id: log.places[echo] for echo, kept in echoes.items()}
    current = []
    for fact in standing:
        update: dict[str, object] = {"pinned": log.pins[fact.id]} if fact.id in log.pins else {}
        about, since = aim_at(fact.key or fact.id), said_again.get(fact.id) or log.place_of(fact)
        lists = [*(log.remarks.get((about, force), []) for force in Force), *([each] for each in aimed.get(about, ()))]
        if any(lists):
            update["later"] = tuple(_as_said(each, gone, matters) for each in _last_words(lists, since, fact))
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


def _echoes(facts: Sequence[Fact], log: Log) -> dict[str, Fact]:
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


def _compete(facts: Sequence[Fact], log: Log) -> tuple[list[Fact], list[tuple[Fact, Fact]]]:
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


def _aimed_at_newest(log: Log, facts: Sequence[Fact]) -> dict[str, list[tuple[Place, Remark]]]:
    learned = [fact for fact in facts if fact.source_event]
    aimed: dict[str, list[tuple[Place, Remark]]] = {}
    for place, remark in (each for force in Force for each in log.remarks.get((NEWEST, force), ())):
        end = bisect_left(learned, place, key=log.place_of)
        for fact in learned[max(0, end - MOST_FINDINGS) : end]:
            if source_of(fact) == source_of(learned[end - 1]):
                aimed.setdefault(aim_at(fact.key or fact.id), []).append((place, remark))
    return aimed


def _last_words(lists: Sequence[Sequence[tuple[Place, Remark]]], since: Place, fact: Fact) -> list[Remark]:
    """The last, and the last of the most forceful, so that a passing mention does not hide a correction.

    Each list is of one force, and in order.
    """
    ends = [next((each for each in reversed(own) if source_of(each[1]) != source_of(fact)), None) for own in lists]
    if not (later := [each for each in ends if each and each[0] > since]):
        return []
    (_, last), (_, strongest) = max(later), max(later, key=lambda each: (each[1].force, each[0]))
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
