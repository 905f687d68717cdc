"""What past turns would have been under other settings, for people."""

from prebrief.cli.output.screen import say, show, table
from prebrief.cli.output.terminal import counted, one_line
from prebrief.schemas.reports import Difference, TurnChange

_NAMED_ITEMS = 3


def show_difference(difference: Difference) -> None:
    failed = f", and {difference.failed:,} would fail" if difference.failed else ""
    skipped = f" Skipped {difference.skipped:,} whose inputs have expired." if difference.skipped else ""
    say(f"{difference.changed:,} of {counted(difference.turns, 'turn')} would change{failed}.{skipped}", "bold")
    if difference.tokens_before:
        totals = {"all": (difference.tokens_before, difference.tokens_after)}
        entered = difference.entered | {"all": sum(difference.entered.values())}
        left = difference.left | {"all": sum(difference.left.values())}
        rows = (
            (one_line(name, 30), before, after, _change(before, after), entered.get(name, 0), left.get(name, 0))
            for name, (before, after) in (difference.sections | totals).items()
        )
        say()
        show(table(("section", ">tokens before", ">after", ">change", ">items in", ">items out"), rows))
    if difference.most_changed:
        say()
        changes = (
            (each.turn, each.tokens_before, "" if each.error else each.tokens_after, _moves(each))
            for each in difference.most_changed
        )
        show(table(("changed most", ">before", ">after", "~what moves"), changes))


def _change(before: int, after: int) -> str:
    return "" if before == after else f"{after / before - 1:+.1%}" if before else "new"


def _moves(change: TurnChange) -> str:
    if change.error:
        return f"fails: {one_line(change.error)}"
    lines = []
    for verb, items in (("in", change.entered), ("out", change.left)):
        more = f" and {len(items) - _NAMED_ITEMS:,} more" if len(items) > _NAMED_ITEMS else ""
        lines += [f"{verb}: {one_line(', '.join(items[:_NAMED_ITEMS]))}{more}"] if items else []
    return "\n".join(lines) or "the same items, in other words or sizes"
