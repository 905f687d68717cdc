"""`pack`: a context package for an agent."""

from pathlib import Path
from typing import Annotated

import typer

import prebrief
from prebrief.cli.opening import loaded_settings
from prebrief.cli.options import AsJson, Budget, tokens
from prebrief.cli.output.context_view import receipt_table
from prebrief.cli.output.screen import note, progress, show
from prebrief.cli.output.terminal import counted, emit, verbatim
from prebrief.cli.pack_items import read_items
from prebrief.importers import ReadOptions
from prebrief.schemas.package import Package


def pack(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="JSON Lines of text with a tier or a kind; - is standard input.")
    ],
    purpose: Annotated[
        str, typer.Option(metavar="NAME", help="design, implementation, review, handoff, subagent, or your own.")
    ],
    budget: Budget = None,
    stage: Annotated[str | None, typer.Option(metavar="NAME", help="The workflow stage whose items go first.")] = None,
    summarise: Annotated[bool, typer.Option(help="Whether a model, if one is set, summarises long items.")] = True,
    window: Annotated[
        int | None,
        typer.Option(metavar="TOKENS", parser=tokens, help="In place of --budget: this, less the next three."),
    ] = None,
    system: Annotated[int, typer.Option(metavar="TOKENS", help="The system prompt.")] = 0,
    reply: Annotated[int, typer.Option(metavar="TOKENS", help="Kept for the reply.")] = 0,
    tools: Annotated[int, typer.Option(metavar="TOKENS", help="Tool definitions.")] = 0,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="If not Unicode or Windows-1252.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="ORDER", help="dmy, mdy or ymd, for 03/04/24.")] = None,
    as_json: AsJson = False,
) -> None:
    """Pack items into one text for an agent, within a budget. Needs no database."""
    settings, items = loaded_settings(), read_items(file, ReadOptions(encoding=encoding, date_order=date_order))
    with progress("Packing"):
        package = prebrief.pack(
            items,
            purpose=purpose,
            budget=budget,
            window=window,
            system=system,
            reply=reply,
            tools=tools,
            stage=stage,
            summarise=summarise,
            settings=settings,
        )
    print_package(package, as_json)


def print_package(package: Package, as_json: bool) -> None:
    """The text alone goes to standard output, so that it can be piped to an agent."""
    if as_json:
        emit(package)
        return
    verbatim(f"{package.text}\n")
    whole = len(package.receipt) - len(package.left_out)
    size = f"{package.tokens:,} of {package.budget:,} tokens"
    note(f"{size}; {whole:,} of {counted(len(package.receipt), 'item')} in full.")
    if package.left_out:
        show(receipt_table(package.left_out), stderr=True)
