"""A context as the pages show it: its receipt by section, its request, and how it differs from another."""

from collections import Counter
from typing import NamedTuple

from prebrief.client.inspection import Case, Inspection
from prebrief.pipeline.rules.explain.changes import tokens_by_section
from prebrief.pipeline.rules.explain.request import Passage, passages_of, repeated_share
from prebrief.pipeline.rules.request.receipt import IN_REQUEST
from prebrief.schemas.context import Context, ReceiptRow

# In the order of a request. A provider's own section comes after the facts.
_TITLES = {
    "tools": "Tools",
    "persona": "Persona and rules",
    "summary": "Summary",
    "history": "Recent messages",
    "facts": "Facts",
    "recalled": "Recalled messages",
    "": "",
    "message": "New message",
    "attachments": "Attachments",
    "tool rounds": "Tool rounds",
    "earlier_steps": "Earlier tool calls",
    "decision": "First pass",
    "time": "Time",
    "verbosity": "Length of the reply",
    "framing": "Tags and margin",
}
_PLACES = {name: place for place, name in enumerate(_TITLES)}
_SMALL = ("time", "verbosity", "framing", "decision")
_OTHER_COLOURS = 3
_MOST_QUOTED = 300
_QUOTE_LENGTH = 300


class Item(NamedTuple):
    row: ReceiptRow
    text: str | None


class Section(NamedTuple):
    title: str
    colour: str
    tokens: int
    x: float
    width: float
    """Both in percent of the bar."""
    items: list[Item]

    @property
    def outcomes(self) -> dict[str, int]:
        return Counter(item.row.outcome for item in self.items)


class Resized(NamedTuple):
    title: str
    colour: str
    before: int
    after: int


class Moved(NamedTuple):
    title: str
    colour: str
    what: str


class Difference(NamedTuple):
    sections: list[Resized]
    entered: list[Moved]
    left: list[Moved]
    moved: list[Moved]
    repeated: float | None


class Marked(NamedTuple):
    role: str
    runs: list[tuple[str, bool]]
    """Each text, and whether the other request lacks it."""


def sections_of(inspection: Inspection, case: Case, scale: int | None = None) -> list[Section]:
    """`scale` is the number of tokens that fills the bar; by default, the budget."""
    context, texts = case.context, _texts(inspection, case)
    tokens, grouped = tokens_by_section(context), dict[str, list[Item]]()
    for row in sorted(context.receipt, key=lambda row: _place(row.section)):
        is_one = row.first_seq is not None and row.first_seq == row.last_seq and row.section != "attachments"
        text = texts.get(row.first_seq if is_one and row.first_seq else row.source)
        grouped.setdefault(row.section, []).append(Item(row, text))
    sections, used, scale = [], 0, scale or context.budget
    for name, items in grouped.items():
        x, width = (round(100 * value / scale, 3) for value in (used, tokens[name]))
        sections.append(Section(_title(name), _colour(name), tokens[name], x, width, items))
        used += tokens[name]
    return sections


def difference(inspection: Inspection, old: Case, new: Case) -> Difference:
    before, after = tokens_by_section(old.context), tokens_by_section(new.context)
    was, now = _contents(old.context), _contents(new.context)
    singles = [key for key in was.keys() | now.keys() if isinstance(key, int) and was.get(key) != now.get(key)]
    quoted = inspection.openings_at(old.plan.conversation, sorted(singles)[-_MOST_QUOTED:], _QUOTE_LENGTH)
    texts = _texts(inspection, old) | _texts(inspection, new) | {seq: each.text for seq, each in quoted.items()}
    moved = {key: section for key, section in now.items() if was.get(key, section) != section}
    has_both = not old.context.expired and not new.context.expired
    return Difference(
        [
            Resized(_title(name), _colour(name), before[name], after[name])
            for name in sorted(before | after, key=_place)
        ],
        [*_named({key: now[key] for key in now if key not in was}, texts), *(_own_lines(new, old) if has_both else ())],
        [*_named({key: was[key] for key in was if key not in now}, texts), *(_own_lines(old, new) if has_both else ())],
        [each._replace(title=f"Now among the {each.title.lower()}:") for each in _named(moved, texts)],
        repeated_share(old.context.request, new.context.request) if has_both else None,
    )


