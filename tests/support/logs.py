"""Stored messages for tests, and a summary rolled over them as the pipeline rolls it."""

from datetime import UTC, datetime

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.summary.fold import fold
from prebrief.schemas.event import Message
from prebrief.schemas.policy import Policy
from prebrief.schemas.summary import Summary

START = 1_700_000_000.0
_SUBJECTS = "garden bicycle violin harbour lantern recipe museum glacier orchard pottery falcon canyon library"


def counter(name="o200k_base"):
    return counter_for(Policy(counter=name), offline=True)


def small_talk(number):
    subjects = _SUBJECTS.split()
    first, second = subjects[number % 13], subjects[number * 5 % 11]
    return f"Yesterday the {first} near the {second} was busy, and visitor {number} stayed for hours."


def log(*texts, pause=60):
    """Roles alternate, unless an entry is a dict of fields. `gap` in one opens a session."""
    messages, at, session = [], START, 1
    for seq, entry in enumerate(texts, 1):
        fields = {"text": entry} if isinstance(entry, str) else entry
        at += fields.get("gap", pause)
        session = seq if "gap" in fields else session
        role = "user" if seq % 2 else "assistant"
        messages.append(Message(**{"seq": seq, "id": f"m{seq}", "role": role, "at": at, "session": session} | fields))
    return messages


def events(*texts, conversation="chat", **shared):
    """The same entries as events for a client."""
    fields = ("id", "role", "text", "speaker", "user", "tool_calls", "tool_call_id")
    return [
        {"conversation": conversation, "at": datetime.fromtimestamp(message.at, UTC).isoformat(), **shared}
        | {name: value for name in fields if (value := getattr(message, name))}
        for message in log(*texts)
    ]


def rolled(messages, room, *, step=128, using=None):
    summary = Summary()
    for start in range(0, len(messages), step):
        leaving, before = messages[start : start + step], messages[max(0, start - 10) : start]
        upto = leaving[-1].seq + 1
        summary = fold(summary, leaving, before, upto=upto, room=room, counter=using or counter(), zone=UTC)
    return summary
