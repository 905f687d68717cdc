"""Logs of the command line: one line a record on standard error, as text or JSON, with no message text."""

import json
import logging
import re
import sys
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TextIO

from prebrief.schemas.errors import PrebriefError

_LIBRARY_LEVELS = {
    # They report every attempt to reconnect, where the dispatcher reports an outage once.
    "celery": logging.CRITICAL,
    "kombu": logging.CRITICAL,
    "celery.app.trace": logging.ERROR,
    # It logs each request's address, which for Telegram holds the bot's token.
    "httpx2": logging.WARNING,
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def configure(log_format: str, level: int | str = logging.INFO) -> None:
    """`level` is that of prebrief's own records. Other libraries report only warnings and worse."""
    handler = _Handler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    root = logging.getLogger()
    root.handlers = [*(other for other in root.handlers if not isinstance(other, _Handler)), handler]
    root.setLevel(logging.WARNING)
    logging.getLogger("prebrief").setLevel(level.upper() if isinstance(level, str) else level)
    for name, least in _LIBRARY_LEVELS.items():
        logging.getLogger(name).setLevel(least)


class _Handler(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar takes the stream's place while it is shown.
        self.stream = sys.stderr
        super().emit(record)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname:<7} {_CONTROL.sub(' ', _message(record))}"
        return "\n".join(filter(None, (line, _stack(record))))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": _time(record), "level": record.levelname.lower(), "logger": record.name}
        entry |= {"message": _message(record)} | ({"exception": stack} if (stack := _stack(record)) else {})
        fields = {name: value for name, value in getattr(record, "fields", {}).items() if name not in entry}
        return json.dumps(entry | fields, default=str)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _message(record: logging.LogRecord) -> str:
    """A library's exception may quote the data that it failed on, so only its type is logged."""
    error = record.exc_info[1] if record.exc_info else None
    arguments = record.args
    if isinstance(arguments, Mapping):
        # Celery passes a task's exception as text.
        arguments = {**arguments, "exc": _described(error)} if error else arguments
    elif arguments:
        arguments = tuple(_described(each) if isinstance(each, BaseException) else each for each in arguments)
    message = str(record.msg) % arguments if arguments else str(record.msg)
    quoted = "" if error is None or _is_safe(error) else str(error)
    return (message.replace(quoted, type(error).__name__) if quoted else message).strip()


def _is_safe(error: BaseException) -> bool:
    return isinstance(error, PrebriefError) or (isinstance(error, OSError) and error.errno is not None)


def _described(error: BaseException) -> str:
    return str(error) if _is_safe(error) else type(error).__name__


def _stack(record: logging.LogRecord) -> str:
    error = record.exc_info[1] if record.exc_info else None
    if error is None:
        return ""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__qualname__])
