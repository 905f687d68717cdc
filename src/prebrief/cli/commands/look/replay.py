"""`replay`: verify past turns, try them under other settings, or publish them again."""

from pathlib import Path
from typing import Annotated

import typer

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Since, Tenant, Until
from prebrief.cli.output import screen
from prebrief.cli.output.difference_view import show_difference
from prebrief.cli.output.screen import say
from prebrief.cli.output.terminal import counted, emit
from prebrief.client.operations import Which
from prebrief.config import load_settings
from prebrief.pipeline.adapters.bus import stream_name
from prebrief.schemas.errors import InputError
from prebrief.schemas.reports import Verified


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
        show_difference(difference)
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
