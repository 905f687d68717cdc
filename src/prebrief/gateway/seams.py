"""Hide the calls of our own tools from a caller, and make the model's several answers read as one."""

import json
from collections.abc import Iterator
from typing import Any

from prebrief.gateway.dialect import ServerEvent
from prebrief.schemas.base import Json
from prebrief.schemas.own_tools import OWN

_OPENINGS = ("message_start", "response.created", "response.in_progress")


class Seams:
    """Events pass unread until one names a tool of ours. From there on, each block gets the next place that is free."""

    def __init__(self, body: Json) -> None:
        declared = json.dumps(body.get("tools"), separators=(",", ":"))
        self._names = [name for name in OWN if f'"name":"{name}"' not in declared]
        self._passed: list[ServerEvent] | None = []
        self._places: dict[object, int | None] = {}
        self._shown = self._number = 0
        self._is_open = False
        self._earlier: list[Json] = []
        """The Responses items of earlier calls, which its last event repeats."""
        self._items: list[Json] = []

    def without_ours(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.without_ours(each) for each in value if not self._is_ours(each)]
        if isinstance(value, dict):
            return {key: each if key == "input" else self.without_ours(each) for key, each in value.items()}
        return value

    def next_call(self) -> None:
        if self._passed != []:
            self._catch_up()
            self._places, self._earlier, self._items = {}, self._earlier + self._items, []

    def mended(self, name: str, data: str) -> Iterator[ServerEvent]:
        if self._passed is not None and not any(own in data for own in self._names):
            self._passed.append((name, data))
            yield name, data
            return
        self._catch_up()
        event = _object_in(data)
        if event is None or (event := self._changed(event)):
            yield name, data if event is None else json.dumps(event)

    def _catch_up(self) -> None:
        passed, self._passed = self._passed or [], None
        for event in filter(None, (_object_in(data) for _, data in passed)):
            self._changed(event)

    def _changed(self, event: Json) -> Json:
        """Empty if the caller must not get it."""
        if event.get("type") in _OPENINGS:
            if self._is_open and (self._shown or self._places or event["type"] != _OPENINGS[2] or self._number > 1):
                return {}
            self._is_open = True
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if self._is_open:
                delta.pop("role", None)
            self._is_open = True
            if calls := [call for call in delta.pop("tool_calls", None) or () if self._placed(call, "index", call)]:
                delta["tool_calls"] = calls
        for field, block in (("index", "content_block"), ("output_index", "item")):
            if field in event and not self._placed(event, field, event.get(block)):
                return {}
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        if isinstance(response := event.get("response"), dict):
            event["response"] = self.without_ours(response | {"output": self._earlier + (response.get("output") or [])})
        if "sequence_number" in event:
            event["sequence_number"], self._number = self._number, self._number + 1
        return event

    def _placed(self, holder: Json, field: str, block: object) -> bool:
        # Some servers give every call the index 0, or none, and tell them apart by id.
        at = holder.get(field)
        if at not in self._places or (block is holder and holder.get("id") and holder.get("function", {}).get("name")):
            self._places[at] = None if self._is_ours(block) else self._shown
            self._shown += self._places[at] is not None
        holder[field] = self._places[at]
        return self._places[at] is not None

    def _is_ours(self, each: object) -> bool:
        named = each.get("function") or each if isinstance(each, dict) else None
        return isinstance(named, dict) and named.get("name") in self._names


def _object_in(data: str) -> Json | None:
    try:
        return value if isinstance(value := json.loads(data), dict) and value else None
    except ValueError:
        return None
