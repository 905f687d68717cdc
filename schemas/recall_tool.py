"""Recall as a tool, as our LLM worker and the MCP server offer it."""

from datetime import date, datetime, time, timedelta

from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Message

RECALL = "recall_past_conversation"
RESULT_PREFIX = "recall-"
ELSEWHERE = " (other conversation "
"""In a result, it follows the speaker of a line from another conversation."""
OUTDATED = "(what this search found has since been changed; search again)"

RECALL_TOOL: Json = {
    "type": "function",
    "function": {
        "name": RECALL,
        "description": "Search the earlier messages of this conversation, and of others that you may remember. Use it "
        "when you need something that was said before and is not shown.",
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What to look for, in words that the message may hold."},
                "since": {"type": "string", "description": "The first day to search, as YYYY-MM-DD."},
                "until": {"type": "string", "description": "The last day to search, as YYYY-MM-DD."},
            },
            "required": ["query"],
        },
    },
}


def is_copy(message: Message) -> bool:
    """Whether it is one of the tool's results."""
    return message.role == "tool" and message.id.startswith(RESULT_PREFIX)


def last_result_id(turn: str) -> str:
    """The event with which our worker completes a reply that only searched. The next round's turn holds it."""
    return f"{RESULT_PREFIX}{turn}"


def time_range(since: object, until: object) -> tuple[datetime | None, datetime | None]:
    """A day with no time of day counts whole, at either end."""
    return _bound("since", since, timedelta()), _bound("until", until, timedelta(days=1))


def _bound(name: str, value: object, after_a_day: timedelta) -> datetime | None:
    if value is None or value == "":
        return None
    text = str(value).strip()
    try:
        if len(text) <= len("YYYY-MM-DD"):
            return datetime.combine(date.fromisoformat(text), time()) + after_a_day
        return datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InputError(f'"{name}" must be a day or a time, such as 2025-03-14 or 2025-03-14T09:30.') from None