def _contents(context: Context) -> dict[str | int, str]:
    """The section of each thing in the request. A message is one thing, whether it is recent or recalled."""
    found: dict[str | int, str] = {}
    for row in (row for row in context.receipt if row.outcome in IN_REQUEST and row.section not in _SMALL):
        if row.first_seq and row.last_seq and row.section != "attachments":
            section = "recalled" if row.section == "recalled" else "history"
            found |= dict.fromkeys(range(row.first_seq, row.last_seq + 1), section)
        else:
            found["the summary" if row.section == "summary" else row.source] = row.section
    return found


def _named(things: dict[str | int, str], texts: dict[str | int, str]) -> list[Moved]:
    runs: list[tuple[str, list[str | int]]] = []
    for key, section in things.items():
        if (
            section == "history"
            and isinstance(key, int)
            and runs
            and runs[-1][0] == section
            and runs[-1][1][-1] == key - 1
        ):
            runs[-1][1].append(key)
        else:
            runs.append((section, [key]))

    def words(keys: list[str | int]) -> str:
        if len(keys) > 1:
            return f"{len(keys):,} messages, #{keys[0]} to #{keys[-1]}"
        return f"#{keys[0]} {texts.get(keys[0], '')}" if isinstance(keys[0], int) else texts.get(keys[0], keys[0])

    return [Moved(_title(section), _colour(section), words(keys)) for section, keys in runs]


def _own_lines(case: Case, other: Case) -> list[Moved]:
    """A receipt has one row for the whole summary, so its lines are compared in the requests."""
    seqs = sorted(case.evidence.summary.lines.keys() - other.evidence.summary.lines.keys())
    named = f"line{'s' * (len(seqs) > 1)} " + ", ".join(f"#{seq}" for seq in seqs)
    return [Moved("Summary", "summary", named if len(seqs) <= 4 else f"{len(seqs):,} lines")] if seqs else []


def request_of(context: Context, other: Context | None = None) -> list[Marked]:
    """With another context, the lines that it lacks are marked."""
    passages = passages_of(context.request)
    if other is None or other.expired:
        return [Marked(role, [(text, False)]) for role, text in passages]
    known = {line for passage in passages_of(other.request) for line in passage.text.splitlines()}
    return [_marked(passage, known) for passage in passages]


def _marked(passage: Passage, known: set[str]) -> Marked:
    runs: list[tuple[list[str], bool]] = []
    for line in passage.text.splitlines(keepends=True):
        is_new = line.splitlines()[0] not in known
        if not runs or runs[-1][1] != is_new:
            runs.append(([], is_new))
        runs[-1][0].append(line)
    return Marked(passage.role, [("".join(lines), is_new) for lines, is_new in runs])


def _texts(inspection: Inspection, case: Case) -> dict[str | int, str]:
    """What the rows are about: messages by their seq, and facts by their source."""
    seqs = [row.first_seq for row in case.context.receipt if row.first_seq and row.first_seq == row.last_seq]
    quoted = inspection.openings_at(case.plan.conversation, seqs[:_MOST_QUOTED], _QUOTE_LENGTH)
    own = case.turn.new if case.turn else []
    texts: dict[str | int, str] = {message.seq: message.text for message in (*quoted.values(), *own)}
    texts.update((_fact_texts(case) | inspection.quoted_elsewhere(case, _QUOTE_LENGTH)).items())
    return texts


def _fact_texts(case: Case) -> dict[str, str]:
    return {f"fact {fact.id}": fact.text for fact, _ in case.facts}


def _place(section: str) -> int:
    return _PLACES.get(section, _PLACES[""])


def _title(section: str) -> str:
    return _TITLES.get(section, section)


def _colour(section: str) -> str:
    if section in _SMALL or not section:
        return "small"
    if section in _TITLES and section != "earlier_steps":
        return section.replace(" ", "-")
    return f"other-{sum(map(ord, section)) % _OTHER_COLOURS}"
