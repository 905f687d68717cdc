"""Recognise a file's format by its content."""

import re
from collections.abc import Iterator

from prebrief.importers import chatgpt, events, openai_chat, slack, table, telegram, traces, whatsapp
from prebrief.importers.chat_apps import app_of
from prebrief.importers.columns import is_slack_message, match_columns
from prebrief.importers.document import Document
from prebrief.importers.json_stream import is_json, is_json_lines, objects
from prebrief.importers.order import Reader, oldest_first
from prebrief.importers.sources import SLACK_DAY
from prebrief.schemas.base import Json
from prebrief.schemas.fact import Edit


def _read_table(document: Document) -> Iterator[Json | Edit]:
    """Our own export is in log order, whatever its times say."""
    return table.read(document) if table.is_our_export(document) else oldest_first(table.read)(document)


READERS: dict[str, Reader] = {
    "jsonl": events.read,
    "json": oldest_first(events.read),
    "csv": _read_table,
    **dict.fromkeys(("openai", "claude", "openwebui", "librechat", "otel"), openai_chat.read),
    "chatgpt": chatgpt.read,
    "whatsapp": whatsapp.read,
    "telegram": telegram.read,
    "slack": slack.read,
}
# In these a message keeps its id and time when it is edited, or when its speaker is renamed.
REVISABLE = {"chatgpt", "claude", "openwebui", "librechat", "otel", "whatsapp", "telegram", "slack"}

_NOT_READ = {
    "Messenger or Instagram": ("participants", "sender_name|senderName", "timestamp_ms|threadName"),
    "Discord": ("guild", "channel", "messages"),
    "Discord's data package": ("ID", "Timestamp", "Contents"),
}
_A_LINE_OF_JSON = re.compile(r'^\{\s*".*\}\s*$', re.M)
_JSON_UNDER_A_TITLE = re.compile(r'((?:.*\n){1,5}?)\s*(?:\[\s*)?\{\s*"')


def recognise(document: Document) -> str:
    head = document.head
    if not head.strip():
        return "jsonl"
    if is_json(head):
        return _kind_of_json(document, head)
    if whatsapp.header_style(head, within=1):
        return "whatsapp"
    # Before the search for a header, since a line of markup can pass for one.
    if head.lstrip().lower().startswith(("<!doctype html", "<html")):
        document.line = 1
        raise document.error(
            'this is a web page. In Telegram, export again as "Machine-readable JSON". '
            "Of a ChatGPT export, import conversations.json or the whole zip. If it is no page, give --format."
        )
    header = table.find_header(document)
    is_under_a_title = _JSON_UNDER_A_TITLE.match(head)
    columns = match_columns(header.names, document.options.columns) if header else {}
    # A line of indented JSON can pass for a header, but not for one above the JSON's first line.
    if header and "text" in columns and not (is_under_a_title and header.row >= is_under_a_title[1].count("\n")):
        return "csv"
    if whatsapp.header_style(head):
        return "whatsapp"
    if is_under_a_title:
        document.line = head.count("\n", 0, len(head) - len(head.lstrip())) + 1
        raise document.error("not valid JSON (a title, a comment or ``` stands above the records). Remove it.")
    if _A_LINE_OF_JSON.search(head) or document.source.path.suffix in (".jsonl", ".ndjson"):
        return "jsonl"
    if header and "\0" not in head and not head.lstrip().startswith("<"):
        return "csv"
    document.line = 1
    raise document.error(
        "this is not JSON Lines, JSON, CSV with a header, or an export of ChatGPT, WhatsApp, Telegram or Slack. "
        "Check the file, or name its format with --format."
    )


def _kind_of_json(document: Document, head: str) -> str:
    for name, signs in _NOT_READ.items():
        if all(re.search(rf'(?<!\\)"(?:{sign})"\s*:', head) for sign in signs) and not document.options.columns:
            raise document.error(
                f"this is an export of {name}, which is not read. Convert it to JSON Lines with the fields "
                "conversation, user, text and at."
            )
    if telegram.is_telegram(head):
        return "telegram"
    first, in_lines = next(objects(document.aside()), None), is_json_lines(document)
    if first is None:
        return "slack" if SLACK_DAY.search(document.source.name) else "json"
    if "mapping" in first and "text" not in first:
        return "chatgpt"
    if known := app_of(first) or ("otel" if traces.is_trace(first) else None):
        return known
    is_mapped = document.options.columns or (in_lines and document.options.conversation)
    if openai_chat.is_chat(first) or (openai_chat.is_bare_message(first) and not is_mapped):
        return "openai"
    if is_slack_message(first) or (SLACK_DAY.search(document.source.name) and "ts" in first and not in_lines):
        return "slack"
    return "jsonl" if in_lines else "json"
