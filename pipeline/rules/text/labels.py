"""The line that stands for an attachment in its message's text, whether or not the file itself is in the request."""

from collections.abc import Sequence

from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message

NOT_SHOWN = ", not shown"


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
    """As recall and the summary read them: with names and captions in place of attachments."""
    return [each._replace(text=labelled(each, ""), attachments=None) if each.attachments else each for each in messages]
