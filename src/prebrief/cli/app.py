"""Every command, under its heading in the help. A command's module is imported only when the command is named."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

_HEADINGS = {
    "Try it": (
        ("demo", "demonstrating:demo", "See it work on a bundled conversation."),
        ("chat", "chatting:chat", "Talk to your model in the terminal."),
        ("doctor", "doctor:doctor", "Check settings, database, Redis, vocabulary and model."),
    ),
    "Bring messages in": (
        ("import", "importing:import_files", "Store chat history and build its memory."),
        ("run", "traffic:run", "Build a context for each message of recorded traffic."),
        ("preview", "traffic:preview", "Show the context that a next message would get."),
        ("send", "traffic:send", "Commit live events for the workers."),
    ),
    "Look": (
        ("conversations", "looking:conversations", "List the conversations, with their users."),
        ("turns", "looking:turns", "List the stored contexts."),
        ("show", "looking:show", "Explain one turn: what was kept and cut, and why."),
        ("replay", "replaying:replay", "Verify past turns, or try them under another policy."),
        ("export", "looking:export", "Print all events, in the form that import reads."),
    ),
    "Memory": (
        ("facts", "facts:app", "List, add, pin, correct and forget a user's facts."),
        ("profile", "remembering:profile", "Show or set a user's name and time zone."),
        ("state", "remembering:state", "Show or change a conversation's state."),
        ("recall", "remembering:recall", "Search a conversation."),
    ),
    "For agents": (
        ("pack", "packing:pack", "Pack items into one text within a budget."),
        ("handoff", "packing:handoff", "Pack a conversation for another agent to carry on."),
        ("mcp", "serving:mcp", "Run the MCP server on standard input and output."),
    ),
    "Operate": (
        ("worker", "serving:worker", "Run a node: Celery workers and a dispatcher."),
        ("serve", "serving:serve", "Serve the HTTP API and the inspector."),
        ("keys", "keys:app", "Make, list and revoke API keys."),
        ("status", "operating:status", "Show the backlog, dead letters and live workers."),
        ("dead", "operating:dead", "List, retry and drop dead letters."),
        ("rebuild", "operating:rebuild", "Make derived data anew from the log."),
        ("erase", "operating:erase", "Remove all that is held about a user or a conversation."),
    ),
}
_PLACES = {name: place for rows in _HEADINGS.values() for name, place, _ in rows}


class Commands(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        # Typer reads these names when it suggests one for a typing slip.
        attributes["commands"] = dict.fromkeys(_PLACES)
        super().__init__(**attributes)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _PLACES:
            return None
        module, _, attribute = _PLACES[cmd_name].partition(":")
        found, holder = getattr(import_module(f"prebrief.cli.{module}"), attribute), _plain_typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name, no_args_is_help=True)
        else:
            holder.command(cmd_name)(found)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _PLACES))
        for heading, rows in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, _, summary in rows])


def root(kind: type[Commands] = Commands) -> TyperGroup:
    app = _plain_typer(cls=kind, no_args_is_help=True)
    app.callback()(_prebrief)
    return typer.main.get_group(app)


def _plain_typer(**more: Any) -> typer.Typer:
    """Help drawn by Rich would double the time that it takes, and read "[llm]" as markup."""
    settings = {"help_option_names": ["--help", "-h"], "max_content_width": 110}
    return typer.Typer(rich_markup_mode=None, add_completion=False, context_settings=settings, **more)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from prebrief import __version__

        print(f"prebrief {__version__}")
        raise typer.Exit


def _prebrief(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn each chat message into the request that an LLM should see: within budget, with memory, and explained.

    Start with `prebrief demo`. Settings come from prebrief.toml and the PREBRIEF_ variables.
    """
