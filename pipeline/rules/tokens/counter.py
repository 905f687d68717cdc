"""What a request costs. Messages and tools are in OpenAI's chat form."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from prebrief.pipeline.rules.tokens.margins import NO_MARGIN, Margin
from prebrief.schemas.base import Json

Measure = Callable[[str], int]

_MESSAGE_FRAME = 4
_REQUEST_FRAME = 3
_CALL_FRAME = 10
_RESULT_FRAME = 4
_TOOL_FRAME = 10
_FIELD_FRAME = 3
_TOOLS_FRAME = 12

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]{{1,30}}")


def by_words(text: str) -> int:
    """1.3 a word. Where a script has no spaces each character is a word, and no word is over 30 characters."""
    return -(-_WORD.subn("", text)[1] * 13 // 10)


def by_characters(text: str) -> int:
    return -(-len(text) // 4)


def by_bytes(text: str) -> int:
    """No token is shorter than a byte, so this cannot undercount."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


class Memo:
    """Remembers counts by hash and length, so that it never holds a user's text.

    Two generations bound its size and keep what is in use. Each step is one atomic dict operation, and a race between
    threads can only lose an entry.
    """

    def __init__(self, measure: Measure, size: int = 10_000) -> None:
        self._measure = measure
        self._size = size
        self._young: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def count(self, text: str) -> int:
        key = hash(text) << 32 | len(text)
        count = self._young.get(key)
        if count is None:
            count = self._old.get(key)
            if count is None:
                count = self._measure(text)
            if len(self._young) >= self._size:
                self._old, self._young = self._young, {}
            self._young[key] = count
        return count


class TokenCounter:
    """OpenAI's published framing around any measure of text."""

    def __init__(self, name: str, measure: Measure, margin: Margin = NO_MARGIN) -> None:
        self.name = name
        self.margin = margin
        self.text = measure
        """Tokens of bare text, with no margin."""
        self._tools = Memo(self._count_tools, size=64)

    def message(self, message: Json) -> int:
        """Tokens of one message with its framing, tool calls and opaque parts, with no margin."""
        # The frame is 3 tokens and the role, which is one token in every vocabulary.
        frame = _MESSAGE_FRAME + (self.margin.assistant_tokens if message.get("role") == "assistant" else 0)
        content = message.get("content")
        if type(content) is str and len(message) == 2:
            return frame + self.text(content)
        measure = self.text
        total = frame + self._content(content)
        if name := message.get("name"):
            total += 1 + measure(name)
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {}
            total += _CALL_FRAME + measure(call.get("id") or "")
            total += measure(function.get("name") or "") + self._value(function.get("arguments") or "")
        if answered := message.get("tool_call_id"):
            total += _RESULT_FRAME + measure(answered)
        if extra := message.get("extra"):
            total += self._opaque(extra)
        return total

    def tools(self, tools: Sequence[Json]) -> int:
        """Tokens of the tool definitions, with no margin."""
        return self._tools.count(orjson.dumps(list(tools)).decode()) if tools else 0

    def request(self, messages: Sequence[Json], tools: Sequence[Json] = (), *, counted: int = 0) -> int:
        """Tokens of a whole request, with its framing and the model's margin. `counted` is of further messages."""
        count = _REQUEST_FRAME + counted + sum(map(self.message, messages)) + self.tools(tools)
        return self.margin.added_to(count, has_tools=bool(tools))

    def room(self, budget: int, tools: Sequence[Json] = ()) -> int:
        """The largest sum of `message` counts for which `request` stays within the budget; may be negative."""
        return self.margin.taken_from(budget, has_tools=bool(tools)) - _REQUEST_FRAME - self.tools(tools)

    def _content(self, content: Any) -> int:
        if not isinstance(content, list):
            return self._value(content or "")
        return sum(self._value(part.get("text", part) if isinstance(part, dict) else part) for part in content)

    def _value(self, value: Any) -> int:
        return self.text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    def _opaque(self, value: Any) -> int:
        """Part by part, so that the order of keys, which a database may change, does not matter."""
        if isinstance(value, dict):
            return sum(1 + self.text(str(key)) + self._opaque(item) for key, item in value.items())
        if isinstance(value, list):
            return sum(1 + self._opaque(item) for item in value)
        return self._value(value)

    def _count_tools(self, encoded: str) -> int:
        total = _TOOLS_FRAME
        for tool in orjson.loads(encoded):
            function = tool.get("function", tool)
            cost = self._value(function.get("name", "")) + self._value(function.get("description", ""))
            cost += self._schema(function.get("parameters"))
            total += _TOOL_FRAME + (max(cost, self._value(function)) if self.margin.tools_as_json else cost)
        return total

    def _schema(self, schema: Any) -> int:
        """OpenAI shows the model a short type declaration, so JSON's own keywords and punctuation cost little."""
        if isinstance(schema, list):
            return sum(1 + self._schema(item) for item in schema)
        if not isinstance(schema, dict):
            return 0 if schema is None else self._value(schema)
        total = 0
        for keyword, value in schema.items():
            if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                total += _FIELD_FRAME
                total += sum(_FIELD_FRAME + self.text(name) + self._schema(item) for name, item in value.items())
            elif keyword == "enum" and isinstance(value, list):
                total += sum(_FIELD_FRAME + self._value(item) for item in value)
            elif keyword in ("type", "description"):
                total += self._schema(value)
            elif keyword != "required":
                total += 1 + self.text(keyword) + self._schema(value)
        return total
