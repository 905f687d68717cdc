"""`facts`: what is known about each user."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson, Tenant, User, moment
from prebrief.cli.output.screen import report, show_rows
from prebrief.cli.output.terminal import emit, one_line
from prebrief.schemas.fact import Fact

facts = typer.Typer(help="List, add, pin, correct and forget what is known about a user.")

FactId = Annotated[str, typer.Argument(metavar="ID", help="As `facts list` prints it.")]
Words = Annotated[str, typer.Argument(metavar="TEXT", help="The fact, as the model should read it.")]


@facts.command("list")
def list_facts(
    user: User,
    history: Annotated[bool, typer.Option("--history", help="Also those that were superseded.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """List a user's current facts, oldest first."""
    with opened_if_there(tenant) as client:
        _print(client.facts.list(user, history=history), as_json)


@facts.command()
def add(
    text: Words,
    user: User,
    importance: Annotated[float, typer.Option(metavar="0..1", help="Ranks facts that are equally relevant.")] = 0.7,
    category: Annotated[str | None, typer.Option(metavar="NAME", help="Any word, such as health.")] = None,
    key: Annotated[str | None, typer.Option(metavar="NAME", help="Supersedes older facts with this key.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Put it in every context.")] = False,
    shared: Annotated[bool, typer.Option("--shared", help="Let it into groups' contexts too.")] = False,
    at: Annotated[
        datetime | None, typer.Option(metavar="TIME", parser=moment, help="Since when it holds. By default, now.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Add a fact."""
    with opened(tenant) as client:
        fact = client.facts.add(
            user, text, importance=importance, category=category, key=key, pinned=pinned, shared=shared, at=at
        )
    _print([fact], as_json)


@facts.command()
def pin(fact: FactId, user: User, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Put a fact in every context."""
    with opened_if_there(tenant) as client:
        _print([client.facts.pin(user, fact)], as_json)


@facts.command()
def unpin(fact: FactId, user: User, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Let a fact compete for room again."""
    with opened_if_there(tenant) as client:
        _print([client.facts.pin(user, fact, pinned=False)], as_json)


@facts.command()
def correct(fact: FactId, text: Words, user: User, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Supersede a fact with new words. The old one stays as history."""
    with opened_if_there(tenant) as client:
        _print([client.facts.correct(user, fact, text)], as_json)


@facts.command()
def forget(fact: FactId, user: User, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Keep a fact out of all later contexts. Its message stays until it is erased."""
    with opened_if_there(tenant) as client:
        client.facts.forget(user, fact)
    report(f"Forgot {one_line(fact)}.", {"forgotten": fact}, as_json=as_json)


def _print(facts: Sequence[Fact], as_json: bool) -> None:
    if as_json:
        emit(*facts)
        return
    rows = [
        (fact.id, one_line(fact.text, 4000), one_line(fact.category, 20), f"{fact.importance:.2f}", _standing(fact))
        for fact in facts
    ]
    headings = ("id", "~fact", "category", ">importance", "~holds")
    show_rows(headings, rows, if_none="No facts. `prebrief conversations` lists the users.")


def _standing(fact: Fact) -> str:
    began = f"{fact.valid_from.astimezone():%Y-%m-%d}"
    span = f"{began} to {fact.valid_to.astimezone():%Y-%m-%d}" if fact.valid_to else f"since {began}"
    return ", ".join([span, *["pinned"] * fact.pinned, *["shared"] * fact.shared])
