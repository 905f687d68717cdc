"""Users who ask in a new conversation about what they said in earlier ones.

A file is xz-compressed JSON Lines, a user a line: `events` as prebrief imports them, and `questions`, each with its
`event`, the `evidence` texts, and `upto`, the number of events that precede it.
"""

import json
import lzma
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.recall.locomo import Chat, Question
from prebrief.schemas.event import Message


def load(path: Path) -> list[Chat]:
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [_chat(json.loads(line)) for line in lines]


def _chat(user: dict[str, Any]) -> Chat:
    events, numbers = user["events"], dict[str, int]()
    messages = [
        Message(seq, each["id"], each["role"], each["text"], datetime.fromisoformat(each["at"]).timestamp())
        for seq, each in enumerate(events, 1)
    ]
    seqs = {message.text: message.seq for message in reversed(messages)}
    questions = [
        Question(
            each["event"]["text"],
            frozenset(
                seqs.get(text) or next(seqs[whole] for whole in seqs if text in whole) for text in each["evidence"]
            ),
            upto=each["upto"],
            at=datetime.fromisoformat(each["event"]["at"]),
        )
        for each in user["questions"]
    ]
    conversations = [numbers.setdefault(each["conversation"], len(numbers) + 1) for each in events]
    return Chat(events[0]["user"], messages, questions, conversations)
