"""Sections from the tools of an MCP server. A turn can be built twice, so only those safe to repeat are called."""

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import orjson
from pydantic import Field, model_validator

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.templates import Address, CallingOptions, Known, UnsetError, Variable, filled, secret
from prebrief.schemas.base import Json, Model, storable
from prebrief.schemas.context import ReceiptRow
from prebrief.schemas.decision import Catalogue, Offer
from prebrief.schemas.errors import PrebriefError, SettingsError
from prebrief.schemas.section import Item, Section

if TYPE_CHECKING:
    from mcp.types import CallToolResult

# Time is left to hand in the calls that did answer.
_SHARE_OF_TIMEOUT = 0.9
_LONGEST_CAUSE = 200


class CallError(PrebriefError):
    """No call of a turn succeeded."""


class _Tool(Model):
    arguments: Annotated[Json, Known] = Field(default_factory=dict)
    description: str = Field("", description="What it knows. The focused strategy chooses it by this.")


class _Options(CallingOptions):
    url: Address | None = None
    command: tuple[str, ...] = Field((), description="A program and its arguments. No shell reads them.")
    folder: Path | None = Field(None, description="Where the program runs.")
    env: tuple[Variable, ...] = Field((), description="The variables that the program is given.")
    safe_to_repeat: dict[str, _Tool] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError('give either "url" or "command"')
        if "{" in (self.url or ""):
            raise ValueError('"url" takes no placeholders. Put them in the arguments of a tool')
        if (self.env or self.folder) if self.url else (self.token_env or self.headers_env):
            raise ValueError('"env" and "folder" go with "command"; "token_env" and "headers_env" go with "url"')
        return self


class McpClient(Provider):
    name = "mcp"
    waits_on_io = True

    def __init__(self, **options: Any) -> None:
        self.settings = settings = _Options(**options)
        try:
            from prebrief.pipeline.providers.mcp_connection import Server, connection_to
        except ImportError:
            raise SettingsError('it needs the MCP SDK. Run: pip install "prebrief[mcp]"') from None
        secrets = settings.secret_headers() | {variable: secret(variable) for variable in settings.env}
        folder = str(settings.folder) if settings.folder else None
        self.connection = connection_to(Server(settings.url, settings.command, folder, tuple(secrets.items())))

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        for tool, own in self.settings.safe_to_repeat.items():
            catalogue.tools.append(Offer(self.name, tool, own.description or self.description))

    def cache_key(self, turn: Turn) -> Hashable:
        return orjson.dumps(self._calls(turn))

    def build(self, turn: Turn) -> Section:
        calls = self._calls(turn)
        items, failed = [], {}
        outcomes = self.connection.call_all(calls, self.timeout * _SHARE_OF_TIMEOUT)
        for (tool, _), outcome in zip(calls, outcomes, strict=True):
            text = f"{type(outcome).__name__}: {outcome}" if isinstance(outcome, BaseException) else _text_of(outcome)
            if isinstance(outcome, BaseException) or outcome.is_error:
                failed[tool] = storable(text[:_LONGEST_CAUSE])
            elif len(text.encode(errors="replace")) > self.settings.max_bytes:
                failed[tool] = f"its result is over max_bytes, which is {self.settings.max_bytes:,}"
            else:
                items.append(Item(text=text, source=tool, heading=tool, reason="the tool gave it"))
        if failed and not items:
            raise CallError("; ".join(f"{tool}: {cause}" for tool, cause in failed.items()))
        rows = [
            ReceiptRow(section=self.name, source=tool, tokens=0, outcome="missing", reason=cause)
            for tool, cause in failed.items()
        ]
        degraded = {"degraded": [f"{self.name}.{tool}" for tool in failed]} if failed else {}
        return Section(items=items, left_out=rows, data=degraded)

    def _calls(self, turn: Turn) -> list[tuple[str, Json]]:
        """Only ever drawn from the allow-list, whatever a decision says."""
        queries: dict[str, str | None] = dict.fromkeys(self.settings.safe_to_repeat)
        if turn.plan.decision is not None:
            queries = {
                call["tool"]: call["query"] for call in turn.plan.decision["calls"] if call["provider"] == self.name
            }
        calls = []
        for name, tool in self.settings.safe_to_repeat.items():
            if name in queries and not self.settings.is_private(tool.arguments, turn):
                with suppress(UnsetError):
                    calls.append((name, filled(tool.arguments, turn, query=queries[name])))
        return calls


def _text_of(result: "CallToolResult") -> str:
    texts = [getattr(getattr(block, "resource", block), "text", "") for block in result.content]
    if any(texts) or result.structured_content is None:
        return "\n".join(filter(None, texts))
    return orjson.dumps(result.structured_content).decode()
