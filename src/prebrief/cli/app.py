"""Every command, under its heading in the help. A command's module is imported only when the command is named."""

from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from prebrief import __version__

_HEADINGS = {
    ("Try it", "start"): (
        ("demo", "See it work on a bundled conversation."),
        ("chat", "Talk to your model in the terminal."),
        ("doctor", "Check settings, database, Redis, vocabulary and model."),
    ),
    ("Bring messages in", "load"): (
        ("import", "Store chat history and build its memory."),
        ("run", "Build a context for each message of recorded traffic."),
        ("preview", "Show the context that a next message would get."),
        ("send", "Commit live events for the workers."),
    ),
    ("Take back", "take_back"): (
        ("edit", "Change the text that later turns read of a message."),
        ("rewind", "Set aside a message and all that followed it."),
        ("regenerate", "Set the last reply aside, and answer again."),
        ("cancel", "Stop an open turn."),
    ),
    ("Look", "look"): (
        ("conversations", "List the conversations, with their users."),
        ("turns", "List the stored contexts."),
        ("show", "Explain one turn: what was kept and cut, and why."),
        ("replay", "Verify past turns, or try them under another policy."),
        ("export", "Print all events, in the form that import reads."),
    ),
    ("Memory", "memory"): (
        ("facts", "List, add, pin, correct and forget a user's facts."),
        ("profile", "Show or set a user's name and time zone."),
        ("state", "Show or change a conversation's state."),
        ("recall", "Search a conversation."),
    ),
    ("For agents", "agents"): (
        ("pack", "Pack items into one text within a budget."),
        ("result", "Read part of a tool result by its handle."),
        ("handoff", "Pack a conversation for another agent to carry on."),
        ("mcp", "Run the MCP server on standard input and output."),
    ),
    ("Operate", "operate"): (
        ("worker", "Run a node: Celery workers and a dispatcher."),
        ("serve", "Serve the HTTP API and the inspector."),
        ("assistants", "Store, list, compare and roll back assistants."),
        ("migrate", "Bring the database to this version's schema."),
        ("keys", "Make, list and revoke API keys."),
        ("status", "Show the backlog, dead letters and live workers."),
        ("dead", "List, retry and drop dead letters."),
        ("rebuild", "Make derived data anew from the log."),
        ("erase", "Remove all that is held about a user, a conversation, a message or a tenant."),
    ),
}
_PLACES = {name: folder for (_, folder), rows in _HEADINGS.items() for name, _ in rows}


class Commands(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        # Typer reads these names when it suggests one for a typing slip.
        attributes["commands"] = dict.fromkeys(_PLACES)
        super().__init__(**attributes)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _PLACES:
            return None
        name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name
        module = import_module(f"prebrief.cli.commands.{_PLACES[cmd_name]}.{name}")
        found, holder = getattr(module, name), _plain_typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name, no_args_is_help=True)
        else:
            holder.command(cmd_name)(found)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _PLACES))
        for (heading, _), rows in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in rows])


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
