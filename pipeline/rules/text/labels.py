"""The lines that stand for a message's attachments and tool calls in its text."""

from collections.abc import Sequence

from prebrief.pipeline.rules.text.escapes import unescaped
from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import OWN

NOT_SHOWN = ", not shown"
EXPIRED = ", which has expired"


def title(attachments: Sequence[Json], index: int) -> str:
    """Such as: image 2 "cat.png". The number tells a message's attachments apart."""
    media_type, name = attachments[index]["media_type"], attachments[index].get("name")
    family = media_type.partition("/")[0]
    words = [family if family in ("image", "audio", "video") else "file"]
    words += [str(index + 1)] if len(attachments) > 1 else []
    words += ['"' + one_line(name).replace('"', "'") + '"'] if name else []
    return " ".join(words)


def opening(attachments: Sequence[Json], index: int) -> str:
    return f"[attached {title(attachments, index)}"


def labelled(message: Message, state: str = NOT_SHOWN) -> str:
    attachments = message.attachments or ()
    lines = [message.text] if message.text.strip() else []
    for index, each in enumerate(attachments):
        caption = f": {indented(each['text'])}" if each.get("text") else ""
        lines.append(f"{opening(attachments, index)}{state}{caption}]")
    return "\n".join(lines)


def in_words(messages: Sequence[Message]) -> list[Message]:
    """As recall and the summary read them: with names and captions in place of attachments, and with the calls."""
    return [
        _in_words(each) if each.attachments or each.tool_calls or each.role == "tool" else each for each in messages
    ]


def call_in_words(call: Json) -> str:
    return f"{call['function']['name']}({one_line(unescaped(call['function'].get('arguments') or ''))})"


def _in_words(message: Message) -> Message:
    text = unescaped(message.text) if message.role == "tool" else message.text
    lines = [labelled(message._replace(text=text), "")]
    # A search of the past would otherwise be its own best match.
    lines += [
        f"called {call_in_words(call)}" for call in message.tool_calls or () if call["function"]["name"] not in OWN
    ]
    return message._replace(text="\n".join(filter(None, lines)), attachments=None)
