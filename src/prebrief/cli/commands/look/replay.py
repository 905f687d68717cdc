"""`replay`: verify past turns, try them under other settings, or publish them again."""

from pathlib import Path
from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Since, Tenant, Until
from prebrief.cli.output import screen
from prebrief.cli.output.screen import say, show, table
from prebrief.cli.output.terminal import counted, emit, one_line
from prebrief.client.operations import Which
from prebrief.config import load_settings
from prebrief.pipeline.adapters.bus import stream_name
from prebrief.schemas.errors import InputError
from prebrief.schemas.reports import Difference, TurnChange, Verified

_NAMED_ITEMS = 3


def replay(
    verify: Annotated[
        bool, typer.Option("--verify", help="Build each again from the log; exit 1 on a fault, or with no turns.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Report what an upgrade, or --config, changes.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Put the contexts on the replay stream.")] = False,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="Settings whose policy to try.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many changed turns --diff lists.")] = 10,
    conversation: OnlyConversation = None,
    turn: Annotated[str | None, typer.Option("--turn", metavar="ID", help="Only this turn.")] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Verify past turns, compare them under another policy, or publish them again. Calls no model."""
    if verify + diff + publish != 1:
        raise InputError("Choose one of --verify, --diff and --publish.")
    if verify and config is not None:
        raise InputError("--verify uses each turn's own policy. To try another, use --config FILE --diff.")
    policy = None if config is None else load_settings(config).policy
    with opened_if_there(tenant) as client, screen.progress("Replaying") as advance:
        which: Which = {"conversation": conversation, "turn": turn, "since": since, "until": until}
        which["progress"] = lambda done: advance(done, None)
        verified = client.replay.verify(**which) if verify else None
        difference = client.replay.diff(policy, top=top, **which) if diff else None
        published = client.replay.publish(policy, **which) if publish else 0

    if as_json:
        emit(verified or difference or {"published": published})
    elif verified:
        _show_verified(verified)
    elif difference:
        _show_difference(difference)
    else:
        screen.say(f"Published {counted(published, 'context')} to the stream {stream_name(tenant, 'replay')}.")
    if verified and not verified.ok:
        if not verified.differed:
            why = "their requests have expired or were erased" if verified.skipped else "there is none to choose"
            screen.note(f"No turn was verified: {why}.", "red")
        raise typer.Exit(1)


def _show_verified(verified: Verified) -> None:
    line = f"Matched {verified.matched:,}, differed {verified.differed:,}, skipped {verified.skipped:,}"
    say(f"{line}{' (expired or erased)' if verified.skipped else ''}.", "" if verified.ok else "red")
    for turn in verified.differing:
        say(f"  {turn}")
    if verified.other_version:
        changed = counted(verified.other_version, "turn")
        say(f"This version changes {changed} that another built. `prebrief replay --diff` shows how.", "yellow")
    for turn in verified.other_differing:
        say(f"  {turn}")


def _show_difference(difference: Difference) -> None:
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
