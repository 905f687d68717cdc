"""The tools that prebrief answers itself, and the handles by which a model names a result."""

import re

from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import Message
from prebrief.schemas.recall_tool import RECALL, is_copy

READ = "prebrief_read_result"
FIND = "prebrief_find_tools"
OWN = (RECALL, READ, FIND)

_HANDLE = re.compile(r"r(\d{1,12})x[0-9a-f]{4}")


def _tool(name: str, description: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": [next(iter(properties))]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


READ_TOOL = _tool(
    READ,
    "Read more of a tool result that was shortened or folded: a range of its lines, or those that match a search.",
    handle={"type": "string", "description": "As it stands at the cut."},
    search={"type": "string"},
    start={"type": "integer", "description": "The first line, from 1."},
    end={"type": "integer"},
)
FIND_TOOL = _tool(
    FIND,
    "Only some of your tools are listed. Search the rest, and those that are found can then be called.",
    query={"type": "string", "description": "What the tool should do, or its name."},
)


def name_of(call_or_tool: Json) -> str:
    return str(call_or_tool.get("function", call_or_tool)["name"])


def handle_of(conversation: str, message: Message) -> str:
    """With a check, so that one from another conversation is refused and not taken for a result of this one."""
    return f"r{message.seq}x{digest(conversation, message.id, length=4)}"


def offered_handle(conversation: str | None, message: Message) -> str:
    """Empty where the tool is not offered, and for one of its own results."""
    return "" if conversation is None or is_copy(message) else handle_of(conversation, message)


def seq_in(handle: str) -> int:
    """0 if it is no handle."""
    return int(found[1]) if (found := _HANDLE.fullmatch(handle)) else 0
