"""Turn a flat record, a table's row or a JSON object, into an event's fields."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC
from typing import Any

from prebrief.importers.columns import match_columns, plain, says_utc
from prebrief.importers.csv_export import COLUMNS
from prebrief.importers.document import Document, folded, quoted
from prebrief.importers.times import Times
from prebrief.schemas.base import Json
from prebrief.schemas.event import Event

_ROLES = {role: role for role in ("user", "assistant", "tool")}
# Only words that can mean nothing else. An "agent" may be a person or the assistant, so the user says which.
_FOREIGN_ROLES = (
    _ROLES
    | {"human": "user", "function": "tool", "system": "system", "developer": "system"}
    | dict.fromkeys(("ai", "bot", "chatbot", "gpt", "chatgpt", "model"), "assistant")
)
_DIRECTIONS = dict.fromkeys(("in", "inbound", "incoming", "received"), "user") | dict.fromkeys(
    ("out", "outbound", "outgoing", "sent", "outboundapi", "outboundreply"), "assistant"
)
_NOTES = {"note", "internal", "private", "internalnote", "privatenote", "internalcomment", "whisper"}
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1", "x", "wahr", "vrai"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "falsch", "faux"), False
)
_OWN_FIELDS = set(Event.model_fields)
# Other products' exports use these names for other things, so they count only among an event's own.
_ONLY_IN_EVENTS = ("ending", "assistant", "options", "metadata", "attachments")
_JSON_CELLS = ("tool_calls", "extra", "options", "metadata", "attachments")
_HINTS = {"private", "public", "type", "direction", "by_user", "by_assistant"}
_MAX_SHAPES = 256
_CLOCK_ONLY = re.compile(r"\s*\d\d?(:\d\d|\.\d\d(\.\d\d)?\s*$|\s*[ap]\.?m)", re.I)


class Records:
    """Reads the records of one file. `survey` gives them all again, for deciding the order of day and month."""

    def __init__(
        self, document: Document, survey: Callable[[], Iterator[Json]], own: bool = False, is_json: bool = False
    ) -> None:
        self._document = document
        self._times = Times(document, lambda: self._all_times(survey()))
        self._chosen_roles = {folded(word): role for word, role in document.options.roles.items()}
        self._roles = (_ROLES if own else _FOREIGN_ROLES) | self._chosen_roles
        self._own, self._is_json = own, is_json
        self._shapes: dict[tuple[str, ...], tuple[dict[str, str], bool]] = {}

    def fields(self, record: Json, conversation: str | None = None) -> Json | None:
        """None for a record that is skipped."""
        columns, is_ours = self._shapes.get(tuple(record)) or self.learn(tuple(record))
        fields = dict(record) if is_ours else {target: record[name] for target, name in columns.items()}
        if not is_ours and not self._take_hints(fields, columns):
            return None
        if not fields.keys().isdisjoint(_JSON_CELLS):
            self._decode_cells(fields, columns)
        if (word := fields.get("role")) not in (None, ""):
            fields["role"] = role = self._role(word, columns.get("role", "role"))
            if role in ("skip", "system"):
                self._document.skip("system message" if role == "system" else f"role {quoted(word)}")
                return None
        if fields.get("conversation") in (None, ""):
            fields["conversation"] = conversation or self._document.options.conversation or self._no_conversation()
        if fields.get("at") in (None, ""):
            fields["at"] = None
        else:
            fields["at"] = at = self._times.read(fields["at"], columns["at"])
            if not is_ours and at.tzinfo is None and says_utc(columns["at"]):
                fields["at"] = at.replace(tzinfo=UTC)
        return fields

    def learn(self, names: tuple[str, ...]) -> tuple[dict[str, str], bool]:
        """The columns for records with these names, and whether they are simply an event's own."""
        chosen = self._document.options.columns
        columns = match_columns(names, chosen)
        has_our_names = (
            (self._own or names == COLUMNS)
            and "conversation" in names
            and not {"text", "attachments"}.isdisjoint(names)
        )
        if has_our_names or (self._is_json and set(names) <= _OWN_FIELDS):
            free = set(names) - chosen.keys() - set(columns.values())
            columns |= {name: name for name in _ONLY_IN_EVENTS if name in free}
        if self._own and {"conversation", "text"} <= set(names):
            # Beside our own names, another that merely resembles one must not change what the event means.
            columns = {
                target: name
                for target, name in columns.items()
                if target in chosen
                or target not in ("user", "direction", "by_user", "by_assistant")
                or plain(name) == target == "user"
            }
        understood = self._document.understood
        for name in names:
            if name and name not in columns.values():
                understood.ignore(name)
        understood.columns = columns | understood.columns
        is_ours = all(columns.get(name) == name for name in names) and columns.keys() == set(names) <= _OWN_FIELDS
        if len(self._shapes) < _MAX_SHAPES:
            self._shapes[names] = (columns, is_ours)
        return columns, is_ours

    def _take_hints(self, fields: Json, columns: dict[str, str]) -> bool:
        """Use and remove what is not an event's field. False for an internal note."""
        hints = {name: fields.pop(name) for name in _HINTS & fields.keys()}
        kind = plain(str(hints.get("type", "")))
        private, public = (self._flag(hints.get(name), columns.get(name)) for name in ("private", "public"))
        if private or public is False or kind in _NOTES:
            self._document.skip("internal note")
            return False
        if day := fields.pop("date", None):
            fields["at"] = _joined(day, fields.get("at"))
        for name in ("speaker", "user"):
            if isinstance(person := fields.get(name), dict):
                fields.setdefault("role", person.get("role"))
                fields[name] = person.get("name" if name == "speaker" else "id") or person.get("id")
        if isinstance(parts := fields.get("text"), list) and all(_is_text_part(part) for part in parts):
            fields["text"] = "\n".join(part["text"] for part in parts)
        by_user, by_assistant = (self._flag(hints.get(name), columns.get(name)) for name in ("by_user", "by_assistant"))
        if not fields.get("role") and (by_user, by_assistant) != (None, None):
            fields["role"] = "assistant" if by_assistant or by_user is False else "user"
        if not fields.get("role"):
            speaker = folded(str(fields.get("speaker")))
            named = self._chosen_roles.get(speaker) or (
                columns.get("speaker") != "speaker" and _FOREIGN_ROLES.get(speaker)
            )
            if named:
                fields["role"] = fields.pop("speaker") if speaker in self._roles else named
            elif kind in self._roles:
                fields["role"] = kind
            else:
                fields["role"] = _DIRECTIONS.get(plain(str(hints.get("direction", kind))))
        return True

    def _flag(self, value: Any, column: str | None) -> bool | None:
        word = "" if value is None else folded(str(value))
        if word and word not in _FLAGS:
            raise self._document.error(f"field {quoted(column)}: {quoted(value)} is not true or false. Correct it.")
        return _FLAGS.get(word)

    def _decode_cells(self, fields: Json, columns: dict[str, str]) -> None:
        """A table holds these fields as JSON text, and cannot tell an empty text from none."""
        for name in _JSON_CELLS:
            if isinstance(cell := fields.get(name), str) and cell:
                try:
                    fields[name] = json.loads(cell)
                except (ValueError, RecursionError):
                    complaint = f"field {quoted(columns[name])} must hold JSON. Correct it, or give --column {name}=."
                    raise self._document.error(complaint) from None
                if name == "tool_calls" and fields[name] and fields.get("text") == "":
                    fields["text"] = None

    def _role(self, word: Any, column: str) -> str:
        if role := self._roles.get(folded(str(word)[:200])):
            return role
        if word in ("user", "assistant", "tool"):
            return str(word)
        target = _FOREIGN_ROLES.get(folded(str(word)[:200]), "assistant" if "agent" in str(word).lower() else "user")
        pair = f"{quoted(word)[1:-1]}={'skip' if target == 'system' else target}"
        flag = f'--role "{pair}"' if " " in pair else f"--role {pair}"
        name = "role" if column == "role" else f"field {quoted(column)}: role"
        raise self._document.error(f"{name} {quoted(word)} is not user, assistant or tool. Map it with {flag}.")

    def _no_conversation(self) -> str:
        raise self._document.error(
            'field "conversation" is required. Add it, name its column with --column conversation=NAME, '
            "or give one for such records with --conversation."
        )

    def _all_times(self, records: Iterator[Json]) -> Iterator[Any]:
        for record in records:
            columns, _ = self._shapes.get(tuple(record)) or self.learn(tuple(record))
            if "at" in columns:
                yield _joined(record.get(columns.get("date", "")), record[columns["at"]])


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _joined(day: Any, time: Any) -> Any:
    """A date column completes a time column only if that holds no more than a clock."""
    if not day or not time:
        return day or time
    return f"{day} {time}" if _CLOCK_ONLY.match(str(time)) else time
