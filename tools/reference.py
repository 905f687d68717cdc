"""Write the manual's reference pages from the code: python -m tools.reference"""

import inspect
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

import prebrief
from prebrief.api.app import create_app
from prebrief.api.exposition import _COUNTERS, _HISTOGRAMS, Metrics
from prebrief.cli.app import _PLACES, root
from prebrief.client.operator import Operator
from prebrief.schemas.attachment import Attachment
from prebrief.schemas.options import Options

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTE = "<!-- Written by `make docs` from the code. Do not edit. -->"

_SAME_KEYS = {"models.NAME": "llm", "assistants.NAME.policy": "policy", "policy.personas.NAME": "policy.persona"}
_LIMITS = {
    "Events": {
        "Bytes of a message, with its tool calls and `extra`": "schemas.event:MAX_EVENT_BYTES",
        "Tool calls in a message": "schemas.event:MAX_TOOL_CALLS",
        "Characters of a conversation's name, an id, a user or a speaker": "schemas.base:MAX_NAME_LENGTH",
        "Characters of a tenant's name": "schemas.base:MAX_TENANT_LENGTH",
        "Levels of nesting in `extra` or state": "schemas.base:MAX_JSON_DEPTH",
        "Bytes of `system`, of `tools`, and of a stored assistant": "schemas.options:MAX_OPTIONS_BYTES",
        "Bytes of `params`": "schemas.options:MAX_PARAMS_BYTES",
        "Bytes of `metadata`": "schemas.options:MAX_METADATA_BYTES",
        "Bytes of an attachment": "schemas.attachment:MAX_FILE_BYTES",
        "Bytes of a message's attachments": "schemas.attachment:MAX_MESSAGE_BYTES",
        "Attachments of a message": "schemas.attachment:MAX_ATTACHMENTS",
        "Characters of a caption": "schemas.attachment:MAX_CAPTION_LENGTH",
    },
    "The server": {
        "Values in a JSON body": "web.bodies:MOST_VALUES",
        "Fields in a body": "api.routing:_MOST_FIELDS",
        "Bytes of large bodies that are read at once; others wait": "api.gate:_LARGE_BODIES_AT_ONCE",
        "Bytes of a channel's webhook": "api.gate:_WEBHOOK_BYTES",
        "Wrong keys a second, from one address": "web.runtime:WRONG_KEYS_A_SECOND",
        "Items in a package": "api.routes.memory:_MOST_ITEMS",
        "Messages in a request to the gateway": "gateway.asking:MOST_MESSAGES",
        "Seconds that the gateway waits for a worker": "gateway.waiting:_UNCLAIMED_SECONDS",
        "Seconds of a model's stream": "pipeline.adapters.llm.transport:LONGEST_STREAM_SECONDS",
        "Newest messages that the inspector searches for exact words": "pipeline.store.inspection:SEARCHED",
    },
    "Files": {
        "Characters of one JSON record, such as a ChatGPT conversation": "importers.document:MAX_RECORD_CHARACTERS",
        "Bytes of text in a zip or gzip, unpacked": "importers.sources:MAX_UNPACKED_BYTES",
        "Bytes of a file of traces": "importers.traces:MAX_TRACE_BYTES",
        "Documents in a provider's folder": "pipeline.providers.folder:MAX_FILES",
        "Bytes of one such document": "pipeline.providers.folder:MAX_FILE_BYTES",
    },
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = (
        [" ".join(cell.split()).replace("|", "or") for cell in row] for row in (header, ["---"] * len(header), *rows)
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _within(annotation: Any) -> Iterator[Any]:
    annotation = getattr(annotation, "__value__", annotation)
    yield annotation
    for inner in get_args(annotation):
        yield from _within(inner)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    return next((each for each in _within(annotation) if isinstance(each, type) and issubclass(each, BaseModel)), None)


def fields(model: type[BaseModel], *, with_defaults: bool = True) -> str:
    rows = []
    for name, field in model.model_fields.items():
        if _model_in(field.annotation) and not field.description:
            continue
        words = [word for each in _within(field.annotation) if get_origin(each) is Literal for word in get_args(each)]
        choices = f"Values: {', '.join(f'`{json.dumps(word)}`' for word in words)}. " if words else ""
        default = "required" if field.is_required() else field.get_default(call_default_factory=True)
        shown = "" if default in (None, (), {}, [], "") else f"`{json.dumps(default, default=str)}`"
        own = ["required" if field.is_required() else shown] * with_defaults
        rows.append([f"`{name}`", *own, choices + (field.description or "")])
    return table(["Key", *["Default"] * with_defaults, "Meaning"], rows)


def settings(model: type[BaseModel] = prebrief.Settings, path: str = "") -> Iterator[str]:
    if not path:
        yield "# Settings"
        yield (
            "Settings come from `prebrief.toml` in the current folder, or from the file that `PREBRIEF_CONFIG` names. "
            "None is required, and an unknown one is an error. `prebrief doctor` checks them. A turn stores its "
            "`[policy]`, so secrets go in environment variables. Save the file as UTF-8."
        )
    yield f"## `[{path}]`" if path else "## Top level"
    if path in _SAME_KEYS:
        yield f"The keys of `[{_SAME_KEYS[path]}]`."
        return
    yield fields(model)
    for name, field in model.model_fields.items():
        if inner := _model_in(field.annotation):
            own = f"{name}.NAME" if get_origin(field.annotation) is dict else name
            yield from settings(inner, f"{path}.{own}".lstrip("."))


def events() -> Iterator[str]:
    yield "# Events and contexts"
    yield "NUL is stored as `␀` and a lone surrogate as `�`, since PostgreSQL and UTF-8 cannot hold them."
    for model in (prebrief.Event, Options, Attachment, prebrief.Item, prebrief.PackItem):
        yield from (f"## {model.__name__}", fields(model))
    for model in (prebrief.Context, prebrief.ReceiptRow, prebrief.Fact):
        yield from (f"## {model.__name__}", fields(model, with_defaults=False))


def _described(name: str, thing: Any) -> str:
    if inspect.isfunction(thing):
        given = inspect.signature(thing).parameters
        plain = [each.replace(annotation=each.empty) for key, each in given.items() if key != "self"]
        name += str(inspect.Signature(plain))
    return f"- `{name}`  \n  {' '.join((thing.__doc__ or '').split())}".rstrip()


def _members(kind: type, prefix: str = "") -> str:
    own = {
        name: each
        for base in reversed(kind.__mro__)
        if "prebrief" in base.__module__
        for name, each in vars(base).items()
    }
    public = {name: each for name, each in own.items() if not name.startswith(("_", "model_"))}
    shown = {name: each for name, each in public.items() if inspect.isfunction(each) or isinstance(each, property)}
    return "\n".join(_described(prefix + name, shown[name]) for name in sorted(shown))


def python(client: prebrief.Client) -> Iterator[str]:
    yield "# Python"
    yield (
        "The public interface is what this page lists, with `prebrief.testing.provide`, `prebrief.mcp_server.serve`, "
        "and `Reading` and `ReadOptions` in `prebrief.importers`. Every other module is private."
    )
    yield "## Names in `prebrief`"
    yield "\n".join(_described(name, getattr(prebrief, name)) for name in prebrief.__all__)
    yield '## `Client(settings=None, *, tenant="default")`'
    yield (
        "`settings` is a path, a `Settings`, or a dict that outranks the file and the environment. An event is an "
        "`Event` or a dict. `AsyncClient` has the same methods: use `async for` on those that yield, `async with` on "
        "`workers`, and await the rest, except `for_tenant`. Cancelling a wait leaves its turn running."
    )
    yield _members(prebrief.Client)
    for group in ("facts", "assistants", "replay", "dead_letters"):
        yield from (f"### `client.{group}`", _members(type(getattr(client, group)), f"{group}."))
    for kind in (prebrief.Context, prebrief.Provider):
        yield from (f"## `{kind.__name__}`", _members(kind))


def commands() -> Iterator[str]:
    yield "# Command line"
    yield (
        "With `--json`, standard output is JSON Lines and nothing else: scripts should use it. Notes and errors go to "
        "standard error. A `FILE` of `-` is standard input. A time is `2025-03-04`, `2025-03-04T10:30Z`, or an age "
        "like `36h`. The exit status is 1 for an error or a failed check, 2 for a bad flag, 130 or 143 after a signal, "
        "and 141 if the output was closed."
    )
    for name in _PLACES:
        command: Any = root().get_command(None, name)
        for word, each in getattr(command, "commands", {"": command}).items():
            flags = [own for own in each.params if own.opts[0].startswith("-") and not own.hidden]
            arguments = [(own.metavar or own.name).upper() for own in each.params if not own.opts[0].startswith("-")]
            yield f"## `{' '.join(filter(None, (name, word, *arguments)))}`"
            yield inspect.cleandoc(each.help or "").replace("\b\n", "")
            rows = [
                [f"`{' '.join([*own.opts, *own.secondary_opts, own.metavar or '']).strip()}`", own.help or ""]
                for own in flags
            ]
            yield from [table(["Flag", "Meaning"], rows)] * bool(rows)


def http(client: prebrief.Client) -> Iterator[str]:
    yield "# HTTP routes"
    yield "`/openapi.json` describes every field. [Use it over HTTP](../how-to/http.md) has examples and errors."
    document, rows = create_app(client).openapi(), []
    for path, methods in document["paths"].items():
        for method, about in methods.items():
            body = about.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            body = body.get("anyOf", body.get("oneOf", [body]))[0]
            body = document["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], body)
            takes = [f"`?{each['name']}`" for each in about.get("parameters", ()) if each["in"] == "query"]
            keys = [f"`{name}`" for name in body.get("properties", ())]
            takes += ["an [event](events.md#event)"] if "`is_group`" in keys else keys
            scopes, does = ", ".join(about.get("x-scopes", ())), about.get("description") or about["summary"]
            rows.append([f"`{method.upper()} {path}`", scopes, ", ".join(takes), does])
    yield table(["Route", "Scopes", "Takes", "Does"], rows)


def metrics(client: prebrief.Client) -> Iterator[str]:
    yield "# Metrics"
    labels = {f"prebrief_{name}": kind.label for name, kind in (_COUNTERS | _HISTOGRAMS).items()}
    rows = []
    for each in Metrics(Operator(client)).collect():
        name = each.name + "_total" * (each.type == "counter")
        label = labels.get(each.name) or ", ".join(getattr(each, "_labelnames", ()))
        rows.append([f"`{name}`", each.type, each.documentation, label])
    yield table(["Metric", "Kind", "Meaning", "Label"], rows)


def limits() -> Iterator[str]:
    yield "# Limits"
    yield (
        "Input past a limit is refused with an error that names it, and nothing is stored. The limits that you can "
        "change are in [`[server]`](settings.md#server) and [`[options]`](settings.md#options). A conversation's state "
        "may have 256 KiB, and a fact 4,000 characters. Over HTTP a wait lasts at most 300 s, and a lease 3,600 s."
    )
    for heading, own in _LIMITS.items():
        places = {label: place.split(":") for label, place in own.items()}
        values = {label: getattr(import_module(f"prebrief.{module}"), name) for label, (module, name) in places.items()}
        yield from (
            f"## {heading}",
            table(["Limit", "Value"], ([label, f"{most:,}"] for label, most in values.items())),
        )


def pages() -> dict[str, str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        prebrief.Client(prebrief.Settings(database_url=f"sqlite:///{folder}/empty.db")) as client,
    ):
        made = {"settings": settings(), "events": events(), "python": python(client), "cli": commands()}
        made |= {"http": http(client), "metrics": metrics(client), "limits": limits()}
        return {f"{name}.md": "\n\n".join([NOTE, *parts]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, "utf-8")
