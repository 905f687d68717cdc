"""The options that say how to read a file, for every command that takes one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from prebrief.importers import ReadOptions
from prebrief.schemas.errors import InputError


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Reading files", show_default=False)


def _read_options(
    *,
    columns: Annotated[
        list[str] | None,
        _option("--column", "FIELD=NAME", "The column or key that holds a field: text=Comment. id= uses none."),
    ] = None,
    roles: Annotated[
        list[str] | None,
        _option("--role", "WORD=ROLE", "Read a word as user, assistant or tool, or skip its rows: customer=user."),
    ] = None,
    assistants: Annotated[
        list[str] | None, _option("--assistant", "NAME", "A speaker who is the assistant. By default, none is.")
    ] = None,
    conversation: Annotated[str | None, _option("--conversation", "NAME", "For records that name none.")] = None,
    user: Annotated[str | None, _option("--user", "NAME", "Whose facts these are, where records do not say.")] = None,
    timezone: Annotated[
        str | None, _option("--timezone", "ZONE", "Of times that name none: Europe/Lisbon. By default, local.")
    ] = None,
    date_order: Annotated[str | None, _option("--date-order", "ORDER", "dmy, mdy or ymd, for 03/04/24.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "NAME", "If not Unicode or Windows-1252: cp1251.")] = None,
    file_format: Annotated[
        str | None,
        _option("--format", "NAME", "Such as csv, openai or claude, if it is not recognised."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        columns={field.lower(): name for field, name in _pairs(columns, "--column", "text=Comment", str.partition)},
        roles={word: role.lower() for word, role in _pairs(roles, "--role", "customer=user", str.rpartition)},
        assistants=tuple(assistants or ()),
        conversation=conversation,
        user=user,
        timezone=timezone,
        date_order=date_order and date_order.lower(),
        encoding=encoding,
        format=file_format and file_format.lower(),
    )


def _pairs(
    values: list[str] | None, flag: str, example: str, split: Callable[[str, str], tuple[str, str, str]]
) -> list[tuple[str, str]]:
    pairs = []
    for value in values or ():
        left, sign, right = split(value, "=")
        if not (sign and left.strip()):
            raise InputError(f'{flag}: "{value}" needs two sides. Write it as {flag} {example}.')
        pairs.append((left.strip(), right.strip()))
    return pairs


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the flags above in place of the command's `options` parameter, which gets their values."""
    flags = inspect.signature(_read_options).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        options = _read_options(**{name: arguments.pop(name) for name in flags if name in arguments})
        command(**arguments, options=options)

    parameters = [*own, *flags.values()]
    with_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
