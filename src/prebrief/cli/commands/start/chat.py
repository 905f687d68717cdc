"""`chat`: talk to the model in the terminal, through the whole pipeline."""

import sys
from contextlib import ExitStack, suppress
from itertools import chain, islice
from typing import Annotated

import typer

from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output import context_view, screen
from prebrief.cli.output.context_view import contents
from prebrief.cli.output.terminal import emit, one_line
from prebrief.client import Client
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError, SettingsError, TurnError
from prebrief.schemas.reports import Reply

# Whoever leaves should not wait for a slow model. The next chat takes the turn up again.
_DRAIN_SECONDS = 2
_HELP = "/show explains the last context, /request prints it, and /quit or Ctrl-D leaves."


def chat(
    conversation: Annotated[
        str, typer.Option("--conversation", metavar="NAME", help="A stored one is carried on.")
    ] = "terminal",
    user: Annotated[
        str | None, typer.Option("--user", metavar="NAME", help="Whose facts to use. By default, the conversation's.")
    ] = None,
    assistant: Annotated[
        str | None, typer.Option("--assistant", "--to", metavar="NAME", help="Who answers. By default, as before.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
) -> None:
    """Talk to your model in the terminal. The conversation is stored, and remembered next time."""
    settings = loaded_settings()
    if not (settings.llm.model or (assistant and settings.models)):
        raise SettingsError(
            'Chat needs a model. In prebrief.toml, add [llm] with model = "...", and base_url if local.'
        )
    # With no model at the top level, the assistant's own way of replying stands.
    reply = {"reply": "llm"} if settings.llm.model else {}
    settings = loaded_settings("warning", worker={"drain_seconds": _DRAIN_SECONDS}, **reply)
    with ExitStack() as stack:
        client = stack.enter_context(opened(tenant, settings))
        # A running node claims every conversation, so a second one with other settings would race it.
        is_alone = not client.status().workers
        with screen.progress("Starting"):
            if is_alone:
                stack.enter_context(client.workers(conversation=conversation))
        session = _Session(client, conversation, {"user": user, "assistant": assistant}, as_json)
        if sys.stdin.isatty():
            screen.note(f'Talking to {assistant or "the assistant"} in conversation "{conversation}". {_HELP}')
        session.run()
    if session.has_failed and not sys.stdin.isatty():
        raise typer.Exit(1)


class _Session:
    def __init__(self, client: Client, conversation: str, fields: Json, as_json: bool) -> None:
        self._client, self._conversation, self._fields, self._as_json = client, conversation, fields, as_json
        self._last: Context | None = None
        self.has_failed = False

    def run(self) -> None:
        while (line := _read("you> ")) is not None and line.strip() != "/quit":
            if line.strip() in ("/show", "/request", "/help"):
                self._explain(line.strip())
            elif line.strip():
                try:
                    self._converse(line)
                except (InputError, TurnError) as error:
                    self.has_failed = True
                    screen.note(f"Error: {error}", "red")

    def _converse(self, line: str) -> None:
        """Whoever is at the keyboard stands in for the application's tools."""
        reply = self._ask([{"text": line} | self._fields])
        while reply.tool_calls:
            results = []
            for call in reply.tool_calls:
                function = call["function"]
                result = _read(f"result of {one_line(function['name'])}({one_line(function['arguments'])})> ")
                if result is None:
                    return
                results.append({"role": "tool", "tool_call_id": call["id"], "text": result})
            reply = self._ask(results)

    def _ask(self, events: list[Json]) -> Reply:
        client, settings = self._client, self._client.settings
        longest = max(llm.timeout * (2 + llm.recall_rounds) for llm in (settings.llm, *settings.models.values()))
        accepted = client.send([event | {"conversation": self._conversation} for event in events])[-1]
        deltas = (each for each in client.stream_reply(accepted, timeout=longest) if each.text or each.restart)
        with screen.progress("Thinking"):
            first = list(islice(deltas, 1))
        if first and not self._as_json:
            screen.say_as_written((each.text, each.restart) for each in chain(first, deltas))
        reply = client.wait_for_reply(accepted, timeout=longest)
        # Read last, since an overflow or a fallback builds it again.
        self._last = context = client.wait_for_context(accepted)
        if reply is None:
            raise TurnError('The turn closed with no reply. It was cancelled, or its assistant needs reply = "llm".')
        if self._as_json:
            emit({"turn": context.turn, "tokens": context.tokens} | reply.model_dump(mode="json", exclude_none=True))
            return reply
        if reply.ending == "cut_off":
            screen.note("The reply was cut off by its token limit.", "yellow")
        screen.note(f"{context.tokens:,} of {context.budget:,} tokens: {contents(context)}")
        return reply

    def _explain(self, command: str) -> None:
        if command == "/help" or self._last is None:
            screen.note(_HELP if command == "/help" else "There is no context yet. Say something first.")
        elif self._as_json:
            emit(self._last)
        elif command == "/show":
            context_view.show_context(self._last)
        else:
            context_view.show_request(self._last)


def _read(prompt: str) -> str | None:
    """None at the end of the input. The prompt never goes into a pipe."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - importing it gives `input` editing and history
        try:
            return input(prompt)
        except EOFError:
            print()
            return None
    if sys.stdin.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.buffer.readline()
    return line.decode(errors="replace").lstrip("\ufeff").rstrip("\r\n") if line else None
