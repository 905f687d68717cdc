"""What differs between two contexts, as their receipts tell it."""

from collections import Counter
from collections.abc import Iterable

from prebrief.pipeline.rules.request.receipt import IN_REQUEST
from prebrief.schemas.context import Context
from prebrief.schemas.reports import TurnChange

_Key = tuple[str, str | int]
_RUNS = ("history", "tool rounds", "message")
_MOST_NAMED = 20


def tokens_by_section(context: Context) -> Counter[str]:
    sections: Counter[str] = Counter()
    for row in context.receipt:
        if row.outcome in IN_REQUEST and row.tokens:
            sections[row.section] += row.tokens
    return sections


def compare(old: Context, new: Context) -> tuple[TurnChange, Counter[str], Counter[str]]:
    """Also returns how many items entered, and how many left, in each section."""
    before, after = _contents(old), _contents(new)
    entered, left = [key for key in after if key not in before], [key for key in before if key not in after]
    moved = sum(
        abs(after.get(key, 0) - before.get(key, 0)) for key in before | after if not _is_same(key, before, after)
    )
    change = TurnChange(
        turn=new.turn,
        conversation=new.conversation,
        tokens_before=old.tokens,
        tokens_after=new.tokens,
        entered=_names(entered),
        left=_names(left),
        tokens_moved=round(moved),
    )
    return change, Counter(section for section, _ in entered), Counter(section for section, _ in left)


def _is_same(key: _Key, before: dict[_Key, float], after: dict[_Key, float]) -> bool:
    """A run's tokens are shared out evenly, so one message's share says nothing about a change in it."""
    return isinstance(key[1], int) and key in before and key in after


def _contents(context: Context) -> dict[_Key, float]:
    contents: dict[_Key, float] = {}
    for row in context.receipt:
        if row.outcome not in IN_REQUEST or row.section in ("framing", "decision"):
            continue
        if row.first_seq is not None and row.last_seq is not None and row.section != "attachments":
            seqs = range(row.first_seq, row.last_seq + 1)
            section = "history" if row.section in _RUNS else row.section
            contents |= {(section, seq): row.tokens / len(seqs) for seq in seqs}
        else:
            contents[row.section, "" if row.section == "summary" else row.source] = row.tokens
    return contents


def _names(keys: Iterable[_Key]) -> list[str]:
    runs: list[tuple[str, str | int, str | int]] = []
    for section, source in keys:
        if runs and isinstance(source, int) and (runs[-1][0], runs[-1][2]) == (section, source - 1):
            runs[-1] = (section, runs[-1][1], source)
        else:
            runs.append((section, source, source))
    names = [
        f"{section} {first}".strip() if isinstance(first, str) else f"{section} #{first}" + f"-{last}" * (last != first)
        for section, first, last in runs
    ]
    return names if len(names) <= _MOST_NAMED else [*names[:_MOST_NAMED], f"and {len(names) - _MOST_NAMED} more"]
