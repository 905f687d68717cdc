"""Add up each API's stream of events to the answer that it would have given whole."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any, ClassVar

from prebrief.schemas.base import Json

DONE = "[DONE]"

_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


async def server_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    """Each event's name and data. Lines are cut as bytes, since a text's own line breaks include U+2028."""
    rest: list[bytes] = []
    name, data = b"", list[bytes]()
    async for chunk in chunks:
        rest.append(chunk)
        if b"\n" not in chunk and b"\r" not in chunk:
            continue
        *lines, last = _LINE_END.split(b"".join(rest))
        rest = [last]
        for line in lines:
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.strip()
            elif not line and data:
                yield name.decode(errors="replace"), b"\n".join(data).decode(errors="replace")
                name, data = b"", []
    if data:
        yield name.decode(errors="replace"), b"\n".join(data).decode(errors="replace")


class Stream:
    FIELDS: ClassVar[Json] = {"stream": True}
    """What asks for it."""

    def __init__(self) -> None:
        self.body: Json = {}
        self.is_closing = False
        """From here on its events would make the answer look whole."""
        self.is_whole = False

    def add(self, event: Json) -> str:
        """Returns the words of the reply that it adds."""
        raise NotImplementedError


class ChatStream(Stream):
    FIELDS: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    def add(self, event: Json) -> str:
        own = self.body.setdefault("choices", [{"message": {}}])[0]
        self.body |= {key: value for key, value in event.items() if key != "choices" and value}
        choice: Json = next(iter(event.get("choices") or ()), {})
        delta = choice.get("delta") or {}
        _grow(own["message"], delta)
        if choice.get("finish_reason"):
            own["finish_reason"], self.is_closing, self.is_whole = choice["finish_reason"], True, True
        return delta["content"] if isinstance(delta.get("content"), str) else ""


def _grow(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        old = whole.get(key)
        if isinstance(value, dict):
            _grow(old if isinstance(old, dict) else whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for item in value:
                _grow_list(whole.setdefault(key, []), item)
        elif isinstance(value, str) and isinstance(old, str) and key not in ("role", "id", "type", "name", "format"):
            whole[key] = old + value
        elif value is not None and not old:
            whole[key] = value


def _grow_list(items: list[Any], item: Any) -> None:
    """A piece belongs to the last item with its index. Some servers give every call the index 0, or none."""
    same = [
        old
        for old in items
        if isinstance(old, dict) and isinstance(item, dict) and old.get("index") == item.get("index")
    ]
    is_new = not same or any(item.get(key) and item[key] != same[-1].get(key, item[key]) for key in ("id", "type"))
    if is_new:
        items.append(item)
    else:
        _grow(same[-1], item)


class ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.body = event["response"] | {"output": event["response"].get("output") or self._items}
            self.is_closing = self.is_whole = True
        return str(event["delta"]) if kind == "response.output_text.delta" else ""


class AnthropicStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, list[str]] = {}

    def add(self, event: Json) -> str:
        kind, index, delta = event.get("type"), event.get("index", 0), dict(event.get("delta") or {})
        if kind == "message_start":
            self.body = event["message"]
        elif kind == "content_block_start":
            self._blocks[index] = event["content_block"]
            return str(event["content_block"].get("text") or "")
        elif kind == "content_block_delta":
            delta.pop("type", None)
            if "partial_json" in delta:
                self._inputs.setdefault(index, []).append(delta.pop("partial_json"))
            _grow(self._blocks[index], delta)
            return str(delta.get("text") or "")
        elif kind == "message_delta":
            counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            self.body |= delta | {"usage": (self.body.get("usage") or {}) | counts}
            self.is_closing = True
        elif kind == "message_stop":
            for at, pieces in self._inputs.items():
                self._blocks[at]["input"] = _input_from("".join(pieces))
            self.body["content"] = list(self._blocks.values())
            self.is_closing = self.is_whole = True
        return ""


def _input_from(text: str) -> Any:
    try:
        return json.loads(text or "{}")
    except ValueError:
        # It was cut off, which the stop reason tells.
        return text


STREAMS: dict[str, type[Stream]] = {"openai": ChatStream, "responses": ResponsesStream, "anthropic": AnthropicStream}
