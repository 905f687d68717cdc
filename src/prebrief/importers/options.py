"""What the user can say about the files to read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from prebrief.schemas.base import MAX_NAME_LENGTH, Json
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event
from prebrief.schemas.fact import known_zone

FORMATS = {
    "jsonl": "JSON Lines",
    "json": "JSON",
    "csv": "CSV or TSV",
    "openai": "OpenAI messages",
    "chatgpt": "ChatGPT export",
    "claude": "Claude export",
    "openwebui": "Open WebUI export",
    "librechat": "LibreChat export",
    "otel": "OpenTelemetry traces",
    "whatsapp": "WhatsApp export",
    "telegram": "Telegram export",
    "slack": "Slack export",
}
DATE_ORDERS = ("dmy", "mdy", "ymd")
ROLE_TARGETS = ("user", "assistant", "tool", "skip")
# A table may keep the day apart from the time, and may flag the rows that are internal notes.
COLUMN_TARGETS = (*Event.model_fields, "date", "private", "public")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Event field to the file's name for it: {"text": "Comment"}. An empty name leaves the field unread."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The file's word to user, assistant, tool or skip: {"customer": "user"}."""
    assistants: Sequence[str] = ()
    """Speakers whose messages are the assistant's."""
    timezone: str | None = None
    """Of times that name no zone. By default, this machine's."""
    date_order: str | None = None
    conversation: str | None = None
    """For records that name none."""
    user: str | None = None
    """For users' messages that name none. By default, each conversation is its own user."""
    encoding: str | None = None
    format: str | None = None
    to: str | None = None
    """The assistant for users' messages that name none."""
    attachments: Sequence[Json] = ()
    """Added to each user's message."""

    def __post_init__(self) -> None:
        _check("--format", self.format, FORMATS)
        _check("--date-order", self.date_order, DATE_ORDERS)
        for target in self.columns:
            _check("--column", target, COLUMN_TARGETS)
        for role in self.roles.values():
            _check("--role", role, ROLE_TARGETS)
        for flag, name in (("--conversation", self.conversation), ("--user", self.user), ("--to", self.to)):
            if name is not None and not 0 < len(name) <= MAX_NAME_LENGTH:
                raise InputError(f"{flag}: give a name of 1 to {MAX_NAME_LENGTH} characters.")
        try:
            known_zone(self.timezone or "UTC")
        except ValueError as error:
            raise InputError(f'--timezone: "{self.timezone}" {error}.') from None
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f'--encoding: "{self.encoding}" is not known. Use a name such as cp1251.') from None


def _check(flag: str, value: str | None, allowed: Collection[str]) -> None:
    if value is not None and value not in allowed:
        raise InputError(f'{flag}: "{value}" is not one of {", ".join(allowed)}.')
