"""Short ways to write events."""

from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def user(text, conversation="c", **fields):
    return {"conversation": conversation, "text": text, **fields}


def assistant(text, conversation="c", **fields):
    return user(text, conversation, role="assistant", **fields)


def call(call_id, arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": "look_up", "arguments": arguments}}


def calling(*ids, arguments="{}", **fields):
    return assistant(None, tool_calls=[call(each, arguments) for each in ids], **fields)


def result(call_id, text, conversation="c", **fields):
    return user(text, conversation, role="tool", tool_call_id=call_id, **fields)


def words(count, word="gear"):
    """About one token a word, in sentences."""
    return " ".join(f"{word}{'.' if number % 12 == 11 else ''}" for number in range(count * 12 // 13))


def exchanges(count, size=10, conversation="c", first=0):
    return [
        make(
            f"{label} {number}: {words(size)}",
            conversation,
            id=f"{label}-{number}",
            at=START + timedelta(minutes=number),
        )
        for number in range(first, first + count)
        for make, label in ((user, "question"), (assistant, "answer"))
    ]
