"""Every command, under its name and its heading in the help."""

from collections.abc import Callable
from typing import Annotated

import typer

from prebrief.cli import importing, looking, replaying, serving, traffic
from prebrief.cli.entry import Commands

_HEADINGS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Bring messages in": {
        "import": importing.import_files,
        "run": traffic.run,
        "preview": traffic.preview,
        "send": traffic.send,
    },
    "Look": {
        "conversations": looking.conversations,
        "turns": looking.turns,
        "show": looking.show,
        "replay": replaying.replay,
        "export": looking.export,
    },
    "Operate": {"worker": serving.worker, "serve": serving.serve, "mcp": serving.mcp},
}

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"prebrief {version('prebrief')}")
        raise typer.Exit


@app.callback()
def _prebrief(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn each chat message into the request that an LLM should see: within budget, with memory, and explained.

    Start with `prebrief demo`. Settings come from prebrief.toml and the PREBRIEF_ variables.
    """


for _heading, _commands in _HEADINGS.items():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_heading, no_args_is_help=True)
        else:
            app.command(_name, rich_help_panel=_heading)(_command)
