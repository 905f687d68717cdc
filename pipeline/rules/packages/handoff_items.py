"""A handoff's items. Tier 1 is never cut, so it takes only the newest notes that fit, and tier 2 the rest."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import zip_longest

from prebrief.pipeline.rules.packages.handoff_notes import Note, Notes
from prebrief.pipeline.rules.packages.pack import escape
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.schemas.base import Json
from prebrief.schemas.package import PackItem, plain_name

ESSENTIAL_SHARE = 0.7
_ORDER = (
    "position",
    "pending_work",
    "blockers",
    "decisions",
    "constraints",
    "verification",
    "regenerate",
    "learnings",
    "progress",
)
_SUPPORTING = ("learnings", "progress")
_STATE_KINDS = {
    "pending_work": "goal goals task tasks todo todos pending pending_work next next_steps active_issues issues",
    "blockers": "blocker blockers",
    "decisions": "decision decisions",
    "constraints": "constraint constraints",
    "verification": "verify verification how_to_verify acceptance_criteria tests",
    "learnings": "learning learnings",
}
_KIND_OF_KEY = {key: kind for kind, keys in _STATE_KINDS.items() for key in keys.split()}
_PART_TOKENS = 14
_MOST_CALLS = 12


def items_of(notes: Notes, state: Json, room: int, counter: TokenCounter, zone: tzinfo) -> list[PackItem]:
    """`room` is the tokens of the whole package."""
    longest = max(40, min(room // 10, 600))
    drafts: dict[str, list[PackItem]] = {kind: [] for kind in _ORDER}

    def add(kind: str, text: str, source: str) -> None:
        drafts[kind].append(PackItem(text=escape(shorten(text, longest, counter)), kind=kind, source=source[:200]))

    def add_notes(kind: str, listed: Iterable[Note | None], remark: str = "") -> None:
        for note in filter(None, listed):
            day = datetime.fromtimestamp(note.at, zone).date()
            add(kind, note.text, f"#{note.seq} {note.who}, {day}{remark}")

    for kind, listed in notes.by_kind.items():
        add_notes(kind, listed)
    answered = None if notes.unanswered else notes.last_request
    if notes.opening not in (answered, *notes.unanswered):
        add_notes("position", [notes.opening], ", the opening request")
    add_notes("position", [answered], ", the last request")
    add_notes("position", [notes.last_reply], ", the last reply")
    add_notes("pending_work", notes.open_calls.values(), ", a call with no result yet")
    add_notes("pending_work", notes.unanswered, ", not answered yet")
    for kind, text in _state(state):
        add(kind, text, "application state")
    if notes.calls:
        add("regenerate", _to_regenerate(notes), "tool results")

    essential = _essential([drafts[kind] for kind in _ORDER if kind not in _SUPPORTING], room, counter)
    listed_items = [item for kind in _ORDER for item in drafts[kind]]
    return [item.model_copy(update={"tier": 1 if id(item) in essential else 2}) for item in listed_items]


def _essential(kinds: Sequence[Sequence[PackItem]], room: int, counter: TokenCounter) -> set[int]:
    """The newest of each kind in turn, so that a hundred decisions leave room for the one blocker."""
    left = int(room * ESSENTIAL_SHARE) - _PART_TOKENS * sum(map(bool, kinds))
    chosen = set()
    for item in filter(None, (item for row in zip_longest(*map(reversed, kinds)) for item in row)):
        tokens = counter.text(f"[{item.source}]\n{item.text}\n\n")
        if tokens <= left:
            chosen.add(id(item))
            left -= tokens
    return chosen


def _state(state: Json) -> Iterator[tuple[str, str]]:
    texts: dict[str, list[str]] = {}
    for key, value in state.items():
        if value not in (None, "", [], {}):
            listed = value if isinstance(value, list) else [value]
            shown = "; ".join(
                each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in listed
            )
            texts.setdefault(_KIND_OF_KEY.get(plain_name(key), "position"), []).append(f"{key}: {shown}")
    return ((kind, "\n".join(lines)) for kind, lines in texts.items())


def _to_regenerate(notes: Notes) -> str:
    calls = list(dict.fromkeys(call.text for call in reversed(notes.calls)))[:_MOST_CALLS]
    listed = "\n".join(f"- {sentences.one_line(call)}" for call in calls)
    return f"Left out, as they may be stale ({notes.results}). Repeat only calls that change nothing:\n{listed}"
