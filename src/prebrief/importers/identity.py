"""Make up ids that are the same on every reading, and notice one id on two different records.

The recipe for an id must never change: a file imported again by a later version would be stored twice.
"""

from datetime import UTC, datetime
from hashlib import blake2b

import orjson

from prebrief.importers.scratch import Scratch
from prebrief.schemas.base import Json
from prebrief.schemas.event import Event

_HALF = (1 << 31) - 1


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


class Ids:
    """Ids for the records of one file."""

    def __init__(self) -> None:
        self._last: Scratch[str] = Scratch()
        self._equal: Scratch[int] = Scratch()

    def make(self, fields: Json) -> str:
        """A time tells a message from its equals; without one, everything before it in its conversation does."""
        conversation, at = str(fields["conversation"]), fields.get("at")
        # The clock as written, so that another --timezone gives a conflict and not a second copy.
        when = _clock(at) if at else self._last.get(hash(conversation))
        who = fields.get("speaker") or fields.get("role") or "user"
        rest = (fields.get("user") or "", fields.get("tool_call_id") or "", _calls(fields.get("tool_calls")))
        files = [fields["attachments"]] if fields.get("attachments") else []
        made = _digest("\x1f".join(map(str, (conversation, when, who, *rest, fields.get("text") or "", *files))))
        count = self._equal.get(hash(made)) or 0
        self._equal.put(hash(made), count + 1)
        return f"{made}-{count + 1}" if count else made

    def follow(self, conversation: str, event_id: str) -> None:
        self._last.put(hash(conversation), event_id)

    def close(self) -> None:
        self._last.close()
        self._equal.close()


def _clock(at: datetime) -> str:
    if at.tzinfo and 1 < at.year < 9999:
        at = at.astimezone(UTC).replace(tzinfo=None)
    return at.isoformat()


def _calls(calls: object) -> str:
    return " ".join(str(call.get("id")) for call in calls if isinstance(call, dict)) if isinstance(calls, list) else ""


def _canonical(extra: Json) -> bytes:
    return orjson.dumps(extra, option=orjson.OPT_SORT_KEYS)


class Contents(Scratch[int]):
    """What each given id stood for."""

    def contradicts(self, event: Event, revisable: bool) -> bool:
        key = hash((event.conversation, event.id))
        user = (event.user or event.conversation) if event.role == "user" else None
        details = (event.tool_calls, event.tool_call_id, event.reply_to, event.extra and _canonical(event.extra))
        files = tuple((each.data, each.url) for each in event.attachments or ())
        said = None if revisable else (event.text or "", user, event.speaker, details, files)
        content = hash((event.role, said)) & _HALF
        time = hash(event.at) & _HALF or 1 if event.at else 0
        before = self.get(key)
        if before is None:
            self.put(key, content << 31 | time)
            return False
        # A missing time never makes a repeat a conflict.
        return before >> 31 != content or (0 not in (time, before & _HALF) and time != before & _HALF)
