"""Add up each API's stream of events to the answer that it would have given whole."""

import codecs
import json
from collections.abc import AsyncIterator
from typing import Any, ClassVar

from prebrief.schemas.base import Json, storable

DONE = "[DONE]"

# A stream gives these whole, and may repeat them.
_LABELS = ("role", "id", "type", "format")


async def server_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    """Each event's name and data."""
    name, data = b"", list[bytes]()
    async for line in _lines(chunks):
        field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        # llama.cpp has sent its failures in a field of their own.
        if field in (b"data", b"error"):
            data.append(value.removeprefix(b" "))
            name = field if field == b"error" else name
        elif field == b"event":
            name = value.strip()
        elif not line:
            if any(data):
                yield name.decode(errors="replace"), b"\n".join(data).decode(errors="replace")
            name, data = b"", []


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """They are cut as bytes, since a text's own line breaks include U+2028. The last is empty."""
    begun, last = list[bytes](), b""
    async for chunk in chunks:
        for piece in (chunk.removeprefix(b"\n") if last == b"\r" else chunk).splitlines(keepends=True):
            begun.append(piece)
            if piece.endswith((b"\n", b"\r")):
                yield b"".join(begun).rstrip(b"\r\n")
                begun = []
        last = chunk[-1:] or last
    yield b"".join(begun)
    yield b""


class _Pieces(list[str]):
    """A text that is joined only once, since adding to a string copies it."""


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return storable("".join(value))
    if isinstance(value, dict):
        return {key: _joined(own) for key, own in value.items()}
    return [_joined(own) for own in value] if isinstance(value, list) else value


def _grow(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        old = whole.get(key)
        if isinstance(value, dict):
            whole[key] = old or {}
            _grow(whole[key], value)
        elif isinstance(value, list):
            whole[key] = old or []
            for item in value:
                _grow_list(whole[key], item)
        elif isinstance(value, str) and key not in _LABELS:
            whole[key] = pieces = old if isinstance(old, _Pieces) else _Pieces([old or ""])
            if key != "name" or value != "".join(pieces):
                pieces.append(value)
        elif value is not None and not old:
            whole[key] = value


def _grow_list(items: list[Any], item: Any) -> None:
    """A piece belongs to the last item with its index, unless it opens another."""
    if not isinstance(item, dict):
        items.append(item)
        return
    old = next((old for old in reversed(items) if old.get("index") == item.get("index")), None)
    if old is None or _opens_another(old, item):
        items.append(old := {})
    _grow(old, item)


def _opens_another(old: Json, item: Json) -> bool:
    """Some servers give every call the index 0, or none. Some give no ids, and some a new one with each piece."""
    differs = any(item.get(key) and old.get(key) and item[key] != old[key] for key in ("id", "type"))
    if "function" not in old:
        return differs
    function = item.get("function") or {}
    if not function.get("name") or differs:
        return bool(function.get("name"))
    is_opening = not item.get("id") and str(function.get("arguments")).startswith("{")
    return is_opening and isinstance(_parsed(_joined(old["function"].get("arguments") or "")), dict)


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


class Stream:
    OPTIONS: ClassVar[Json] = {}
    """Fields that go with `stream`, where the server takes them."""

    def __init__(self) -> None:
        self._body: Json = {}
        self.has_begun = False
        self.is_closing = False
        """From here on its events would make the answer look whole."""
        self.is_whole = False

    def add(self, event: Json) -> str:
        """Returns the words of the reply that it adds."""
        raise NotImplementedError

    def done(self) -> None:
        """The server has said `DONE`."""
        self.is_closing = True

    def body(self) -> Json:
        body: Json = _joined(self._body)
        return body


class ChatStream(Stream):
    OPTIONS: ClassVar[Json] = {"stream_options": {"include_usage": True}}

    def add(self, event: Json) -> str:
        self._body |= {key: value for key, value in event.items() if key != "choices" and value}
        if not event.get("choices"):
            return ""
        own, choice = self._body.setdefault("choices", [{"message": {}}])[0], event["choices"][0]
        delta = choice.get("delta") or {}
        if isinstance(parts := delta.get("content"), list):
            # Mistral's reasoning models switch between a list of parts and a text.
            delta = delta | {"content": "".join(part["text"] for part in parts if part.get("type") == "text")}
        _grow(own["message"], delta)
        if choice.get("finish_reason"):
            own["finish_reason"], self.is_closing, self.is_whole = choice["finish_reason"], True, True
        return str(delta.get("content") or "")

    def done(self) -> None:
        """Some servers give no finish reason."""
        self.is_closing, self.is_whole = True, "choices" in self._body


class ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._is_remark = self._has_spoken = False
        self._gap = ""

    def add(self, event: Json) -> str:
        """As in the whole answer, messages are set apart, and a remark on the way to the answer is left out."""
        kind = event.get("type")
        if kind == "response.output_item.added":
            self._is_remark, self._gap = event["item"].get("phase") == "commentary", "\n\n" * self._has_spoken
        elif kind == "response.output_text.delta" and not self._is_remark:
            text, self._gap, self._has_spoken = self._gap + event["delta"], "", True
            return str(text)
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._body = event["response"] | {"output": event["response"].get("output") or self._items}
            self.is_closing = self.is_whole = True
        return ""


class AnthropicStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> str:
        kind, index, delta = event.get("type"), event.get("index", 0), dict(event.get("delta") or {})
        if kind == "message_start":
            self._body = event["message"]
        elif kind == "content_block_start":
            self._blocks[index] = event["content_block"]
            return str(event["content_block"].get("text") or "")
        elif kind == "content_block_delta" and delta.pop("type", None) == "citations_delta":
            self._blocks[index]["citations"] = [*(self._blocks[index].get("citations") or ()), delta["citation"]]
        elif kind == "content_block_delta":
            _grow(self._blocks[index], delta)
            return str(delta.get("text") or "")
        elif kind == "message_delta":
            counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            self._body |= delta | {"usage": (self._body.get("usage") or {}) | counts}
            self.is_closing = True
        elif kind == "message_stop":
            self.is_closing = self.is_whole = True
        return ""

    def body(self) -> Json:
        blocks = _joined(list(self._blocks.values()))
        for block in blocks:
            if written := block.pop("partial_json", None):
                # An input that was cut off stays a text, and the stop reason tells.
                block["input"] = _parsed(written)
        return super().body() | {"content": blocks}


STREAMS: dict[str, type[Stream]] = {"openai": ChatStream, "responses": ResponsesStream, "anthropic": AnthropicStream}
